import pytest
from step_cases import described, job_of, layout_of

from sixnd.errors import InputError
from sixnd.job.adapters import trainable_params
from sixnd.step.inputs.constants import shipped_constants
from sixnd.step.inputs.layouts import Layouts
from sixnd.step.inputs.step_inputs import JobArrays, StepInputs
from sixnd.step.memory.activations import activations_of
from sixnd.units import GB, GIB

GPT3 = {
    "model_type": "gpt2",
    "n_embd": 12288,
    "n_layer": 96,
    "n_head": 96,
    "n_positions": 2048,
    "vocab_size": 51200,
}


def state_bytes(prediction):
    return sum(prediction.parts_bytes[name] for name in ("weights", "gradients", "optimizer"))


def kept_by_a_block(job, **degrees):
    inputs = StepInputs(JobArrays.of(job), Layouts.of([layout_of(8, **degrees)]))
    return activations_of(inputs, shipped_constants()).kept.item()


@pytest.mark.parametrize(("grad_bytes", "gib"), [(2, 16.59), (4, 17.06)])
def test_zero_2_shards_the_gradients(grad_bytes, gib):
    job = job_of("llama-3.1-8b", framework="deepspeed", grad_bytes=grad_bytes)
    assert state_bytes(described(job, 64, zero=2)) / GIB == pytest.approx(gib, abs=0.01)


@pytest.mark.parametrize(("zero", "per_param"), [(0, 120), (1, 31.4), (2, 16.6), (3, 1.9)])
def test_the_example_of_the_zero_paper(zero, per_param):
    job = job_of("llama-3.1-8b", framework="deepspeed")
    for_7_5b = state_bytes(described(job, 64, zero=zero)) * 7.5e9 / job.architecture.params
    assert for_7_5b / GB == pytest.approx(per_param, abs=0.05)


def test_zero_and_tp_do_not_both_divide_by_all_gpus():
    prediction = described(job_of("llama-3.1-70b", grad_bytes=2), 64, tp=8, zero=3)
    assert state_bytes(prediction) / GIB == pytest.approx(16.43, abs=0.01)


def test_experts_have_their_own_data_parallel_group():
    prediction = described(job_of("mixtral-8x7b"), 8, ep=8, zero=1)
    assert prediction.stages[0].params == 7_242_780_672
    assert state_bytes(prediction) / GIB == pytest.approx(105.7, abs=0.05)


def test_expert_parallelism_leaves_the_activations_alone():
    job = job_of("mixtral-8x7b")
    with_ep, without = (described(job, 8, ep=ep).parts_bytes["activations"] for ep in (8, 1))
    assert with_ep == without


def test_uneven_stages():
    prediction = described(job_of("llama-3.1-70b"), 6, pp=6)
    params = [stage.params for stage in prediction.stages]
    assert prediction.layers_per_stage == (13, 13, 14, 14, 13, 13)
    assert max(params) == params[-1] == 12_174_188_544
    assert sum(params) == 70_553_706_496


def test_llama_405b_is_split_as_published():
    """Dubey et al. 2024: one layer fewer in the first and in the last of the stages."""
    prediction = described(job_of("llama-3.1-405b"), 128, tp=8, pp=16, vp=8)
    assert prediction.layers_per_chunk == (0, *[1] * 126, 0)


def test_logits_stay_whatever_is_sharded_or_recomputed():
    job = job_of("qwen3-4b", 8192, framework="fsdp", loss_kernel="plain")

    def logits(job=job, **degrees):
        return described(job, 8, **degrees).parts_bytes["logits"]

    assert 2 <= logits() / 4_978_638_848 <= 4  # FP32 copies
    assert logits(zero=3, recompute="full") == logits()
    assert logits(tp=2) == logits(cp=2) == logits() / 2
    chunked = job_of("qwen3-4b", 8192, framework="fsdp", loss_kernel="chunked")
    assert logits(chunked) < logits() / 4
    first, last = described(job, 8, pp=2).stages
    assert (first.parts_bytes["logits"], last.parts_bytes["logits"]) == (0, logits())


@pytest.mark.parametrize(
    ("degrees", "expected"),
    [
        ({}, 2_868_903_936),
        ({"tp": 8, "sequence_parallel": False}, 578_813_952),
        ({"tp": 8}, 358_612_992),
        ({"tp": 8, "sequence_parallel": False, "recompute": "selective"}, 327_155_712),
        ({"tp": 8, "recompute": "selective"}, 106_954_752),
        ({"recompute": "full"}, 50_331_648),
    ],
)
def test_table_2_of_korthikanti(degrees, expected):
    assert kept_by_a_block(job_of(GPT3, 2048, year=2022), **degrees) == expected


def test_a_fused_llama_block_keeps_34_bytes_for_each_element():
    assert kept_by_a_block(job_of("llama-3.1-8b", 8192)) == 34 * 8192 * 4096


