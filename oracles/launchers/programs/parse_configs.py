"""Pass configs through their tool's own parser, and save what it made of each, or its error.

parse_configs.py trl|axolotl FOLDER...
"""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import yaml


def by_trl():
    from trl.scripts import dpo, sft

    script = dpo if "trl dpo" in Path("trl.yaml").read_text() else sft
    parser = script.make_parser()
    _, training, model, _ = parser.parse_args_and_config(["--config", "trl.yaml", "--use_cpu"])
    zero = 0
    if training.deepspeed:
        zero = training.deepspeed_plugin.zero_stage
    elif training.fsdp:
        zero = 2 + training.fsdp_plugin_args["reshard_after_forward"]
    return {
        "micro_batch": training.per_device_train_batch_size,
        "grad_accum": training.gradient_accumulation_steps,
        "seq_len": training.max_length,
        "recomputes": training.activation_checkpointing,
        "zero": zero,
        "rank": model.lora_r if model.use_peft else None,
        "nf4": model.load_in_4bit,
        "groups": next(map(groups_by_accelerate, Path().glob("accelerate*.yaml")), None),
    }


def groups_by_accelerate(file):
    from accelerate import ParallelismConfig
    from accelerate.commands import launch

    words = ["--config_file", str(file), "--main_process_ip=127.0.0.1", "--machine_rank=0", "x.py"]
    args, *_ = launch._validate_launch_command(launch.launch_command_parser().parse_args(words))
    with mock.patch.dict(os.environ, launch.prepare_multi_gpu_env(args)):
        mesh = ParallelismConfig()
    assert args.use_fsdp and mesh.total_size == args.num_processes
    return [mesh.dp_replicate_size, mesh.dp_shard_size]


def by_axolotl():
    from axolotl.utils.config import prepare_plugins, validate_config
    from axolotl.utils.dict import DictDefault

    written = yaml.safe_load(Path("axolotl.yml").read_text())
    prepare_plugins(DictDefault(written))
    gpus = {"n_gpu": int(Path("gpus").read_text()), "compute_capability": "sm_90"}
    gpus |= {"bf16": True, "fp8": True, "tf32": True}
    with mock.patch("axolotl.utils.schemas.config.is_fp8_available"):  # it looks for torchao
        config = validate_config(DictDefault(written), gpus, {"torch_version": "2.13.0"})
    for known, keys in ((config, written), (config.fsdp_config, written.get("fsdp_config", {}))):
        assert not (unknown := [key for key in keys if key not in known]), unknown
    zero = 0
    if config.deepspeed:
        zero = json.loads(Path(config.deepspeed).read_text())["zero_optimization"]["stage"]
    elif config.fsdp_config:
        zero = 2 + config.fsdp_config.reshard_after_forward
    return {
        "micro_batch": config.micro_batch_size,
        "grad_accum": config.gradient_accumulation_steps,
        "seq_len": config.sequence_len,
        "recomputes": config.gradient_checkpointing,
        "zero": zero,
        "rank": config.lora_r if config.adapter else None,
        "nf4": config.load_in_4bit,
        "groups": config.dp_replicate_size and [config.dp_replicate_size, config.dp_shard_size],
    }


parse = {"trl": by_trl, "axolotl": by_axolotl}[sys.argv[1]]
for folder in sys.argv[2:]:
    os.chdir(folder)
    with mock.patch.dict(os.environ):  # the Trainer keeps its settings there
        try:
            parsed = parse()
        except Exception as error:
            parsed = {"error": repr(error)}
    Path("parsed.json").write_text(json.dumps(parsed))
