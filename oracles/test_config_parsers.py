"""The readers of `sixnd check` against the tools' own parsers: their defaults, and whole inputs."""

import dataclasses
import json
import os
import shlex
import sys
from importlib import resources
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml

from oracles.launchers.conftest import frameworks  # noqa: F401
from sixnd.configs.tools import accelerate, axolotl, deepspeed, megatron, trainer, trl
from sixnd.planner.configured import configured

MODEL = "Qwen/Qwen3-4B"
CASES = Path(__file__).parents[1] / "tests/configs/cases"


@pytest.fixture(autouse=True)
def own_environment():
    """The Trainer keeps its settings there."""
    with mock.patch.dict(os.environ, AXOLOTL_DO_NOT_TRACK="1"):
        yield


def read(files, names, **flags):
    reading = configured([files], flags).reading
    return {name: reading.value(name) for name in names}


def defaults_of(*classes):
    fields = (field for each in classes for field in dataclasses.fields(each))
    return {field.name: field.default for field in fields}


def test_the_trainers_defaults(tmp_path):
    from transformers import TrainingArguments
    from transformers.training_args import OptimizerNames

    theirs = TrainingArguments(tmp_path, use_cpu=True)
    names = {"gradient_checkpointing": "activation_checkpointing"}
    assert {
        key: getattr(theirs, names.get(key, key)) for key in trainer.DEFAULTS
    } == trainer.DEFAULTS
    # The first was removed from Transformers, and the second is Axolotl's.
    assert trainer.OPTIMIZERS.keys() - {each.value for each in OptimizerNames} <= {
        "adamw_hf",
        "muon",
    }


def test_trls_defaults():
    from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as targets
    from trl import ModelConfig, SFTConfig

    theirs = defaults_of(ModelConfig, SFTConfig)
    derived = {"bf16", "optim", "gradient_checkpointing", "lora_target_modules"}  # see below
    ours = {key: value for key, value in trl.DEFAULTS.items() if key not in derived}
    assert {key: theirs[key] for key in ours} == ours
    for family in ("llama", "mistral", "qwen2", "qwen3"):
        assert targets[family] == trl.DEFAULTS["lora_target_modules"]


@pytest.mark.parametrize(
    ("command", "config"),
    [
        ("sft", ""),
        ("dpo", "per_device_train_batch_size: 1\nper_device_train_batch_size: 3"),
        ("sft --fp16 --packing --max_length=99 --use_peft", "max_length: 1_536\nlora_r: 4"),
        ("sft --gradient_checkpointing False --max_steps 7", "packing: yes\noptim: adafactor"),
        ("sft --activation_checkpointing no --bf16 f", "gradient_accumulation_steps: 4"),
        ("sft --fsdp", "fsdp_config: {fsdp_reshard_after_forward: false}"),
        ("sft --fsdp 'full_shard auto_wrap offload'", ""),
        ("sft --fsdp 'shard_grad_op auto_wrap'", ""),
    ],
)
def test_trl_reads_the_same_job(command, config, tmp_path):
    from trl.scripts import dpo, sft

    path = tmp_path / "job.yaml"
    path.write_text(f"model_name_or_path: {MODEL}\noutput_dir: {tmp_path}\n{config}")
    script, *words = shlex.split(command)
    parser = {"sft": sft, "dpo": dpo}[script].make_parser()
    _, args, model, _ = parser.parse_args_and_config(["--config", str(path), *words, "--use_cpu"])
    fsdp = args.fsdp_plugin_args or {}
    theirs = {
        "micro_batch": args.per_device_train_batch_size,
        "grad_accum": args.gradient_accumulation_steps,
        "seq_len": args.max_length,
        "epochs": args.num_train_epochs,
        "steps": args.max_steps if args.max_steps > 0 else None,
        "packed": getattr(args, "packing", False),
        "precision": "bf16" if args.bf16 else "fp16" if args.fp16 else "fp32",
        "recompute": "full" if args.activation_checkpointing else "none",
        "optimizer": trainer.OPTIMIZERS[args.optim.value],
        "lora_rank": model.lora_r if model.use_peft else None,
        "zero": 2 + fsdp["reshard_after_forward"] if fsdp else 0,
        "param_offload": fsdp.get("cpu_offload", False) if fsdp else None,
    }
    files = {"job.sh": f"trl {command} --config job.yaml", "job.yaml": path.read_text()}
    assert read(files, theirs) == theirs


