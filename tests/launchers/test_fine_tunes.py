"""Configs for TRL and Axolotl. The expected keys are those of the tools' own documentation."""

import json

import pytest
import yaml
from launch_files import NAME

from sixnd.architecture.load import load_architecture, load_preset
from sixnd.errors import InputError, NoPlanError
from sixnd.launchers.base_model import hub_ids
from sixnd.launchers.exporting import export
from sixnd.planner.commands.plan import plan

TUNE = {"model": "qwen3-8b", "gpu": "h100", "gpus": 1, "examples": "8k", "method": "lora"}
FULL = {"method": "full", "objective": "sft", "gpus": 8}
TARGETS = ["trl", "axolotl"]


def keys_of(target, **inputs):
    return yaml.safe_load(export(target, **TUNE | inputs).text)


def holds(keys, **expected):
    assert {name: keys.get(name) for name in expected} == expected


def test_qlora_has_its_adapters_batch_and_epochs():
    job = {"method": "qlora", "lora_rank": 8, "lora_targets": "qv", "seq_len": 2048, "epochs": 2}
    job |= {"micro_batch": 2, "grad_accum": 4, "recompute": "full", "optimizer": "paged-adamw-8bit"}
    both = {
        "load_in_4bit": True,
        "lora_r": 8,
        "lora_target_modules": ["q_proj", "v_proj"],
        "gradient_accumulation_steps": 4,
        "gradient_checkpointing": True,
        "bf16": True,
        "max_steps": None,
    }
    holds(
        keys_of("trl", **job),
        **both,
        model_name_or_path="Qwen/Qwen3-8B",
        dtype="bfloat16",
        use_peft=True,
        max_length=2048,
        per_device_train_batch_size=2,
        num_train_epochs=2,
        optim="paged_adamw_8bit",
    )
    holds(
        keys_of("axolotl", **job),
        **both,
        base_model="Qwen/Qwen3-8B",
        adapter="qlora",
        sequence_len=2048,
        micro_batch_size=2,
        num_epochs=2,
        optimizer="paged_adamw_8bit",
        bnb_config_kwargs={"bnb_4bit_use_double_quant": False},
    )


@pytest.mark.parametrize("target", TARGETS)
def test_tokens_become_steps(target):
    keys = keys_of(target, examples=None, tokens="8.192M", global_batch=8, seq_len=1024)
    assert keys["max_steps"] == 1000 and not keys.keys() & {"num_epochs", "num_train_epochs"}


def test_trl_logs_tokens_only_where_they_are_not_padding():
    assert keys_of("trl", mean_len=300, packed=True)["include_num_input_tokens_seen"]
    assert "include_num_input_tokens_seen" not in keys_of("trl", mean_len=300)


def test_what_trl_always_does_is_planned_for_and_the_batch_stays():
    asked, result = plan(**TUNE, seq_len=2048), export("trl", **TUNE, seq_len=2048)
    assert (asked.job.software.loss_kernel, result.plan.job.software.loss_kernel) == (
        "plain",
        "chunked",
    )
    assert result.plan.chosen_layout == asked.chosen_layout
    assert result.plan.memory.peak_bytes < asked.memory.peak_bytes
    assert "--loss-kernel chunked" in result.notes[0]


def test_a_job_that_fits_only_with_trls_loss_is_exported():
    job = TUNE | {"model": "gemma-3-1b", "gpu": "l4", "seq_len": 16384}  # 16 GiB of FP32 logits
    with pytest.raises(NoPlanError):
        plan(**job)
    assert export("trl", **job).plan.memory.fits


@pytest.mark.parametrize("target", TARGETS)
def test_the_backend_that_the_search_chose_is_written(target):
    result = export(target, **TUNE | FULL | {"model": "qwen3-14b"})
    assert (result.plan.job.software.backend, result.companions) == ("fsdp", ())
    config = yaml.safe_load(result.text)["fsdp_config"]
    assert config["reshard_after_forward"] == (result.plan.layout.zero == 3)
    assert "--nproc_per_node 8" in result.notes[-1]


@pytest.mark.parametrize("target", TARGETS)
def test_deepspeed_gets_its_file(target):
    result = export(target, **TUNE | FULL, zero=3, param_offload=True)
    (file,) = result.companions
    sharding = json.loads(file.text)["zero_optimization"]
    assert yaml.safe_load(result.text)["deepspeed"] == file.file_name
    assert sharding["stage"] == 3
    assert sharding["offload_param"]["device"] == sharding["offload_optimizer"]["device"] == "cpu"


