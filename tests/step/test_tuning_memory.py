"""What fine-tuning stacks hold that oracles/test_memory.py cannot run: FSDP, and LitGPT."""

import pytest
from step_cases import described, job_of

LLAMA_8B, LLAMA_1B, LLAMA_1B_TABLE = 8_030_261_248, 1_235_814_400, 128_256 * 2048


@pytest.mark.parametrize(("framework", "whole"), [("hf", True), ("litgpt", True), ("fsdp", False)])
def test_accumulating_under_no_sync_holds_whole_gradients(framework, whole):
    job = job_of("llama-3.1-8b", 2048, framework=framework, backend="fsdp", weight_dtype="bf16")
    once, twice = (sum(described(job, 8, batch, zero=3).parts_bytes.values()) for batch in (8, 16))
    assert twice - once == pytest.approx(2 * LLAMA_8B / (1 if whole else 8), rel=0.05)


@pytest.mark.parametrize(("framework", "extra"), [("hf", 0), ("litgpt", LLAMA_1B_TABLE)])
def test_litgpt_gives_a_tied_model_a_head_of_its_own(framework, extra):
    prediction = described(job_of("llama-3.2-1b", 512, framework=framework), 1)
    assert prediction.parts_bytes["weights"] == 2 * (LLAMA_1B + extra)