def test_the_accelerate_configs_that_trl_ships():
    shipped = list(resources.files("trl").joinpath("accelerate_configs").iterdir())
    assert shipped
    names = ("gpus", "zero", "backend", "precision")
    for file in shipped:
        by_name = f"trl sft --model_name_or_path {MODEL} --accelerate_config {file.stem}"
        by_file = {"job.sh": f"{by_name}.yaml", file.name: file.read_text()}
        assert read({"job.sh": by_name}, names) == read(by_file, names)


def test_accelerates_defaults(frameworks):  # noqa: F811
    from accelerate.utils import DeepSpeedPlugin
    from accelerate.utils.constants import FSDP_SHARDING_STRATEGY

    assert [name.upper() for name in accelerate.STRATEGIES] == FSDP_SHARDING_STRATEGY
    assert DeepSpeedPlugin().zero_stage == accelerate.DEFAULTS["zero_stage"]


@pytest.mark.parametrize(
    "zero",
    [
        {},
        {"stage": 2, "offload_optimizer": {"pin_memory": True}},
        {"stage": 2, "cpu_offload": True},
        {"stage": 3, "offload_optimizer": {"device": "nvme"}, "offload_param": {"device": "cpu"}},
    ],
)
def test_deepspeed_reads_the_same_sharding(zero, frameworks):  # noqa: F811
    from deepspeed.runtime.zero.config import DeepSpeedZeroConfig

    config = DeepSpeedZeroConfig(**zero)
    theirs = {"zero": config.stage} | {
        f"{name}_offload": bool(part) and part.device != "none"
        for name, part in (("optimizer", config.offload_optimizer), ("param", config.offload_param))
    }
    files = {"ds.json": json.dumps({"train_batch_size": 8, "zero_optimization": zero})}
    assert read(files, theirs, model=MODEL, seq_len=64) == theirs
    for key, default in deepspeed.DEFAULTS.items():
        assert DeepSpeedZeroConfig.model_fields[key.partition(".")[2]].default == default


def test_omegaconf_follows_the_same_references():
    from omegaconf import OmegaConf

    text = (CASES / "torchtune-lora/8b_lora.yaml").read_text()
    text = text.replace("batch_size: 2", "batch_size: ${oc.env:UNSET_SIZE,4}")
    config = OmegaConf.create(text)
    theirs = {
        "lora_rank": config.model.lora_rank,
        "seq_len": config.tokenizer.max_seq_len,
        "micro_batch": int(config.batch_size),
    }
    assert read({"job.yaml": text}, theirs) == theirs


@pytest.fixture
def with_axolotl(frameworks, monkeypatch):  # noqa: F811
    """Accelerate has this only if DeepSpeed could be imported before it was."""
    monkeypatch.setattr("accelerate.utils.DeepSpeedSchedulerWrapper", object, raising=False)


LEAST_AXOLOTL = f"""\
base_model: {MODEL}
learning_rate: 1e-5
datasets: [{{path: a, type: alpaca}}]
"""


@pytest.mark.parametrize(
    "text",
    [
        LEAST_AXOLOTL + 'micro_batch_size: "5"\ngradient_accumulation_steps: 1',
        (CASES / "axolotl-qlora/qlora.yml").read_text(),
        (CASES / "axolotl-fsdp-long/continue.yml").read_text(),
    ],
    ids=["defaults", "qlora", "old names"],
)
def test_axolotl_reads_the_same_job(text, with_axolotl):
    from axolotl.utils.config import validate_config
    from axolotl.utils.dict import DictDefault

    gpus = {"n_gpu": 8, "compute_capability": "sm_90", "bf16": True, "fp8": True, "tf32": True}
    with mock.patch.dict(sys.modules, ring_flash_attn=mock.MagicMock()):
        config = validate_config(
            DictDefault(yaml.safe_load(text)), gpus, {"torch_version": "2.13.0"}
        )
    fsdp = config.fsdp_config or DictDefault()
    theirs = {
        "seq_len": config.sequence_len,
        "micro_batch": config.micro_batch_size,
        "grad_accum": config.gradient_accumulation_steps,
        "epochs": config.num_epochs,
        "packed": bool(config.sample_packing),
        "method": config.adapter or "full",
        "optimizer": trainer.OPTIMIZERS[getattr(config.optimizer, "value", config.optimizer)],
        "recompute": "full"
        if config.gradient_checkpointing or fsdp.activation_checkpointing
        else "none",
        "cp": config.context_parallel_size or 1,
        "zero": 2 + fsdp.reshard_after_forward if fsdp else 0,
    }
    assert read({"job.yml": text}, theirs, gpus=8) == theirs


