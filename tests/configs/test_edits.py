"""A diff leaves a job that its tool starts. The rules are those of the tools' own checks."""

import pytest

import sixnd
from sixnd.configs.edits import edited
from sixnd.configs.opening import files_of
from sixnd.configs.reading import read_files

AXOLOTL = "base_model: Qwen/Qwen3-4B\n"
FSDP2 = "fsdp_version: 2\nfsdp_config: {reshard_after_forward: true}\n"
FACTORY = "model_name_or_path: Qwen/Qwen3-4B\nfinetuning_type: full\n"
TRL = "model_name_or_path: Qwen/Qwen3-4B\n"
MEGATRON = (
    "torchrun pretrain_gpt.py --num-layers 30 --hidden-size 2048 --num-attention-heads 16 "
    "--seq-length 2048 --micro-batch-size 1 --global-batch-size 64 --bf16 "
)
ZERO_3 = {"backend": "deepspeed", "zero": 3}


def diff(text, changes):
    made = edited(read_files(files_of([{"job": text}]), {"gpus": 8}), changes)
    return made and {each.key: each.new for each in made[0]}


@pytest.mark.parametrize(
    ("text", "changes", "included"),
    [
        (AXOLOTL + FSDP2, {"optimizer": "adamw-8bit"}, {"optimizer": "adamw_torch_8bit"}),
        (
            AXOLOTL + "optimizer: adamw_bnb_8bit",
            {"backend": "fsdp", "zero": 3},
            {"optimizer": "adamw_torch_8bit"},
        ),
        (TRL + "fsdp: full_shard", {"optimizer": "adamw-8bit"}, {"optim": "adamw_torch_8bit"}),
        (
            AXOLOTL + "plugins: [a.LigerPlugin]\nliger_cross_entropy: true",
            {"loss_kernel": "chunked"},
            {"liger_cross_entropy": False},
        ),
        (
            AXOLOTL + "adapter: lora\nload_in_8bit: true",
            {"method": "qlora"},
            {"load_in_8bit": False},
        ),
        (TRL + "use_peft: true\nload_in_8bit: true", {"method": "qlora"}, {"load_in_8bit": False}),
        (
            MEGATRON + "--use-distributed-optimizer --overlap-param-gather",
            {"zero": 0},
            {"--overlap-param-gather": None},
        ),
        (
            "export CUDA_DEVICE_MAX_CONNECTIONS=1\n" + MEGATRON,
            {"zero": 3},
            {"CUDA_DEVICE_MAX_CONNECTIONS": None},
        ),
        (MEGATRON, {"pp": 2}, {"--pipeline-model-parallel-size": 2}),
        (FACTORY, ZERO_3, {"deepspeed": "examples/deepspeed/ds_z3_config.json"}),
    ],
)
def test_a_diff_has_what_the_tool_needs_with_it(text, changes, included):
    assert included.items() <= diff(text, changes).items()


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        (AXOLOTL, {"activation_offload": True}),
        (AXOLOTL + "tensor_parallel_size: 2", {"optimizer": "adamw-8bit"}),
        (AXOLOTL + "optimizer: muon", ZERO_3),
        (AXOLOTL + FSDP2 + "rl: dpo\nadapter: lora", {"method": "qlora"}),
        (FACTORY + "pure_bf16: true", ZERO_3),
        (MEGATRON, {"pp": 4}),
    ],
)
def test_a_diff_that_the_tool_would_refuse_is_not_made(text, changes):
    assert diff(text, changes) is None


@pytest.mark.parametrize(
    ("flags", "starts"),
    [
        ("4", False),
        ("2 --num-layers-per-virtual-pipeline-stage 2", False),
        ("2 --num-layers-per-virtual-pipeline-stage 3", True),
        ("4 --decoder-last-pipeline-num-layers 6", True),
        ("4 --account-for-embedding-in-pipeline-split --account-for-loss-in-pipeline-split", True),
    ],
)
def test_megatron_needs_equal_stages_unless_a_flag_assigns_layers(flags, starts):
    result = sixnd.check({"job": f"{MEGATRON} --pipeline-model-parallel-size {flags}"}, gpus=8)
    assert result.fits == starts
    assert starts or "must divide the 30 layers" in result.error


@pytest.mark.parametrize("backend", ["deepspeed", "fsdp"])
def test_sharding_that_only_flags_give_is_advised_on(backend):
    assert sixnd.check({"job": FACTORY + "bf16: true"}, gpus=8, backend=backend, zero=3).advice
