"""What must hold for any layout, on seeded samples far wilder than a search proposes."""

from dataclasses import replace

import numpy as np
import pytest
from step_cases import job_of

from sixnd.evidence.runs import shipped_runs
from sixnd.step.inputs.constants import constant_entries, shipped_constants
from sixnd.step.inputs.layouts import Layouts
from sixnd.step.predict import describe, peak_bytes, predict

JOBS = {
    "dense": job_of("llama-3.1-70b", 8192),
    "tied, eager, PCIe": job_of("llama-3.2-1b", gpu="l40s", framework="fsdp", compile=False),
    "latent, MTP": job_of("deepseek-v3", gpu="gb200", precision="mxfp8"),
    "zero bubble": job_of("qwen3-235b-a22b", gpu="mi300x", pipeline_schedule="zero-bubble"),
    "torus, offload": job_of("mixtral-8x7b", gpu="tpu-v5p", activation_offload=True),
    "hybrid": job_of("nemotron-3-nano", 8192, framework="torchtitan"),
    "unfused": job_of("llama-65b", 2048, "a100-sxm-80gb", framework="deepspeed", year=2022),
}
CONSTANTS = shipped_constants()


@pytest.fixture(params=JOBS)
def job(request):
    return JOBS[request.param]


def sample(job, count):
    random = np.random.default_rng(6)

    def powers(most):
        return 2 ** random.integers(0, most + 1, count)

    layers, is_moe = len(job.architecture.blocks), job.architecture.is_moe
    tp, cp, dp, micro_batch = powers(4), powers(3), powers(7), powers(2)
    pp = np.where(random.random(count) < 0.3, 1, random.integers(1, layers + 1, count))
    return Layouts(
        gpus=tp * cp * pp * dp,
        global_batch=dp * micro_batch * powers(7),
        micro_batch=micro_batch,
        tp=tp,
        pp=pp,
        vp=np.where(pp > 1, np.minimum(powers(2), layers // pp), 1),
        cp=cp,
        ep=np.minimum(powers(3 * is_moe), dp),
        etp=np.minimum(powers(int(is_moe)), tp),
        zero=random.integers(0, 4, count),
        shard_size=np.maximum(dp * cp // powers(2), 1),
        recompute=random.integers(0, 4, count),
        sequence_parallel=(tp > 1) & (random.random(count) < 0.7),
    )


def test_the_parts_add_up_to_the_step(job):
    predictions = predict(job, sample(job, 10_000), CONSTANTS)
    parts = np.array(list(predictions.parts_s.values()))
    assert np.isfinite(parts).all() and (parts > -1e-9).all()
    np.testing.assert_allclose(parts.sum(axis=0), predictions.step_s)


def test_no_layout_beats_the_peak(job):
    speed = predict(job, sample(job, 3000), CONSTANTS).tokens_per_s_per_gpu
    peak_flops = 1e12 * job.machine.gpu.peak_tflops(job.software.precision)
    assert (6 * job.architecture.flop_params * speed < peak_flops).all()


@pytest.mark.parametrize("link", ["nic", "oversubscription", "scaleup"])
def test_a_faster_link_never_slows_a_step(job, link):
    machine, gpu = job.machine, job.machine.gpu
    doubled = replace(
        gpu, scaleup_gb_s=2 * gpu.scaleup_gb_s, single_peer_gb_s=2 * gpu.single_peer_gb_s
    )
    slower, faster = {
        "nic": (machine, replace(machine, nic_gbps=2 * machine.nic_gbps)),
        "oversubscription": (replace(machine, oversubscription=3), machine),
        "scaleup": (machine, replace(machine, gpu=doubled)),
    }[link]
    layouts = sample(job, 3000)
    before, after = (
        predict(replace(job, machine=each), layouts, CONSTANTS).step_s for each in (slower, faster)
    )
    assert (after <= before * (1 + 1e-12)).all() and (after < before).any()


def test_one_layout_is_described_as_it_is_searched(job):
    layouts = sample(job, 40)
    predictions, peaks = predict(job, layouts, CONSTANTS), peak_bytes(job, layouts, CONSTANTS)
    for index, peak in enumerate(peaks):
        one = describe(job, layouts[index], CONSTANTS)
        assert one.step_s == pytest.approx(predictions.step_s[index])
        assert one.peak_bytes == pytest.approx(peak) == predictions.peak_bytes[index]
        assert one.peak_bytes == pytest.approx(sum(one.parts_bytes.values()))
        assert one.fits == predictions.fits[index]


def test_shards_add_up_to_the_whole(job):
    model, layouts = job.architecture, sample(job, 20)
    for index in range(len(layouts)):
        layout = layouts[index]
        layout = replace(layout, tp=1, etp=1, gpus=layout.gpus // layout.tp, zero=3)
        one = describe(job, replace(layout, shard_size=layout.dp * layout.cp), CONSTANTS)
        assert sum(one.layers_per_stage) == sum(one.layers_per_chunk) == len(model.blocks)
        second_table = model.embedding_params * (model.tied_embeddings and layout.pp > 1)
        each = (
            8 if job.framework.name in ("fsdp", "torchtitan") or "tpu" in job.machine.gpu.id else 12
        )
        held = sum(stage.parts_bytes["optimizer"] for stage in one.stages) * layout.gpus / layout.pp
        assert held / each == pytest.approx(
            model.params + model.mtp_params + second_table, rel=1e-5
        )


def test_layouts_come_back_from_their_columns():
    layouts = sample(JOBS["latent, MTP"], 20)
    rows = [layouts[index] for index in range(20)]
    assert [Layouts.of(rows)[index] for index in range(20)] == rows
    assert layouts.take(np.array([7]))[0] == rows[7]
    assert layouts.micro_batches.tolist() == [row.micro_batches for row in rows]
    assert len(predict(JOBS["dense"], layouts.take(slice(0)), CONSTANTS).step_s) == 0


def test_constants_are_few_bounded_and_explained():
    entries = constant_entries()
    assert len(entries) <= len(shipped_runs()) / 14  # as few as in the first release
    for name, entry in entries.items():
        low, high = entry["bounds"]
        assert low <= entry["value"] <= high and low < entry["prior"] < high, name
        assert entry["meaning"] and entry["source"], name
