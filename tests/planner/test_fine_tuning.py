"""A fine-tune, asked for as people do."""

from pathlib import Path

import pytest

import sixnd
from sixnd.planner.solve.shortfall import setup_of
from sixnd.search.speedups import speedups

SAMPLES = Path(__file__).parents[1] / "architecture" / "samples"
QLORA = {"model": "qwen2.5-7b", "method": "qlora", "gpu": "l4", "gpus": 1, "seq_len": 2048}
DATA = {"examples": "50k", "epochs": 3, "mean_len": 600}
TOO_LARGE = QLORA | DATA | {"micro_batch": 8, "grad_accum": 2, "recompute": "full"}


def test_examples_give_tokens_and_steps():
    plan = sixnd.plan(**QLORA, **DATA, micro_batch=2, grad_accum=8)
    assert (plan.work.tokens, plan.work.global_batch) == (50_000 * 3 * 600, 16)
    assert plan.work.steps == 50_000 * 3 // 16
    assert plan.schedule.step_s == pytest.approx(plan.step.step_s)
    assert plan.layout.framework == "hf"


def test_packing_fills_the_sequences_and_dpo_counts_pairs():
    packed = sixnd.plan(**QLORA, **DATA, global_batch=16, packed=True)
    assert packed.work.steps == -(-90_000_000 // (16 * 2048))
    dpo = sixnd.plan(**QLORA, **DATA, global_batch=16, objective="dpo")
    assert (dpo.work.tokens, dpo.work.steps) == (180e6, 9375)


def test_examples_are_cut_at_the_cap():
    assert sixnd.plan(**QLORA, examples=1000, mean_len=5000).work.tokens == 1000 * 2048


def test_accumulation_counts_every_replica():
    plan = sixnd.plan(**QLORA | {"gpus": 4}, **DATA, micro_batch=2, grad_accum=3)
    assert (plan.work.global_batch, plan.layout.micro_batches) == (24, 3)


@pytest.mark.parametrize(
    "inputs",
    [
        QLORA | DATA,
        {"model": "llama-3.1-8b", "method": "lora"},
        {"model": "llama-3.1-8b", "objective": "dpo", "gpus": 8, "start": "2027-01-04"},
        {"model": "llama-3.2-3b", "examples": 900, "gpu": "t4", "optimizer_offload": True},
    ],
)
def test_the_answer_is_short_and_about_the_fine_tune(cli, inputs):
    flags = [word for name, value in inputs.items() for word in (flag(name), str(value))]
    out = cli(["plan", *flags]).out
    assert len(out.splitlines()) <= 18, out
    assert all(word in out for word in ("Fits", "micro-batch", "loss", "checkpointing", "$"))
    assert not any(word in out.lower() for word in ("homes", "goodput", "over-trained"))


def flag(name):
    return "--" + name.replace("_", "-")


def test_without_data_it_is_a_fine_tunes_size_and_says_so():
    plan = sixnd.plan(model="llama-3.1-8b", method="lora", gpu="h100")
    assert plan.work.tokens == 10_000 * 1024 and plan.cluster.gpus == 1
    assert "10,000 examples" in plan.notes[0]


def test_nothing_helps_unseen():
    software = sixnd.plan(**QLORA, **DATA).job.software
    assert (software.loss_kernel, software.compile, software.fused_layers) == (
        "plain",
        False,
        False,
    )


def test_the_largest_sizes_fit_and_the_next_do_not():
    plan = sixnd.plan(**QLORA, **DATA, micro_batch=1, recompute="full")
    most = plan.memory
    pinned = QLORA | DATA | {"recompute": "full", "grad_accum": 8}
    assert sixnd.plan(**pinned, micro_batch=most.max_micro_batch).memory.fits
    assert sixnd.plan(**pinned | {"seq_len": most.max_seq_len}, micro_batch=1).memory.fits
    for beyond in (
        {"micro_batch": most.max_micro_batch + 1},
        {"micro_batch": 1, "seq_len": most.max_seq_len * 5 // 4},
    ):
        with pytest.raises(sixnd.NoPlanError):
            sixnd.plan(**pinned | beyond)


def test_each_fix_is_a_plan_with_that_peak_and_time():
    with pytest.raises(sixnd.NoPlanError) as error:
        sixnd.plan(**TOO_LARGE)
    found = error.value.shortfall.remedies
    assert found[0].changes == {"micro_batch": 2, "grad_accum": 8}
    names = [name for fix in found for name in fix.changes]
    assert names.index("loss_kernel") < names.index("seq_len")
    for fix in found:
        plan = sixnd.plan(**TOO_LARGE | fix.changes)
        assert (plan.memory.peak_bytes, plan.schedule.days) == (fix.peak_bytes, fix.days)


@pytest.mark.parametrize(
    ("framework", "words"), [("hf", "per_device_train_batch_size="), ("torchtune", "(batch_size=")]
)
def test_fixes_are_in_the_frameworks_words(framework, words):
    with pytest.raises(sixnd.NoPlanError) as error:
        sixnd.plan(**TOO_LARGE | {"micro_batch": 16}, framework=framework)
    assert words in str(error.value)


def test_each_speedup_is_faster_at_the_same_batch():
    slow = QLORA | DATA | {"gpu": "h100", "micro_batch": 1, "grad_accum": 16, "recompute": "full"}
    before = sixnd.plan(**slow)
    found = speedups(setup_of(before.problem, before.workload, 1))
    assert found
    for each in found:
        after = sixnd.plan(**slow | each.changes)
        assert after.schedule.days < before.schedule.days and after.work.global_batch == 16


def test_an_offload_must_fit_the_host():
    """DeepSpeed keeps 16 bytes a parameter there, and 24 by its own estimator."""
    inputs = {"model": "qwen3-32b", "gpu": "h100-nvl", "gpus": 1, "tokens": "20M", "seq_len": 2048}
    inputs |= {"global_batch": 8, "framework": "deepspeed", "zero": 3, "optimizer_offload": True}
    plan = sixnd.plan(**inputs, host_memory="1TB")
    assert 15.9 <= plan.memory.host_bytes_per_node / plan.work.params <= 24
    with pytest.raises(sixnd.NoPlanError, match="host memory"):
        sixnd.plan(**inputs, host_memory="256GiB")


def test_an_awq_base_keeps_its_four_bits():
    inputs = {"method": "lora", "lora_rank": 8, "gpu": "l40s", "gpus": 1, "seq_len": 2048}
    plan = sixnd.plan(model=str(SAMPLES / "awq-lora.json"), **inputs)
    assert plan.step.parts_bytes["weights"] == pytest.approx(27_838_906_368, rel=0.06)


def test_an_adapters_file_names_the_job():
    plan = sixnd.plan(model=str(SAMPLES / "adapter_config.json"), gpus=1)
    assert (plan.work.method, plan.work.trainable_params) == ("lora", 51_609_600)
    assert plan.work.examples and plan.scaling is None


def test_the_default_batch_suits_any_cluster():
    inputs = {"model": "qwen3-32b", "tokens": "30M", "seq_len": 8192, "framework": "fsdp"}
    for gpus in (16, 40, 1000):
        assert sixnd.plan(**inputs, gpus=gpus).work.global_batch % gpus == 0


def test_plain_logits_are_named_when_they_overflow():
    """24 x 2,048 x 151,936 x 12 bytes is 83.5 GiB."""
    inputs = {"model": "qwen3-0.6b", "gpu": "a100", "gpus": 2, "seq_len": 2048, "method": "lora"}
    inputs |= {"framework": "deepspeed", "zero": 2, "tp": 1, "pp": 1, "cp": 1, "recompute": "full"}
    with pytest.raises(sixnd.NoPlanError, match="largest parts are logits"):
        sixnd.plan(**inputs, micro_batch=24, global_batch=48, loss_kernel="plain")


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"objective": "grpo"}, "reinforcement learning"),
        ({"method": "PPO"}, "reinforcement learning"),
        ({"method": "DPO"}, "given as --objective dpo"),
        ({"objective": "lora"}, "given as --method lora"),
        ({"examples": 100, "tokens": "1M"}, "Give one"),
        ({"epochs": 3, "tokens": "1M"}, "all passes"),
        ({"grad_accum": 4}, "needs --micro-batch"),
    ],
)
def test_refusals_name_the_cause(inputs, words):
    with pytest.raises(sixnd.InputError, match=words):
        sixnd.plan(**QLORA | inputs)


