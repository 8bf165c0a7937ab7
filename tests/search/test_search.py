from dataclasses import replace
from functools import cache
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sixnd.errors import InputError
from sixnd.evidence.runs import shipped_runs
from sixnd.frameworks.registry import FRAMEWORKS
from sixnd.job.job import Layout
from sixnd.planner.problem import Problem
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.layout import LayoutConstraints
from sixnd.search import candidates as enumeration
from sixnd.search.candidates import Batch, Violation, candidates
from sixnd.search.ranking import NEAR_TIE, WITHIN_ERROR
from sixnd.search.search import HEADROOM, search
from sixnd.step.inputs.constants import shipped_constants
from sixnd.step.inputs.layouts import Layouts
from sixnd.step.predict import describe, predict

DEFAULT = Batch(1024, exact=False)


@cache
def job_of(model="llama-3.1-70b", gpu="h100", **inputs):
    return Problem.of(Scenario.of({"model": model, "gpu": gpu} | inputs)).workload().job


def searched(job, gpus, batch=DEFAULT, **pins):
    return search(job, gpus, batch, LayoutConstraints(**pins), shipped_constants())


def test_the_layouts_of_published_runs_are_legal():
    breaches = {}
    for run in {
        (run.model, run.job.framework.name, run.layout): run for run in shipped_runs()
    }.values():
        layout = run.layout
        pins = LayoutConstraints.model_construct(
            **{name: getattr(layout, name) for name in LayoutConstraints.model_fields}
        )
        found = candidates(run.job, layout.gpus, Batch(layout.global_batch, exact=True), pins)
        if isinstance(found, Violation):
            breaches[run.id] = found.sentence
    assert breaches == {}


@given(
    model=st.sampled_from(["llama-3.1-8b", "llama-3.1-70b", "qwen3-235b-a22b", "deepseek-v3"]),
    nodes=st.integers(1, 700),
    sequences=st.integers(1, 5000),
    exact=st.booleans(),
)
def test_megatron_layouts_meet_its_checks_and_fit(model, nodes, sequences, exact):
    job = job_of(model)
    block = job.architecture.blocks[-1]
    for ranked in searched(job, 8 * nodes, Batch(sequences, exact)).top(3):
        layout = ranked.layout
        assert layout.tp * layout.pp * layout.cp * layout.dp == 8 * nodes
        assert 8 * nodes % (layout.etp * layout.ep * layout.pp) == 0
        assert layout.micro_batches * layout.micro_batch * layout.dp == layout.global_batch
        assert layout.vp == 1 or (layout.pp > 1 and layout.micro_batches % layout.pp == 0)
        assert block.mixer.heads % layout.tp == job.seq_len % (2 * layout.cp) == 0
        assert (block.experts.count if block.experts else 1) % layout.ep == 0
        assert (sequences if exact else 0.75 * sequences) <= layout.global_batch <= sequences
        assert describe(job, layout, shipped_constants()).peak_bytes == pytest.approx(
            ranked.peak_bytes
        )
        assert ranked.headroom >= 0


def test_the_search_finds_what_trying_everything_finds():
    job, constants = job_of("llama-3.1-8b", seq_len=8192), shipped_constants()
    tried = [
        Layout(
            gpus=16,
            global_batch=64,
            tp=tp,
            pp=pp,
            vp=vp,
            cp=cp,
            micro_batch=micro_batch,
            zero=1,
            shard_size=16 // (tp * pp),
            recompute=recompute,
            sequence_parallel=tp > 1,
        )
        for tp, pp, vp, cp, micro_batch in product((1, 2, 4, 8), repeat=5)
        for recompute in ("none", "selective", "full")
        if tp * pp * cp <= 16 and pp * vp <= 32 and (vp == 1 or pp > 1)
        if 64 * tp * pp * cp // 16 % (micro_batch * (pp if vp > 1 else 1)) == 0
    ]
    found = predict(job, Layouts.of(tried), constants)
    roomy = found.peak_bytes <= (1 - HEADROOM) * job.machine.memory_bytes
    best = searched(job, 16, Batch(64, exact=True))
    assert best.timed.speeds.max() >= found.tokens_per_s_per_gpu[roomy].max()
    assert best.tokens_per_s_per_gpu >= (1 - WITHIN_ERROR) * best.timed.speeds.max()


@pytest.mark.parametrize(
    ("model", "framework", "gpus", "times"),
    [
        ("llama-3.1-70b", "torchtitan", 256, 5),
        ("mixtral-8x7b", "deepspeed", 64, 2),  # its rules leave few layouts to cut
        ("llama-3.1-8b", "megatron", 8, 5),
    ],
)
def test_the_shortlist_costs_little(model, framework, gpus, times, monkeypatch):
    job = job_of(model, framework=framework)
    usual = searched(job, gpus)
    monkeypatch.setattr(enumeration, "shortlist", lambda *_: [])
    everything = searched(job, gpus)
    assert everything.searched > times * usual.searched
    assert usual.tokens_per_s_per_gpu > 0.97 * everything.tokens_per_s_per_gpu


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("gpus", [24, 384, 1000])
def test_ordinary_sizes_have_layouts(framework, gpus):
    best = searched(job_of("llama-3.2-3b", framework=framework), gpus).best
    assert best.gpus == gpus
    assert best.zero in FRAMEWORKS[framework].capabilities.zero_stages


