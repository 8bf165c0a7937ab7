"""The allocated peak of a step, against real steps of transformers, PEFT, bitsandbytes and TRL.

Models have their real widths and four layers. The sizes are chosen so that each point at which a
step can peak does so in some case: the loss, a block's backward pass, the embedding's gradient, the
end of the forward pass and the optimizer. Nothing here sees the allocator, the CUDA context,
workspaces or a second GPU.
"""

import csv
import json
from itertools import product

import pytest

from benchmarks.training_step import LORA, QLORA, USUAL, TrainingStep
from oracles.peaks import fake_peak_bytes, real_peak_bytes
from sixnd.evidence.replay import predict_runs
from sixnd.evidence.runs import MODELS, read_runs
from sixnd.step.inputs.constants import shipped_constants
from sixnd.units import GIB

TOLERANCE = 0.05
MISTRAL, LLAMA, QWEN = (
    json.loads((MODELS / f"{name}.json").read_text()) | {"num_hidden_layers": 4}
    for name in ("mistral-7b", "llama3.2-1b", "qwen3-1.7b")
)
GEMMA = {  # Gemma 3 4B
    "model_type": "gemma3_text",
    "hidden_size": 2560,
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "intermediate_size": 10240,
    "vocab_size": 262208,
    "sliding_window": 1024,
}
TINY = {  # small enough to run for real
    "model_type": "llama",
    "hidden_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 448,
    "vocab_size": 8000,
}

METHODS = {"full": {}, "lora": LORA, "qlora": QLORA}
FORMATS = {
    "full, fp32 weights": {"weight_dtype": "fp32"},
    "full, all fp32": {"weight_dtype": "fp32", "precision": "fp32", "autocast": 0},
    "lora, no autocast": LORA | {"autocast": 0},
    "lora, bf16 adapters": LORA | {"weight_dtype": "bf16"},
    "lora, q and v": LORA | {"lora_targets": "qv"},
    "lora, fp32 base": LORA | {"frozen_dtype": "fp32"},
    "qlora, no autocast": QLORA | {"autocast": 0, "double_quant": 1},
    "qlora, fp32 norms": QLORA | {"upcast": "norms"},
    "qlora, upcast": QLORA | {"upcast": "all"},
    "qlora, upcast, no autocast": QLORA | {"upcast": "all", "autocast": 0},
}
RECOMPUTE, LOSSES = ("none", "full"), ("plain", "chunked")
SHORT = {"seq_len": 512, "micro_batch": 1, "global_batch": 1}
TWO = {"micro_batch": 2, "global_batch": 2}


def row_of(settings, **more):
    return USUAL | {"seq_len": 4096, "micro_batch": 4, "global_batch": 4} | settings | more


@pytest.fixture
def error(tmp_path):
    """sixnd's peak over a given one, less 1. It reads the same row, from a table."""

    def against(peak_bytes, config, row):
        (tmp_path / "model.json").write_text(json.dumps(config))
        cells = row | {"model": "model", "gpu": "h100", "gpus": 1, "memory_kind": "allocated"}
        with (tmp_path / "runs.csv").open("w", newline="") as file:
            csv.writer(file).writerows([cells, cells.values()])
        runs = read_runs(tmp_path / "runs.csv", tmp_path)
        peak_gib = predict_runs(runs, shipped_constants()).peak_memory_gib.item()
        return peak_gib * GIB / peak_bytes - 1

    return against


@pytest.fixture
def check(error, record_property):
    def within_tolerance(config, row, peak_of=fake_peak_bytes, **options):
        record_property("error", found := error(peak_of(config, row, **options), config, row))
        assert abs(found) <= TOLERANCE

    return within_tolerance


def misses(reason):
    return pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError)