def test_a_gpu_without_bf16_is_planned_in_fp16_and_says_so():
    plan = sixnd.plan(**QLORA | {"gpu": "t4", "seq_len": 512}, **DATA)
    assert plan.layout.precision == "fp16" and any("no BF16" in note for note in plan.notes)


def test_unsloth_offloads_its_checkpoints_and_nothing_else():
    plan = sixnd.plan(**QLORA | {"gpu": "h100"}, **DATA, framework="unsloth")
    assert plan.layout.recompute == "full" and 0 < plan.memory.host_bytes_per_node < 4e9
    plain = sixnd.plan(**QLORA | {"gpu": "h100"}, **DATA, framework="unsloth", recompute="none")
    assert plain.memory.host_bytes_per_node == 0


@pytest.mark.parametrize("framework", ["hf", "megatron"])
def test_offloaded_activations_stay_within_the_host(framework):
    inputs = {"model": "llama-3.2-1b", "gpu": "l4", "gpus": 1, "seq_len": 16384, "method": "lora"}
    inputs |= {"framework": framework, "activation_offload": True, "micro_batch": 1}
    plan = sixnd.plan(**inputs, loss_kernel="fused", host_memory="2GiB")
    assert plan.memory.host_bytes_per_node <= 2 * 2**30


@pytest.mark.parametrize(
    ("inputs", "changes"),
    [
        ({"model": "qwen3-30b-a3b", "method": "qlora", "gpus": 1}, {"lora_targets": "attention"}),
        ({"model": "llama-3.1-70b", "method": "qlora", "gpus": 2}, {"param_offload": True}),
        ({"model": "llama-3.1-8b", "gpus": 1}, {"gpus": 4}),
    ],
)
def test_the_standard_recipes_are_among_the_fixes(inputs, changes):
    with pytest.raises(sixnd.NoPlanError) as error:
        sixnd.plan(**inputs, **DATA, gpu="rtx-4090", seq_len=2048)
    found = error.value.shortfall.remedies
    assert any(changes.items() <= fix.changes.items() for fix in found)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"gpu": "t4", "precision": "bf16", "seq_len": 512}, "no BF16"),
        ({"mean_len": 4096}, "at least 50% of the data"),
        (
            {"model": str(SAMPLES / "awq-lora.json"), "method": "full", "gpu": "b300", "gpus": 8},
            "unquantized",
        ),
    ],
)
def test_what_is_not_as_asked_comes_first(inputs, words):
    assert words in sixnd.plan(**QLORA | DATA | inputs).notes[0]


def test_a_given_speed_keeps_the_short_answer():
    answer = str(sixnd.plan(**QLORA, **DATA, tokens_per_s_per_gpu=500))
    assert "indicative" in answer and "(given)" in answer and "Goodput" not in answer
