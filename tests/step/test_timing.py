import json

import pytest
from step_cases import described, job_of

from sixnd.frameworks.registry import FRAMEWORKS
from sixnd.hardware.accelerators import accelerators
from sixnd.records import plain


def share(prediction, part):
    return prediction.parts_s[part] / prediction.step_s


def test_a_users_best_matmul_sets_the_pace_of_a_known_part(tmp_path):
    def speed(line):
        (tmp_path / "mine.toml").write_text(f'based_on = "h100"\n{line}')
        job = job_of("llama-3.1-8b", gpu=str(tmp_path / "mine.toml"))
        return described(job, 8, 128, zero=1).tokens_per_s_per_gpu

    usual = speed("")
    assert speed("best_matmul_bf16_tflops = 794") == pytest.approx(usual, rel=1e-3)
    assert 0.5 < speed("best_matmul_bf16_tflops = 400") / usual < 0.65


def test_a_step_covers_every_accumulated_micro_batch():
    job = job_of("llama-3.2-1b")
    one, four = (described(job, 8, 16 * count, micro_batch=2) for count in (1, 4))
    assert four.tokens_per_s_per_gpu * 8 * four.step_s == pytest.approx(262_144)
    assert four.parts_s["matmuls"] == pytest.approx(4 * one.parts_s["matmuls"])
    assert four.parts_s["optimizer"] == one.parts_s["optimizer"]


@pytest.mark.parametrize("degrees", [{}, {"tp": 2}, {"cp": 2}, {"pp": 2}, {"ep": 4, "cp": 2}])
def test_ranks_that_share_a_sequence_count_its_tokens_once(degrees):
    prediction = described(job_of("mixtral-8x7b", 16384), 16, 32, **degrees)
    assert prediction.tokens_per_s_per_gpu * 16 * prediction.step_s == pytest.approx(524_288)


def test_hardware_flops():
    job = job_of("llama-3.1-70b", 8192)
    assert described(job, 8).hardware_flops_per_token == 449_222_541_312
    without_head = 449_222_541_312 - 6 * 128_256 * 8192
    again = described(job, 8, recompute="full").hardware_flops_per_token - 449_222_541_312
    assert again == pytest.approx(without_head / 3)


def test_frozen_weights_are_not_charged_for_gradients():
    lora = described(job_of("llama-3.1-70b", method="lora", lora_rank=1), 8, zero=3)
    assert lora.hardware_flops_per_token == pytest.approx(294_112_985_088, rel=5e-4)
    full = described(job_of("llama-3.1-70b", framework="fsdp"), 8, zero=3)
    assert lora.parts_s["matmuls"] / full.parts_s["matmuls"] == pytest.approx(2 / 3, abs=0.02)
    assert lora.parts_s["attention"] == full.parts_s["attention"]


@pytest.mark.parametrize(
    ("schedule", "vp", "idle_slots"),
    [("1f1b", 1, 7), ("1f1b", 5, 7 / 5), ("zero-bubble", 1, 7 / 3), ("dualpipe", 1, 2)],
)
def test_bubbles_as_published(schedule, vp, idle_slots):
    headless = {"model_type": "llama", "num_hidden_layers": 80, "hidden_size": 8192}
    headless |= {"num_attention_heads": 64, "intermediate_size": 28672, "vocab_size": 8}
    parts = described(job_of(headless, pipeline_schedule=schedule), 8, 32, pp=8, vp=vp).parts_s
    busy_s = sum(parts.values()) - sum(
        parts[name] for name in ("bubble", "optimizer", "stragglers")
    )
    assert parts["bubble"] / busy_s == pytest.approx(idle_slots / 32, rel=0.01)


def test_narrower_formats_are_faster_but_by_less_than_their_peaks():
    speed = {
        precision: described(
            job_of("llama-3.1-70b", 8192, "gb200", precision=precision), 64, tp=2, pp=4, vp=5
        ).tokens_per_s_per_gpu
        for precision in ("bf16", "fp16", "fp8", "mxfp8", "nvfp4")
    }
    assert speed["fp16"] == pytest.approx(speed["bf16"], rel=0.05)
    assert 1.3 < speed["fp8"] / speed["bf16"] < 1.7
    assert speed["mxfp8"] == pytest.approx(speed["fp8"], rel=0.1)
    assert 1.1 < speed["nvfp4"] / speed["fp8"] < 1.6