def test_the_first_stage_holds_every_layers_worth():
    job = job_of("llama-3.1-8b", 8192)
    held = {pp: described(job, 8, pp=pp).stages[0].parts_bytes["activations"] for pp in (2, 8)}
    assert held[8] == held[2]
    interleaved = described(job, 8, pp=8, vp=2).stages[0].parts_bytes["activations"]
    assert interleaved - held[8] == 32 * kept_by_a_block(job) * 7 / 16


@pytest.mark.parametrize(
    ("model", "gpus", "micro_batch", "seq_len", "recompute", "shard_bytes", "total_bytes"),
    [
        ("llama-3.2-1b", 8, 1, 4096, "none", 617_907_200, 15_995_404_112),
        ("llama-3.1-8b", 8, 1, 8192, "none", 4_015_130_624, 80_112_778_900),
        ("llama-3.1-8b", 8, 1, 8192, "full", 4_015_130_624, 29_611_327_124),
        ("llama-3.1-8b", 64, 2, 8192, "full", 501_891_328, 34_095_704_468),
    ],
)
def test_against_torchs_tracker_of_fsdp2(
    model, gpus, micro_batch, seq_len, recompute, shard_bytes, total_bytes
):
    """FSDPMemTracker of torch 2.13 on eager transformers models. It sees a single micro-batch
    at the start of its backward pass, before any gradient or block at work. The model has room
    for all of them at once, so it may be above the tracker but never below."""
    job = job_of(model, seq_len, framework="fsdp", compile=False, loss_kernel="plain")
    prediction = described(job, gpus, micro_batch=micro_batch, zero=3, recompute=recompute)
    parts = prediction.parts_bytes
    assert (parts["weights"], parts["optimizer"]) == (shard_bytes, 2 * shard_bytes)
    allocated = prediction.peak_bytes_by_kind["allocated"]
    assert 1 <= (allocated - parts["gradients"]) / total_bytes <= 1.22


def test_kinds_of_memory_are_in_order():
    prediction = described(job_of("llama-3.1-8b", 8192), 8, tp=2, zero=1)
    allocated, reserved, device = prediction.peak_bytes_by_kind.values()
    assert allocated < reserved < prediction.peak_bytes <= device


def test_dualpipe_holds_two_copies_of_the_weights():
    plain, dual = (
        described(job_of("llama-3.1-70b", pipeline_schedule=schedule), 64, tp=8, pp=8).stages[3]
        for schedule in ("1f1b", "dualpipe")
    )
    assert dual.parts_bytes["weights"] == 2 * plain.parts_bytes["weights"]


def test_selective_recomputation_takes_in_the_experts_only_when_it_must():
    layout = {"tp": 4, "pp": 8, "vp": 4, "ep": 8, "zero": 1, "recompute": "selective"}
    short, long = (
        described(job_of("qwen3-235b-a22b", seq_len, grad_bytes=2), 256, 256, **layout)
        for seq_len in (4096, 16384)
    )
    assert (short.recomputes_experts, long.recomputes_experts) == (False, True)
    assert long.fits  # as it does in Megatron's MoE Model Zoo


def test_offloading_moves_the_optimizer_to_the_host():
    job, params = job_of("llama-3.1-8b", optimizer_offload=True), 8_030_261_248
    offloaded, kept = described(job, 1, zero=1), described(job_of("llama-3.1-8b"), 1, zero=1)
    assert (offloaded.parts_bytes["optimizer"], offloaded.host_bytes) == (0, 16 * params)
    assert (offloaded.fits, kept.fits, kept.host_bytes) == (True, False, 0)
    assert offloaded.step_s > kept.step_s


def test_activations_go_to_the_host_only_if_they_do_not_fit():
    short, long = (
        described(job_of("llama-3.1-8b", seq_len, activation_offload=True), 8, zero=3)
        for seq_len in (2048, 32768)
    )
    assert (short.host_bytes, short.parts_s["offload"]) == (0, 0)
    assert long.fits and long.host_bytes > 50 * GIB and long.parts_s["offload"] > 0


@pytest.mark.parametrize(
    ("rank", "targets", "expected"),
    [(8, "q,v", 4_194_304), (8, "q_proj, v_proj", 4_194_304), (64, "all", 159_907_840)],
)
def test_adapters_count_as_peft_does_for_llama_2_7b(rank, targets, expected):
    job = job_of("llama-2-7b", method="lora", lora_rank=rank, lora_targets=targets)
    assert trainable_params(job) == expected
    assert described(job, 1).parts_bytes["optimizer"] == 8 * expected


def test_an_unknown_adapter_target_is_refused():
    with pytest.raises(InputError, match=r"--lora-targets 'query'.*Choose from all, attention"):
        trainable_params(job_of("llama-2-7b", method="lora", lora_targets="query"))


def test_qlora_tunes_65b_on_48_gb():
    """Dettmers et al. 2023; not checked against a copy."""
    small_gpu = {"machine": {"memory_bytes": 48 * GIB}, "seq_len": 512}
    lora, qlora = (
        described(job_of("llama-65b", method=method, **small_gpu), 1, recompute="full")
        for method in ("lora", "qlora")
    )
    assert (lora.fits, qlora.fits) == (False, True)
