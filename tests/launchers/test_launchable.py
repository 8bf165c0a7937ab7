"""What stops a launch that the frameworks' parsers let through."""

import json
from dataclasses import replace
from typing import Literal, get_args, get_origin, get_type_hints

import pytest
from launch_files import RUN, keywords_in, megatron_flags, text_of

from sixnd.errors import SixndError
from sixnd.job.software import Software
from sixnd.launchers import megatron_limits
from sixnd.launchers.exporting import export
from sixnd.launchers.launch import LaunchSpec
from sixnd.launchers.phases import PhaseFolders
from sixnd.launchers.settings import SOFTWARE_INPUTS, unmapped_notes
from sixnd.planner.commands.layouts import layouts
from sixnd.planner.commands.plan import plan

SMALL = {"model": "llama-3.1-8b", "gpus": 8}
LONG = {"seq_len": 32768, "cp": 2, "pp": 1, "global_batch": 64}
PHASES = {
    "model": "llama-3.1-8b",
    "gpus": 8,
    "phases": [
        {"name": "main run", "tokens": "10B"},
        {"name": "ablation", "tokens": "1B", "model": "llama-3.2-1b"},
        {"name": "long", "tokens": "1B", "seq_len": 8192},
    ],
}


def ranked(**inputs):
    return layouts(**{"tokens": "1T", "gpu": "h100", "top": 10_000} | inputs).layouts


def notes_of(target, **inputs):
    return " ".join(export(target, **RUN | inputs).notes)


@pytest.mark.parametrize(
    ("gpu", "skips"), [("a100-sxm-80gb", True), ("gh200", True), ("h100", False)]
)
def test_tp_overlap_does_without_multicast_where_there_is_none(gpu, skips, tmp_path):
    flags, environment = megatron_flags(tmp_path, gpu=gpu, tp=4, tp_overlap=True)
    assert "--tp-comm-overlap" in flags
    assert ("UB_SKIPMC" in environment) == skips


@pytest.mark.parametrize(
    ("model", "tp", "exchange"),
    [
        ("gpt-oss-120b", 4, "a2a"),
        ("mistral-7b", 8, "all_gather"),  # TP 8 x CP 2 does not divide its 8 KV heads
        ("llama-3.1-8b", 4, None),
    ],
)
def test_cp_with_windows_or_sinks_does_not_use_the_ring(model, tp, exchange, tmp_path):
    flags, _ = megatron_flags(tmp_path, model=model, tp=tp, **LONG)
    assert flags.get("--cp-comm-type") == exchange


def test_cp_with_sinks_is_ranked_only_where_it_divides_the_kv_heads():
    found = ranked(model="gpt-oss-20b", gpus=64, seq_len=131072)
    assert {each.tp * each.cp for each in found if each.cp > 1} <= {2, 4, 8}
    assert any(each.cp > 1 for each in found)


def test_only_groups_that_deepep_takes_are_ranked():
    groups = {each.ep * each.etp for each in ranked(model="glm-4.5", gpus=960) if each.ep > 1}
    assert groups and groups <= {2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 144, 160}


def test_a_plan_for_nodes_of_four_chips_does_not_count_on_deepep():
    job = plan(model="qwen3-235b-a22b", gpu="gh200", gpus=1152, tokens="1T").job
    assert job.software.dispatcher == "alltoall"


@pytest.mark.parametrize(
    "inputs",
    [
        {"model": "glm-4.5", "gpus": 160, "global_batch": 320, "ep": 5},
        {"model": "qwen3-30b-a3b", "gpus_per_node": 4, "ep": 16},
        {"model": "qwen3-30b-a3b", "gpu": "mi300x", "ep": 8},
    ],
)
def test_where_deepep_cannot_run_the_plan_is_made_for_all_to_alls(inputs, tmp_path):
    flags, _ = megatron_flags(tmp_path, **inputs)
    assert flags["--moe-token-dispatcher-type"] == "alltoall"
    assert "--dispatcher alltoall" in text_of("megatron", **inputs).replace("\n# ", " ")


@pytest.mark.parametrize(
    ("target", "inputs", "needed"),
    [
        ("megatron", {}, "nvidia-resiliency-ext 0.7.1"),
        ("megatron", {"model": "nemotron-3-nano-30b-a3b"}, "mamba-ssm"),
        ("megatron", {"model": "qwen3-next-80b-a3b"}, "flash-linear-attention"),
        ("megatron", {"gpu": "mi300x"}, "ROCm/Megatron-LM"),
        ("megatron", SMALL | {"objective": "sft"}, "--pretrained-checkpoint"),
        ("torchtitan", {}, "torch 2.15 or later"),
        ("torchtitan", {"model": "qwen3-30b-a3b", "ep": 8}, "DeepEP 2"),
    ],
)
def test_the_notes_name_what_else_is_needed(target, inputs, needed):
    assert needed in notes_of(target, **inputs)


def test_amd_gets_none_of_nvidias_libraries(tmp_path):
    flags, _ = megatron_flags(tmp_path, gpu="mi300x", tp=4)
    assert not flags.keys() & {"--tp-comm-overlap", "--async-save"}


