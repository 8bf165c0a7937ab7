import json

import numpy as np
import pytest

from sixnd.errors import InputError
from sixnd.evidence.replay import predict_runs
from sixnd.evidence.runs import RUNS_FILE, read_runs, shipped_runs
from sixnd.step.inputs.constants import shipped_constants
from sixnd.validation.validate import validate

LEAST = {"model": "llama-3.1-8b", "gpu": "h100", "gpus": 8, "seq_len": 8192, "global_batch": 128}


@pytest.fixture
def read(tmp_path):
    def one_row(models=None, lenient=False, **cells):
        row = LEAST | cells
        (tmp_path / "runs.csv").write_text(f"{','.join(row)}\n{','.join(map(str, row.values()))}\n")
        return read_runs(tmp_path / "runs.csv", models, lenient=lenient)[0]

    return one_row


def test_the_shipped_table_is_read_whole():
    runs = shipped_runs()
    assert len({run.id for run in runs}) == len(runs) >= 836 + 133 + 434
    assert all(run.source and run.outcome for run in runs)


def test_missing_columns_take_a_plans_defaults(read):
    run = read(tp=2)
    assert (run.id, run.outcome, run.memory_kind) == ("line 2", None, "device")
    assert (run.layout.zero, run.layout.shard_size, run.layout.sequence_parallel) == (1, 4, True)
    assert (run.job.framework.name, run.job.software.grad_bytes) == ("megatron", 4)
    assert read(framework="torchtitan").layout.zero == 3


def test_empty_cells_of_a_megatron_run_mean_its_benchmark_recipes(read):
    assert read(framework="megatron", grad_bytes="").job.software.grad_bytes == 4
    recipe = read(framework="megatron", precision="fp8", grad_bytes="", routing="").job.software
    assert (recipe.grad_bytes, recipe.routing) == (2, "balanced")
    recipe = read(framework="Megatron", grad_bytes=4, routing="REAL").job.software
    assert (recipe.grad_bytes, recipe.routing) == (4, "real")


@pytest.mark.parametrize("name", ["NeMo", "bridge", "Megatron-LM", "primus"])
def test_megatron_goes_by_other_names(read, name):
    run = read(lenient=True, framework=name, precision="fp8", grad_bytes="")
    assert (run.job.framework.name, run.job.software.grad_bytes) == ("megatron", 2)
    assert not run.stand_ins


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        ({"gpus": 24, "tp": 3, "seq_len": 6144}, "TP 3 must divide the 32 attention heads"),
        ({"gpus": 60, "tp": 4, "pp": 8}, "TP 4 x PP 8 x CP 1 must divide the 60 GPUs"),
        ({"gpus": 4, "global_batch": 7}, "must divide the global batch of 7"),
        ({"gpus": 64, "pp": 64}, "more than the model's 32 layers"),
        ({"ep": 2}, "without experts"),
        ({"shard_size": 7}, "the shard size 7 must divide"),
        ({"model": "mixtral-8x7b", "pp": 2, "ep": 4, "ep_overlap": 1}, "needs virtual stages"),
    ],
)
def test_an_illegal_layout_gets_a_note(read, cells, note):
    (found,) = read(lenient=True, **{"global_batch": 384} | cells).stand_ins
    assert found.startswith("Line 2: ") and note in found


def test_no_measured_run_gets_a_note():
    assert not [note for run in read_runs(RUNS_FILE, lenient=True) for note in run.stand_ins]


def test_a_users_shape_comes_before_a_shipped_one(read, tmp_path):
    config = {"model_type": "gpt2", "n_embd": 256, "n_layer": 3, "n_head": 4, "vocab_size": 1000}
    (tmp_path / "shapes").mkdir()
    (tmp_path / "shapes" / "mpt-7b.json").write_text(json.dumps(config))
    assert read(model="mpt-7b").job.architecture.hidden == 4096
    assert read(tmp_path / "shapes", model="mpt-7b").job.architecture.hidden == 256
    with pytest.raises(InputError, match="is not a folder"):
        read(tmp_path / "elsewhere")


@pytest.mark.parametrize(
    "cells",
    [
        {"global_batch": 3, "micro_batch": 5},
        {"gpus": 64, "pp": 64, "vp": 7},
        {"tp": 3, "ep": 16, "shard_size": 100},
        {"model": "deepseek-v3", "ep": 512, "etp": 4, "pipeline_schedule": "dualpipe"},
    ],
)
def test_an_illegal_layout_still_gets_a_prediction(read, cells):
    forecasts = predict_runs([read(lenient=True, **cells)], shipped_constants())
    assert 0 < forecasts.tokens_per_s_per_gpu[0] < np.inf
    assert 0 < forecasts.peak_memory_gib[0] < np.inf


@pytest.mark.parametrize(
    ("odd", "nearest", "note"),
    [
        ({"precision": "mxfp8"}, {"precision": "fp8"}, "support mxfp8, so it is predicted in fp8"),
        ({"gpu": "tpu-v5e", "precision": "fp8"}, {"gpu": "tpu-v5e"}, "predicted in bf16"),
        ({"tp": 8, "cp": 2}, {"tp": 8, "cp": 2, "gpus": 16}, "predicted on 16"),
        ({"global_batch": 4}, {"global_batch": 8}, "with one micro-batch in a step"),
        ({"framework": "OurTrainer"}, {"framework": "other"}, "the framework is taken as other"),
        ({"outcome": "failed"}, {}, "'failed' is not one of ok, oom, so the outcome is taken as"),
        ({"tokens_per_s_per_gpu": 0}, {}, "tokens_per_s_per_gpu cannot be 0"),
        ({"peak_memory_gib": "0.0"}, {}, "peak_memory_gib cannot be 0"),
        ({"gpus": 64, "nic_gbps": 0}, {"gpus": 64}, "nic_gbps cannot be 0"),
    ],
)
def test_validate_predicts_an_impossible_row_and_says_how(read, tmp_path, odd, nearest, note):
    expected = predict_runs([read(**nearest)], shipped_constants()).tokens_per_s_per_gpu[0]
    read(lenient=True, **odd)
    validation = validate(tmp_path / "runs.csv")
    assert validation.runs[0].predicted.tokens_per_s_per_gpu == pytest.approx(expected)
    assert validation.notes[0].startswith("Line 2: ") and note in validation.notes[0]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"gpu": "h1000"}, "'gpu': unknown GPU"),
        ({"model": "lama3-8b"}, "'model'.*Did you mean llama3-8b"),
        ({"gpus": ""}, "'gpus': has no value"),
        ({"tp": 2.5}, "'tp': must be a whole number"),
        ({"tp": 16}, "'gpus': 8 GPUs are too few"),
        ({"micro_batch": 32}, "'global_batch'.*below DP 8 x micro-batch 32"),
        ({"recompute": "most"}, "'recompute': 'most' is not one of"),
        ({"grad_bytes": 3}, "'grad_bytes': must be 2 or 4"),
        ({"precision": "nvfp4"}, "'precision'.*does not support nvfp4"),
        ({"tokens_per_s_per_gpu": -5}, "'tokens_per_s_per_gpu'.*below the limit.*like 3500"),
        ({"nic_gbps": 0.01}, "'nic_gbps'.*below the limit of 0.1 Gbit/s"),
        ({"outcome": "oom", "tokens_per_s_per_gpu": 5}, "'outcome'.*has no speed"),
    ],
)
def test_an_error_names_the_line_and_the_column(read, cells, message):
    with pytest.raises(InputError, match=f"line 2, column {message}"):
        read(**cells)
