"""Every value that is known of the samples, as the commands print it, however they are saved."""

import csv
import gzip
import io
import json
from functools import cache

import pytest
from log_samples import DIAGNOSTICS, NAMES, SAMPLES, saved, text_of

from sixnd.tracking.auditor import audit
from sixnd.tracking.tracker import track

with (SAMPLES / "expected.csv").open(newline="") as table:
    EXPECTED = [(row["file"], row["quantity"], row["value"]) for row in csv.DictReader(table)]

LOGS = [name for name in NAMES if name.endswith((".log", ".txt"))]


def figures(path, name):
    report = (audit if name.startswith(DIAGNOSTICS) else track)(path)
    return json.loads(report.to_json())["measured"]


@cache
def clean(name):
    return figures(SAMPLES / name, name)


@pytest.mark.parametrize(("name", "quantity", "value"), EXPECTED)
def test_expected_value(name, quantity, value):
    found = clean(name)[quantity]
    words = {"unknown": None, "true": True, "false": False}
    if value in words:
        assert found is words[value]
    elif value.isdigit():
        assert found == int(value)
    elif value[0].isdigit():
        assert found == pytest.approx(float(value), rel=1e-3)
    else:
        assert found == value


def test_every_sample_has_values():
    assert {name for name, *_ in EXPECTED} == set(NAMES)


SAVINGS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "two gzip members": lambda text: b"".join(
        gzip.compress(part.encode()) for part in (text[:200], text[200:])
    ),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\r\n", "\n").replace("\n", "\r\n").encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_any_saving_reads_the_same(tmp_path, saving):
    for name in NAMES:
        path = saved(tmp_path, SAVINGS[saving](text_of(name)), name)
        assert figures(path, name) == clean(name), name


@pytest.mark.parametrize("prefix", ["  7: ", "[default0]:", "node-3: ", "[1,0]<stdout>:\x1b[32m"])
def test_launchers_prefixes_change_nothing(tmp_path, prefix):
    for name in LOGS:
        text = "".join(prefix + line for line in text_of(name).splitlines(keepends=True))
        assert figures(saved(tmp_path, text), name) == clean(name), name


def test_lines_that_straddle_chunks(monkeypatch):
    expected = {name: clean(name) for name in NAMES}
    monkeypatch.setattr("sixnd.measurements.source.CHUNK_BYTES", 700)
    monkeypatch.setattr("sixnd.measurements.rows.BATCH_CHARACTERS", 100)
    for name in NAMES:
        assert figures(SAMPLES / name, name) == expected[name], name


def test_standard_input(cli, monkeypatch):
    name = "megatron_0.12_restart_truncated.log"
    piped = io.TextIOWrapper(io.BytesIO(gzip.compress(text_of(name).encode())))
    monkeypatch.setattr("sys.stdin", piped)
    assert cli("track - --json").json["measured"] == clean(name)


@pytest.mark.parametrize("name", NAMES)
def test_each_sample_prints(cli, name):
    outcome = cli(["audit" if name.startswith(DIAGNOSTICS) else "track", SAMPLES / name])
    assert (outcome.status, outcome.err) == (0, "")
    assert outcome.out.count("\n") > 2
    assert "None" not in outcome.out