@pytest.mark.parametrize(("method", "recompute"), list(product(METHODS, RECOMPUTE)))
def test_fake_tensors_peak_where_real_ones_do(method, recompute):
    row = row_of(METHODS[method] | SHORT, recompute=recompute)
    assert fake_peak_bytes(TINY, row) == pytest.approx(real_peak_bytes(TINY, row), rel=0.01)


@pytest.mark.parametrize(
    ("name", "recompute", "loss"), list(product(METHODS | FORMATS, RECOMPUTE, LOSSES))
)
def test_methods_and_number_formats(check, name, recompute, loss):
    check(MISTRAL, row_of((METHODS | FORMATS)[name], recompute=recompute, loss_kernel=loss))


@pytest.mark.parametrize(("method", "recompute"), list(product(METHODS, RECOMPUTE)))
class TestAttention:
    def test_unfused(self, check, method, recompute):
        check(MISTRAL, row_of(METHODS[method] | TWO, recompute=recompute, attention="unfused"))

    def test_padded(self, check, method, recompute):
        row = row_of(METHODS[method], recompute=recompute, packed=0, loss_kernel="chunked")
        check(MISTRAL, row)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("recompute", "loss"), [("full", "plain"), ("none", "chunked")])
@pytest.mark.parametrize("config", [QWEN, GEMMA], ids=["qwen3", "gemma3"])
def test_large_vocabularies_and_more_norms(check, config, method, recompute, loss, request):
    if (config, method, recompute) == (GEMMA, "full", "none"):
        request.applymarker(misses("6% low: Gemma's norms keep their output in FP32 too"))
    check(config, row_of(METHODS[method] | TWO, recompute=recompute, loss_kernel=loss))


@pytest.mark.parametrize(
    ("dtype", "micro_batches", "loss"), list(product(("bf16", "fp32"), (1, 2), LOSSES))
)
@pytest.mark.parametrize("config", [MISTRAL, LLAMA], ids=["untied", "tied"])
def test_short_batches_where_gradients_set_the_peak(check, config, dtype, micro_batches, loss):
    check(config, row_of(SHORT, weight_dtype=dtype, global_batch=micro_batches, loss_kernel=loss))


@pytest.mark.parametrize("dtype", ["bf16", "fp32"])
def test_adamw_before_it_was_fused(check, dtype):
    check(MISTRAL, row_of(SHORT, weight_dtype=dtype, year=2025), fused_optimizer=False)


@pytest.mark.parametrize(
    "dtype",
    ["bf16", pytest.param("fp32", marks=misses("PEFT leaves them in the base's 16 bits"))],
)
def test_embeddings_trained_beside_adapters(check, dtype):
    check(MISTRAL, row_of(LORA | SHORT, weight_dtype=dtype, train_embeddings=1))


@pytest.mark.parametrize(("method", "recompute"), list(product(METHODS, RECOMPUTE)))
def test_dpo_with_a_chunked_loss(check, method, recompute):
    row = row_of(METHODS[method] | TWO, objective="dpo", recompute=recompute, loss_kernel="chunked")
    check(MISTRAL, row)


@pytest.mark.parametrize("method", ["full", "lora"])
@pytest.mark.parametrize(
    "autocast",
    [1, pytest.param(0, marks=misses("40 to 70% high: TRL then leaves the logits in 16 bits"))],
)
def test_dpo_with_whole_logits(check, method, autocast):
    """On real tensors: under any dispatch mode, autograd sums these gradients out of place."""
    row = row_of(METHODS[method] | SHORT | TWO, objective="dpo", autocast=autocast)
    check(TINY, row, real_peak_bytes)


class TrainersStep(TrainingStep):
    """The Trainer keeps only the loss. A plain loop, and sixnd, hold the logits too."""

    def backward(self):
        self.forward(self.model, labels=self.tokens).loss.backward()


@misses("up to 2 bytes a logit high: no input tells the Trainer from a plain loop")
def test_the_trainer_where_logits_are_most_of_the_peak(check):
    check(LLAMA, row_of(LORA | TWO), step_type=TrainersStep)
