"""`sixnd audit --probe` on whatever device torch has: in CI, the CPU."""

import json
import time

import pytest

from sixnd.cli.main import run
from sixnd.measurements import probing
from sixnd.measurements.reading import read_measurements
from sixnd.tracking.auditor import audit

torch = pytest.importorskip("torch")


def test_the_probe_writes_a_file_that_reads_back(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(["audit", "--probe", "--json"]) == 0
    measured = json.loads(capsys.readouterr().out)["measured"]
    file = tmp_path / "sixnd-probe.json"
    assert json.loads(file.read_text())["format_version"] == 1

    (probe,) = read_measurements(file)
    assert probe.device == ("cuda" if torch.cuda.is_available() else "cpu")
    assert probe.matmul_tflops == {measured["matmul_precision"]: measured["matmul_tflops"]}
    assert probe.memory_gb_s == measured["memory_gb_s"]
    assert audit(file).measured.total_gib == measured["total_gib"] > 0.5


def test_the_rates_count_what_torch_counts(monkeypatch):
    """With a clock on which every call takes a second, a rate is the work of one call."""
    from torch.utils.flop_counter import FlopCounterMode

    ticks = iter(range(1000))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(probing, "REPEATS", 1)
    monkeypatch.setattr(probing, "time", type(time)("time"))
    probing.time.perf_counter = lambda: next(ticks)
    with FlopCounterMode(display=False) as counter:
        probe = probing.probe_device()
    assert probe.matmul_tflops["fp32"] * 1e12 == pytest.approx(counter.get_total_flops() / 2)
    assert probe.memory_gb_s * 1e9 == pytest.approx(2 * 256 * 2**20)