def test_sharding_in_groups_takes_an_accelerate_file_in_trl_and_two_keys_in_axolotl():
    job = FULL | {"gpus": 32, "zero": 3, "shard_size": 8}
    result = export("trl", **TUNE | job)
    (file,) = result.companions
    config = yaml.safe_load(file.text)
    holds(config, distributed_type="FSDP", num_machines=4, num_processes=32)
    assert list(config["parallelism_config"].values()) == [4, 8]
    assert f"--accelerate_config {file.file_name}" in result.notes[-1]
    holds(keys_of("axolotl", **job), dp_replicate_size=4, dp_shard_size=8)


def test_fp32_master_weights_without_sharding_are_loaded_in_fp32():
    holds(keys_of("trl", **FULL, model="qwen3-0.6b", weight_dtype="mixed", zero=0), dtype="float32")


def test_dpo_and_a_gpu_without_bf16():
    result = export("trl", **TUNE | {"model": "qwen3-0.6b", "gpu": "t4"}, objective="dpo")
    holds(yaml.safe_load(result.text), fp16=True, bf16=False, dtype="float16", packing=None)
    assert "trl dpo --config" in result.notes[-1]
    holds(keys_of("axolotl", objective="dpo"), rl="dpo", sample_packing=False)


@pytest.mark.parametrize(
    ("target", "inputs", "reason"),
    [
        ("trl", {"loss_kernel": "plain"}, "always computes the loss in chunks"),
        ("trl", {"optimizer": "muon"}, "Axolotl"),
        ("trl", {"lora_targets": "q:4,v"}, "several ranks"),
        ("trl", {"model": None, "params": "1B"}, "trains a checkpoint"),
        ("trl", {"framework": "unsloth"}, "--framework hf"),
        ("trl", {"frozen_dtype": "int4"}, "already quantized"),
        ("axolotl", {"layers": 4}, "trains a checkpoint"),
        ("axolotl", {"step_in_backward": True}, "--step-in-backward"),
        ("axolotl", {"activation_offload": True, "recompute": "none"}, "recomputation keeps"),
    ],
)
def test_what_cannot_be_expressed_is_refused(target, inputs, reason):
    with pytest.raises(InputError, match=reason):
        export(target, **TUNE | inputs)


def test_each_hub_id_has_its_presets_shape_in_16_bits():
    for name, hub_id in hub_ids().items():
        model = load_architecture(hub_id)
        assert (model.blocks, model.settings) == (load_preset(name).blocks, ()), name


def test_a_quantized_checkpoint_is_planned_and_loaded_as_it_is():
    job = TUNE | {"model": "openai/gpt-oss-20b"}
    assert plan(**job).job.software.frozen_dtype == "mxfp4"
    holds(keys_of("trl", **job), model_name_or_path=job["model"], load_in_4bit=None)


def test_a_preset_without_a_checkpoint_asks_for_one():
    notes = export("trl", **TUNE | {"model": "llama-7b"}).notes
    assert any("in place of llama-7b" in note for note in notes)


@pytest.mark.parametrize("target", TARGETS)
def test_names_stay_text(target, tmp_path):
    folder = tmp_path / "yes: [a] #b"
    folder.mkdir()
    sizes = {"hidden_size": 512, "intermediate_size": 2048, "num_hidden_layers": 4}
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", **sizes}))
    keys = keys_of(target, model=folder / "config.json", name=NAME)
    assert keys == keys_of(target, model=folder) and str(folder) in keys.values()


def test_the_command_saves_the_companion_and_replaces_no_other_file(cli, tmp_path):
    words = ["export", "trl", "--model", "qwen3-8b", "--gpus", 8, "--examples", "8k", "--zero", 1]
    assert "It needs ds_zero1.json beside it" in cli(words).err
    for _ in range(2):
        assert cli([*words, "-o", tmp_path / "sft.yaml"]).status == 0
    companion = tmp_path / "ds_zero1.json"
    assert cli([*words, "--json"]).json["companions"][0]["text"] == companion.read_text()
    companion.write_text("edited")
    outcome = cli([*words, "-o", tmp_path / "other.yaml"])
    assert (outcome.status, companion.read_text()) == (2, "edited")
    assert not (tmp_path / "other.yaml").exists()