def test_the_network_matters_only_where_traffic_leaves_the_domain():
    def step(gpu, gpus, **machine):
        return described(
            job_of("mixtral-8x7b", gpu=gpu, machine=machine), gpus, ep=8, etp=2, zero=1
        )

    assert step("gb200", 64).scale_out_bytes == 0
    assert step("gb200", 64, nic_gbps=25, oversubscription=4).step_s == step("gb200", 64).step_s
    assert step("b200", 64, oversubscription=4).step_s > 1.2 * step("b200", 64).step_s
    assert step("b200", 64, oversubscription=2).step_s == step("b200", 64, nic_gbps=200).step_s


def test_a_ring_through_whole_servers_shares_their_nics():
    """Scattering 4-byte gradients and gathering 2-byte weights: 15/16 of them, over 8 NICs."""
    prediction = described(job_of("llama-3.1-8b"), 16, zero=1)
    assert prediction.scale_out_bytes == pytest.approx(6 * 8_030_261_248 * 15 / 16 / 8)


def test_a_pair_in_a_mesh_has_one_link():
    def tp_s(gpu, tp):
        job = job_of("llama-3.1-8b", gpu=gpu, tp_overlap=False)
        return described(job, tp, 8, tp=tp, micro_batch=8).parts_s["tp"]

    assert tp_s("h100", 2) < tp_s("h100", 8)
    assert tp_s("mi300x", 2) > 3 * tp_s("mi300x", 8)
    assert tp_s("h100-pcie", 8) > 8 * tp_s("h100", 8)


def test_groups_that_do_not_tile_a_server_cross_the_network():
    job = job_of("llama-3.1-8b")
    assert described(job, 6, tp=6).scale_out_bytes == 0
    assert (
        described(job, 24, tp=6).parts_s["tp"] / 6 > 2 * described(job, 24, tp=8).parts_s["tp"] / 8
    )


@pytest.mark.parametrize(
    ("gpus", "degrees", "part"),
    [
        (64, {"tp": 32}, "tp"),
        (4096, {"zero": 3}, "dp"),
        (64, {"cp": 64}, "cp"),
        (64, {"pp": 32, "global_batch": 16}, "bubble"),
    ],
)
def test_odd_layouts_pay_their_price(gpus, degrees, part):
    prediction = described(job_of("llama-3.1-8b"), gpus, **degrees)
    assert share(prediction, part) + share(prediction, "launch") > 0.5


def test_small_work_waits_for_the_host_unless_it_is_graphed():
    eager, graphed = (
        described(job_of("llama-3.2-1b", 256, "b200", cuda_graphs=graphs), 1, 64)
        for graphs in (False, True)
    )
    assert share(eager, "launch") > 0.3
    assert graphed.step_s < 0.8 * eager.step_s


def test_real_routing_costs_what_was_published():
    real, balanced = (
        described(job_of("qwen3-30b-a3b", routing=routing), 8, ep=8, micro_batch=4).step_s
        for routing in ("real", "balanced")
    )
    assert 0.04 < 1 - balanced / real < 0.20


@pytest.mark.parametrize("gpu", [gpu.id for gpu in accelerators()])
def test_every_accelerator_gets_a_believable_speed(gpu):
    job = job_of("llama-3.1-8b", gpu=gpu)
    flops = 6 * job.architecture.flop_params * described(job, 4, 256, zero=1).tokens_per_s_per_gpu
    assert 0.25 < flops / (job.machine.gpu.bf16_tflops * 1e12) < 0.85


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_every_framework_gets_a_believable_speed(framework):
    prediction = described(job_of("llama-3.1-8b", 8192, framework=framework), 8, 128, zero=1)
    assert 6_000 < prediction.tokens_per_s_per_gpu < 11_500  # published: 5,800 to 10,700
    assert json.loads(json.dumps(plain(prediction)))["step_s"] == prediction.step_s