def test_axolotl_has_the_keys_that_are_read_and_advised(with_axolotl):
    from axolotl.integrations.liger.args import LigerArgs
    from axolotl.utils.schemas.config import AxolotlInputConfig

    known = {*AxolotlInputConfig.model_fields, *LigerArgs.model_fields}
    known |= {"cut_cross_entropy", "expert_parallel_size"}  # their plugins import the trainer
    advised = (key for keys in axolotl.AXOLOTL.edits.values() for key in keys)
    assert {key.partition(".")[0] for key in (*axolotl.DEFAULTS, *advised)} <= known


LEAST_MEGATRON = (
    "--num-layers 8 --hidden-size 1024 --num-attention-heads 8 --seq-length 512 "
    "--max-position-embeddings 512 --micro-batch-size 2 --vocab-size 32000 --lr 1e-4 "
    "--tokenizer-type NullTokenizer --no-gradient-accumulation-fusion"
)


def by_megatron(flags, monkeypatch, validate=True):
    import torch
    from megatron.training.arguments import parse_args, validate_args

    os.environ.update(WORLD_SIZE="8", CUDA_DEVICE_MAX_CONNECTIONS="1")
    gpu = SimpleNamespace(major=9, minor=0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda *_: gpu)
    monkeypatch.setattr(sys, "argv", ["pretrain_gpt.py", *shlex.split(f"{LEAST_MEGATRON} {flags}")])
    return validate_args(parse_args()) if validate else parse_args()


def test_megatrons_defaults_and_the_flags_that_are_advised(frameworks, monkeypatch):  # noqa: F811
    theirs = vars(by_megatron("", monkeypatch, validate=False))
    assert {key: theirs[key] for key in megatron.DEFAULTS} == megatron.DEFAULTS
    edits = megatron.MEGATRON.edits.values()
    assert {
        key for keys in edits for key, value in keys.items() if value is not None
    } <= theirs.keys()


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--bf16 --swiglu --num-query-groups 2 --recompute-activations --use-distributed-optimizer",
        "--fp16 --group-query-attention --tensor-model-parallel-size 2 --sequence-parallel",
        "--bf16 --grad-reduce-in-bf16 --pipeline-model-parallel-size 2 --global-batch-size 6_4 "
        "--num-layers-per-virtual-pipeline-stage 2",
        "--bf16 --pipeline-model-parallel-size 2 --global-batch-size 64 "
        "--pipeline-model-parallel-layout 'Et*2|(tt|)*2,ttL'",
        "--bf16 --num-experts 4 --disable-bias-linear --expert-model-parallel-size 2 "
        "--tensor-model-parallel-size 2 --sequence-parallel --moe-layer-freq '([0]*2+[1,0]*3)'",
    ],
)
def test_megatron_derives_the_same_job(flags, frameworks, monkeypatch):  # noqa: F811
    args = by_megatron(flags, monkeypatch)
    theirs = {
        "global_batch": args.global_batch_size,
        "vp": args.virtual_pipeline_model_parallel_size or 1,
        "etp": args.expert_tensor_parallel_size if args.num_experts else None,
        "zero": int(args.use_distributed_optimizer),
        "recompute": args.recompute_granularity or "none",
        "sequence_parallel": args.sequence_parallel,
        "precision": "bf16" if args.bf16 else "fp16" if args.fp16 else "fp32",
    }
    files = {"job.sh": f"torchrun --nproc_per_node 8 pretrain_gpt.py {LEAST_MEGATRON} {flags}"}
    assert read(files, theirs) == theirs
    job = configured([files], {}).job
    first, blocks = job.architecture.blocks[0], job.architecture.blocks
    assert job.software.grad_bytes == (
        4 if args.accumulate_allreduce_grads_in_fp32 or args.params_dtype.itemsize == 4 else 2
    )
    assert first.feed_forward.width == args.ffn_hidden_size
    assert first.mixer.kv_heads == (args.num_query_groups if args.group_query_attention else 8)
    if args.num_experts:
        assert [int(bool(block.experts)) for block in blocks] == args.moe_layer_freq