def test_deepspeed_is_ranked_with_at_most_one_of_tp_pp_and_cp():
    found = ranked(model="llama-3.1-70b", gpus=256, framework="deepspeed")
    assert {(each.tp > 1) + (each.pp > 1) + (each.cp > 1) for each in found} == {0, 1}
    assert plan(**RUN, framework="deepspeed", tp=4, pp=4).layout.pp == 4  # Megatron-DeepSpeed


@pytest.mark.parametrize(
    ("inputs", "duty"),
    [
        ({"cp": 2}, "register_with_transformers to deepspeed.initialize as mpu"),
        ({"activation_offload": True}, "deepspeed.checkpointing.configure"),
    ],
)
def test_deepspeed_lists_the_calls_without_which_a_key_does_nothing(inputs, duty):
    assert duty in notes_of("deepspeed", **SMALL | inputs)


def test_deepspeed_logs_its_steps():
    config = json.loads(text_of("deepspeed", **SMALL))
    assert (config["steps_per_print"], config["log_level"]) == (10, "info")


def test_torchtitan_does_not_keep_the_experts_outputs():
    recipe = text_of("torchtitan", model="qwen3-30b-a3b", recompute="selective")
    assert keywords_in(recipe)["save_regions"] == "['*inner_attention']"


@pytest.mark.parametrize("inputs", [{"method": "lora"}, {"objective": "sft"}])
def test_a_fine_tune_in_torchtitan_loads_its_base_model(inputs):
    assert keywords_in(text_of("torchtitan", **SMALL | inputs))["initial_load_in_hf"] == "True"


def test_each_phase_has_a_folder_and_starts_from_the_last_phase_of_its_model():
    first, other, last = (export("megatron", PHASES, phase=n).text for n in "123")
    folder = "${CHECKPOINT_DIR:-checkpoints}"
    assert f'--save "{folder}/1-main-run"' in first and f'--load "{folder}/3-long"' in last
    assert f'--pretrained-checkpoint "${{EARLIER_CHECKPOINT:-{folder}/1-main-run}}"' in last
    assert "--pretrained-checkpoint" not in first + other
    recipe = export("torchtitan", PHASES, phase="3").text
    assert keywords_in(recipe)["dump_folder"] == "f'{outputs}/3-long'"
    assert "initial_load_path" in keywords_in(recipe) and "/1-main-run" in recipe


def test_a_given_speed_keeps_its_batch_and_steps():
    inputs = {"model": "llama-3.1-8b", "gpus": 96, "tokens": "100B", "mfu": 0.4}
    text, asked = export("megatron", **inputs).text, plan(**inputs).work
    assert f"--global-batch-size {asked.global_batch}\n  --train-iters {asked.steps}\n" in text


def test_a_batch_that_changes_in_the_export_is_stated():
    inputs = SMALL | {"gpu": "mi250x", "tokens": "1B", "micro_batch": 1, "grad_accum": 4}
    assert "steps of 64 sequences, not" in export("deepspeed", **inputs).notes[0]


def settings_in(result):
    """An export without what only describes it."""
    if result.target == "deepspeed":
        config = json.loads(result.text)
        return config | {"_sixnd": config["_sixnd"]["the_training_script_must"]}
    return [line for line in result.text.splitlines() if not line.startswith("#")]


def other_values(name):
    """Those of a switch or a choice that plain PyTorch does not have."""
    kind = get_type_hints(Software).get(name)
    values = get_args(kind) if get_origin(kind) is Literal else (True, False) * (kind is bool)
    return [value for value in values if value != getattr(Software, name)]


@pytest.mark.parametrize(
    ("target", "base"),
    [
        ("megatron", {}),
        ("torchtitan", {"method": "lora"}),
        ("deepspeed", {"method": "qlora"}),
        ("trl", {"framework": "hf", "objective": "sft", "zero": 1}),
        ("axolotl", {"framework": "hf", "method": "qlora", "zero": 0}),
    ],
)
def test_a_setting_that_moves_the_prediction_moves_the_file_or_is_refused(target, base):
    pins = {"tp": 1, "pp": 1, "cp": 1, "zero": 3, "micro_batch": 1, "recompute": "full"}
    fixed = {"tokens": "100M", "checkpoint_interval_seconds": 1e6, "cuda_graphs": False}
    job = RUN | SMALL | pins | fixed | {"framework": target, "seq_len": 2048} | base
    usual, compared = export(target, **job), 0
    for name, value in [(each, value) for each in SOFTWARE_INPUTS for value in other_values(each)]:
        try:
            other = export(target, **job | {name: value})
        except SixndError:
            continue
        if other.plan.step != usual.plan.step:
            compared += 1
            assert settings_in(other) != settings_in(usual), (name, value)
    assert compared > 3


def test_a_default_that_no_table_knows_is_noted():
    result = plan(**RUN)
    launch = LaunchSpec.of(result, "Megatron", PhaseFolders())
    table = megatron_limits.settings(launch)
    assert not list(unmapped_notes(launch, table))
    job = replace(launch.job, software=replace(launch.job.software, step_in_backward=True))
    (note,) = unmapped_notes(replace(launch, job=job), table)
    assert note == "The plan assumes --step-in-backward, which this file does not set."
