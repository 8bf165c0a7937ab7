import pytest
from step_cases import described, job_of

STEPS = [
    lambda: described(job_of("llama-3.1-70b", 8192), 128, 256, tp=4, pp=4, vp=5, cp=2, zero=1),
    lambda: described(job_of("deepseek-v3"), 2048, pp=16, ep=64, zero=1, recompute="selective"),
    lambda: described(
        job_of("llama-3.1-8b", framework="deepspeed", optimizer_offload=True), 8, zero=3
    ),
    lambda: described(job_of("llama-3.1-8b", method="qlora"), 1, recompute="full"),
]


@pytest.mark.parametrize("make", STEPS)
def test_each_part_s_formula_gives_its_value(make):
    step = make()
    for parts, totals in ((step.time_terms, step.parts_s), (step.memory_terms, step.parts_bytes)):
        computed = {
            part.part: eval(
                part.formula.replace(" x ", " * "), {t.name: t.value for t in part.terms}
            )
            for part in parts
        }
        assert computed == pytest.approx({name: value for name, value in totals.items() if value})


def test_terms_of_a_worked_example():
    """Llama 3.1 70B has 855,638,016 weights in a block, and TP sends its stream eight times."""
    parts = {p.part: {term.name: term.value for term in p.terms} for p in STEPS[0]().time_terms}
    assert parts["matmuls"]["flops"] == 6 * 855_638_016 * 4096 / 4
    assert parts["tp"]["bytes"] == 8 * 4096 * 8192 * 2
    assert parts["matmuls"]["block_passes"] == 20 * 64


def test_explain_prints_the_terms(cli):
    out = cli("plan --model llama-3.1-70b --tokens 1T --gpus 512 --tp 8 --explain").out
    assert "tp = repeats x bytes / bandwidth x exposed" in out
    assert "optimizer = parameters x bytes_each" in out