def test_frameworks_use_only_what_they_have():
    def columns(framework, model="llama-3.1-70b"):
        return candidates(job_of(model, framework=framework), 256, DEFAULT, LayoutConstraints())

    assert (columns("fsdp").dp == 256).all()
    deepspeed = columns("deepspeed")
    assert (deepspeed.vp == 1).all()
    assert set(deepspeed.zero[deepspeed.pp > 1]) == {1}
    torchtitan = columns("torchtitan", "qwen3-235b-a22b")
    assert (torchtitan.ep >= torchtitan.tp).all()
    assert torchtitan.tp.max() == 4  # its KV heads
    assert (columns("torchtitan", "llama-3.2-1b").pp == 1).all()  # tied embeddings


def test_lora_runs_on_one_gpu():
    assert searched(job_of("llama-3.1-8b", method="lora"), 1).best.dp == 1
    assert searched(job_of("llama-3.1-8b"), 1).best is None


@pytest.mark.parametrize(
    "pins",
    [
        {"tp": 16},
        {"cp": 16},
        {"pp": 8, "vp": 3},
        {"micro_batch": 9},
        {"zero": 2, "pp": 4},
        {"zero": 3, "shard_size": 16},
        {"recompute": "half"},
        {"tp": 8, "sequence_parallel": False},
    ],
)
def test_pins_are_kept_even_where_nothing_would_search(pins):
    for ranked in searched(job_of(), 256, **pins).top(5) or pytest.fail("nothing fits"):
        assert {name: getattr(ranked.layout, name) for name in pins} == pins


@pytest.mark.parametrize(
    ("inputs", "pins", "message"),
    [
        ({}, {"tp": 7}, "TP 7 must divide the 64 attention heads. Change --tp"),
        ({}, {"pp": 81}, "more than the model's 80 layers"),
        ({}, {"pp": 1, "vp": 2}, "VP 2 needs a pipeline"),
        ({}, {"pp": 16, "vp": 6}, "leaves stages empty"),
        ({}, {"cp": 3}, "2 x CP 3 must divide the sequence length 4,096"),
        ({}, {"ep": 2}, "without experts"),
        ({}, {"micro_batch": 3}, "must divide the global batch of 1,024"),
        ({"model": "mixtral-8x7b"}, {"ep": 16}, "EP 16 must divide the 8 experts"),
        ({"model": "mixtral-8x7b"}, {"tp": 2, "sequence_parallel": False}, "sequence parallelism"),
        ({"model": "gpt-oss-120b"}, {"etp": 2}, "experts with biases"),
        ({"framework": "torchtitan"}, {"tp": 16}, "8 KV heads"),
        ({"framework": "torchtitan"}, {"zero": 1}, "no ZeRO stage 1"),
        ({"framework": "deepspeed"}, {"pp": 2, "zero": 3}, "takes ZeRO 0 or 1"),
        ({"framework": "deepspeed"}, {"vp": 2}, "DeepSpeed has no virtual"),
        ({"pipeline_schedule": "dualpipe"}, {"pp": 5}, "even PP"),
    ],
)
def test_a_pin_that_no_cluster_mends_is_refused_by_its_rule(inputs, pins, message):
    with pytest.raises(InputError, match=message):
        searched(job_of(**inputs), 256, Batch(1024, exact=True), **pins)


def test_a_pin_that_another_size_mends_is_no_error():
    ranking = searched(job_of(), 60, tp=8)
    assert (ranking.best, ranking.top(3), ranking.tokens_per_s_per_gpu) == (None, [], 0)
    assert ranking.violation.sentence == "TP 8 x PP 1 x CP 1 must divide the 60 GPUs"


def test_the_recommendation_keeps_headroom_unless_nothing_can():
    job = job_of()
    (best,) = searched(job, 64).top(1)
    assert best.headroom >= HEADROOM
    pins = {name: getattr(best.layout, name) for name in LayoutConstraints.model_fields}
    tight = replace(job, machine=replace(job.machine, memory_bytes=1.01 * best.peak_bytes))
    assert searched(tight, 64, **pins).best == best.layout


def test_runners_up_differ_and_say_why_they_lost():
    best, *others = searched(job_of(), 512).top(10)
    speeds = [ranked.tokens_per_s_per_gpu for ranked in others]
    assert speeds == sorted(speeds, reverse=True)
    assert best.tokens_per_s_per_gpu >= (1 - NEAR_TIE) * speeds[0]
    kinds = {
        (each.layout.tp, each.layout.pp, each.layout.cp, each.layout.zero)
        for each in [best, *others]
    }
    assert len(kinds) == 10
    assert not best.lost_because
    assert all(ranked.lost_because for ranked in others)


def test_a_deep_pipeline_loses_to_its_bubble():
    ranked = searched(
        job_of(), 256, Batch(128, exact=True), tp=8, cp=1, vp=1, zero=1, micro_batch=1
    ).top(9)
    assert next(each for each in ranked if each.layout.pp == 16).lost_because.startswith("bubble +")


def test_a_near_tie_goes_to_the_simpler_and_more_usual_layout():
    ranking = searched(job_of("llama-3.1-8b"), 24, Batch(1000, exact=False))
    timed = ranking.timed
    level = replace(timed.predictions, tokens_per_s_per_gpu=1 + 1e-3 * (timed.layouts.pp > 1))
    best = replace(ranking, timed=replace(timed, predictions=level)).best
    # 1,000 sequences leave no room for a factor 3 in DP, and 3 uneven stages are worse than a trim.
    assert (best.tp, best.vp, best.cp, best.recompute) == (1, 1, 1, "none")
    assert best.pp != 3 and best.global_batch > 990
