"""Files shaped after public reports give the right values, however they are saved."""

import gzip
import json
import shlex
from functools import cache

import pytest
from log_samples import CASES, REPORTS, saved

import sixnd

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
TEXTS = [name for name, case in CASES.items() if "tfevents" not in case["run"]]
LOGS = [name for name in TEXTS if CASES[name]["run"].split()[1].endswith((".log", ".txt"))]


@each_case
def test_the_right_values(cli, monkeypatch, case):
    monkeypatch.chdir(REPORTS)
    report = cli(case["run"] + " --json").json
    for key, value in case["expect"].items():
        found = report
        for name in key.split("."):
            found = found[name]
        if isinstance(value, float):
            assert found == pytest.approx(value, rel=case["tolerance"]), key
        else:
            assert (found, type(found) is bool) == (value, type(value) is bool), key
    assert report["unread_lines"] == 0


def figures(name, change=None, folder=None):
    command, file, *_ = shlex.split(CASES[name]["run"])
    path = REPORTS / file
    if change:
        path = saved(folder, change(path.read_bytes()), path.name)
    report = getattr(sixnd, command)(path)
    assert "None" not in str(report)
    report = json.loads(report.to_json())
    return report["measured"], report.get("passed"), report["unread_lines"]


clean = cache(figures)

SAVINGS = {
    "gzip": gzip.compress,
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_any_saving_reads_the_same(tmp_path, saving):
    for name in TEXTS:
        assert figures(name, SAVINGS[saving], tmp_path) == clean(name), name


@pytest.mark.parametrize(
    "prefix", [b"  7: ", b"[default0]:", b"node-3: ", b"[1,0]<stdout>:\x1b[32m"]
)
def test_launchers_prefixes_change_nothing(tmp_path, prefix):
    def tagged(data):
        return b"".join(prefix + line for line in data.splitlines(keepends=True))

    for name in LOGS:
        assert figures(name, tagged, tmp_path) == clean(name), name


def test_records_that_straddle_chunks(monkeypatch):
    expected = {name: clean(name) for name in CASES}
    monkeypatch.setattr("sixnd.measurements.source.CHUNK_BYTES", 700)
    for name in CASES:
        assert figures(name) == expected[name], name
