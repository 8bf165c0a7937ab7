"""benchmarks/on_gpu.py on the CPU: its table must be one that sixnd reads as it was run."""

import importlib
import itertools
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from sixnd.cli.main import run
from sixnd.evidence.runs import read_runs

TINY = {
    "model_type": "llama",
    "hidden_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 128,
    "vocab_size": 256,
}


@pytest.fixture
def on_gpu(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    monkeypatch.chdir(tmp_path)
    Path("tiny.json").write_text(json.dumps(TINY))
    return importlib.import_module("on_gpu")


def measured(on_gpu, gpu):
    sizes = ["--model", "tiny.json", "--micro-batch", "2", "--seq-len", "32"]
    on_gpu.main(["out/runs.csv", "--cpu", "--gpu", gpu, *sizes])
    return read_runs(Path("out/runs.csv"))


@pytest.mark.parametrize(("gpu", "precision"), [("NVIDIA L4", "bf16"), ("Tesla T4", "fp16")])
def test_the_table_is_validated_and_calibrates_a_plan(on_gpu, gpu, precision, capsys):
    runs = measured(on_gpu, gpu)
    assert {each.job.method.name for each in runs} == {"full", "lora", "qlora"}
    assert {each.job.software.precision for each in runs} == {precision}
    assert all(each.tokens_per_s_per_gpu and "CPU" in each.notes for each in runs)
    assert run(["validate", "out/runs.csv"]) == 0

    def speed(*flags):
        capsys.readouterr()
        job = f"--model tiny.json --method lora --tokens 1M --gpus 1 --gpu {gpu.split()[1]}"
        assert run(["plan", *job.split(), "--seq-len", "32", "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)["speed"]["tokens_per_s_per_gpu"]

    assert speed("--calibration", "out/runs.csv") != speed()


def test_a_speed_counts_both_sequences_of_a_pair(on_gpu, monkeypatch):
    """On a clock by which every step takes a second."""
    monkeypatch.setattr(on_gpu, "time", SimpleNamespace(perf_counter=itertools.count().__next__))
    speeds = {(e.job.software.objective, e.tokens_per_s_per_gpu) for e in measured(on_gpu, "l4")}
    assert speeds == {("sft", 2 * 32), ("dpo", 2 * 2 * 32)}


def test_a_step_that_runs_out_of_memory_is_a_row_too(on_gpu, monkeypatch):
    def backward(step):
        if step.row["recompute"] == "none":
            raise torch.OutOfMemoryError

    monkeypatch.setattr(on_gpu.TrainingStep, "backward", backward)
    outcomes = {(each.layout.recompute, each.outcome) for each in measured(on_gpu, "l4")}
    assert outcomes == {("none", "oom"), ("full", "ok")}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("runs.csv", "no GPU"),
        ("runs.csv --cpu", "needs --gpu"),
        ("tiny.json --cpu --gpu l4", "exists"),
        ("runs.csv --cpu --gpu l444", "l444"),
        ("runs.csv --cpu --gpu l4 --model absent.json", "absent.json"),
        ("runs.csv --cpu --gpu l4 --micro-batch 0", "at least 1"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(on_gpu, flags, cause, capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit):
        on_gpu.main(flags.split())
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert not Path("runs.csv").exists()
