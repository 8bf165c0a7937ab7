"""Exports pass the frameworks' own parsers and checks, and describe the planned model."""

import hashlib
import importlib
import json
import os
import random
import shutil
import subprocess
import sys
import typing
from fnmatch import fnmatch
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from launch_scripts import torchrun_call

from sixnd.architecture.flops import token_flops
from sixnd.architecture.presets import preset_names
from sixnd.errors import InputError
from sixnd.launchers.exporting import export
from sixnd.launchers.torchtitan_limits import FLAVORS
from sixnd.planner.commands.layouts import layouts
from sixnd.planner.commands.plan import plan
from sixnd.scenario.layout import LayoutConstraints

FRAMEWORKS = Path(__file__).with_name("frameworks.txt")
DENSE = {"model": "llama-3.1-70b", "gpus": 256}
MOE = {"model": "qwen3-235b-a22b", "gpus": 512}
MLA = {"model": "deepseek-v3", "gpus": 2048}
SMALL_MLA = {"model": "deepseek-v2-lite", "gpus": 64}
HYBRID = {"model": "nemotron-3-nano-30b-a3b", "gpus": 64}
YOURS = ("--mock-data", "--tokenizer-type", "NullTokenizer", "--lr", "3e-4")
TRANSFORMER_ENGINE_KERNELS = (
    "models.common.embeddings.rope_utils.fused_apply_rotary_pos_emb",
    "transformer.moe.moe_utils.fused_permute",
    "transformer.moe.moe_utils.fused_permute_with_probs",
    "transformer.moe.moe_utils.fused_sort_chunks_by_index",
    "transformer.moe.moe_utils.fused_sort_chunks_by_index_with_probs",
    "transformer.moe.moe_utils.fused_unpermute",
)
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module", autouse=True)
def frameworks():
    """Put the three frameworks in a folder of the environment, and make them import on a CPU."""
    digest = hashlib.sha256(FRAMEWORKS.read_bytes()).hexdigest()[:8]
    folder = Path(sys.prefix, f"frameworks-{digest}")
    os.environ["DS_ACCELERATOR"] = "cpu"
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        pip = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--upgrade",
            "--no-compile",
        ]
        newer_python = ["--python-version=3.12", "--ignore-requires-python"]
        subprocess.run([*pip, *newer_python, f"--target={draft}", "-r", FRAMEWORKS], check=True)
        draft.rename(folder)
    from torch.distributed import pipelining

    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setattr(typing, "override", lambda method: method, raising=False)
        for name in ("analyze_pipeline_activation_liveness", "PipelineStageInfo"):
            patch.setattr(pipelining, name, object, raising=False)
        # Only the data loaders use these, and no data is loaded.
        for name in (
            "datasets",
            "datasets.distributed",
            "renderers",
            "renderers.base",
            "renderers.configs",
        ):
            patch.setitem(sys.modules, name, MagicMock())
        yield


def planned(framework, inputs):
    return plan(**{"tokens": "1T", "gpu": "h100", "framework": framework} | inputs)


def sampled(framework, job, count=12):
    """Plans for a seeded sample of all the layouts that the search found to fit."""
    found = layouts(
        **{"gpu": "h200", "framework": framework, "tokens": "1T"} | job, top=10_000
    ).layouts
    for layout in random.Random(0).sample(found, count):
        pins = {
            name: getattr(layout, name)
            for name in [*LayoutConstraints.model_fields, "global_batch"]
        }
        yield planned(framework, job | pins | {"gpu": "h200"})


def named(inputs):
    return " ".join(
        f"{value}" if key == "model" else f"{key}={value}" for key, value in inputs.items()
    )


def check_megatron_runs_as_planned(result, args, environment):
    """Each thing that the step model counts on is on, by a flag or by Megatron's default."""
    layout, recipe, is_moe = (
        result.chosen_layout,
        result.job.software,
        result.job.architecture.is_moe,
    )
    overlaps = recipe.ep_overlap and layout.ep > 1
    assumed = {
        "overlap_moe_expert_parallel_comm": overlaps,
        "init_model_with_meta_device": layout.zero == 3,
        "moe_permute_fusion": is_moe,
        "moe_router_fusion": is_moe,
        "cross_entropy_loss_fusion": recipe.loss_kernel == "fused",
        "create_attention_mask_in_dataloader": recipe.attention == "unfused",
        "accumulate_allreduce_grads_in_fp32": recipe.grad_bytes == 4,
        "use_distributed_optimizer": layout.zero > 0,
        "async_save": result.reliability.checkpoint_mode == "async",
        "moe_grouped_gemm": True,
        "overlap_grad_reduce": True,
    }
    assert {name: getattr(args, name) for name in assumed} == assumed
    assert (args.cuda_graph_impl != "none") == recipe.cuda_graphs
    if overlaps:  # Megatron checks these only once it builds the model, or never
        assert not args.hybrid_layer_pattern
        assert not args.use_megatron_fsdp or args.cuda_graph_impl in ("none", "full_iteration")
        assert int(environment["CUDA_DEVICE_MAX_CONNECTIONS"]) > 1


def check_with_megatron(result, folder, monkeypatch, target="megatron", edit=lambda text: text):
    import torch
    from megatron.core import parallel_state
    from megatron.training.argument_utils import (
        core_transformer_config_from_args,
        pretrain_cfg_container_from_args,
    )
    from megatron.training.arguments import parse_args, validate_args
    from torch.distributed.run import parse_args as parse_torchrun
    from torch.testing._internal.distributed.fake_pg import FakeStore

    exported = export(target, result)
    words, environment = torchrun_call(edit(exported.text), folder, *YOURS)
    launcher = parse_torchrun(words)
    world = int(launcher.nnodes) * int(launcher.nproc_per_node)
    gpu = SimpleNamespace(major=10 if result.job.machine.gpu.fp4_tflops else 9, minor=0)
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", environment | {"WORLD_SIZE": str(world)})
        patch.setattr(torch.cuda, "get_device_properties", lambda *_: gpu)
        if result.job.software.precision not in (
            "bf16",
            "fp16",
        ):  # these ask for Transformer Engine
            for module in ("training.arguments", "core.transformer.transformer_config"):
                patch.setattr(f"megatron.{module}.is_te_min_version", lambda *_, **__: True)
        for kernel in TRANSFORMER_ENGINE_KERNELS:
            patch.setattr(f"megatron.core.{kernel}", object())
        # Installed only if the export says that it is needed.
        has_nvrx = any("nvidia-resiliency-ext" in note for note in exported.notes)
        patch.setattr(
            "megatron.training.utils.has_nvrx_checkpointing_async_support", lambda: has_nvrx
        )
        patch.setattr(sys, "argv", ["pretrain", *launcher.training_script_args])
        args = validate_args(parse_args())
        config = core_transformer_config_from_args(args)
        container = pretrain_cfg_container_from_args(args)
        container.validate()
        container.finalize()

    check_megatron_runs_as_planned(result, args, environment)
    layout, model = result.chosen_layout, result.job.architecture
    assert (world, args.data_parallel_size) == (layout.gpus, layout.dp)
    assert (args.virtual_pipeline_model_parallel_size or 1) == layout.vp
    assert (args.num_layers, args.train_iters) == (len(model.blocks), result.work.steps)
    if stages := config.pipeline_model_parallel_layout:
        ranks = [
            sum(kind.name == "decoder" for chunk in rank for kind in chunk)
            for rank in stages.layout
        ]
        assert tuple(ranks) == result.step.layers_per_stage
    torch.distributed.init_process_group("fake", rank=0, world_size=world, store=FakeStore())
    try:
        parallel_state.initialize_model_parallel(
            args.tensor_model_parallel_size,
            args.pipeline_model_parallel_size,
            args.virtual_pipeline_model_parallel_size,
            context_parallel_size=args.context_parallel_size,
            expert_model_parallel_size=args.expert_model_parallel_size,
            expert_tensor_parallel_size=args.expert_tensor_parallel_size,
            num_distributed_optimizer_instances=args.num_distributed_optimizer_instances,
            create_gloo_process_groups=False,
        )
    finally:
        parallel_state.destroy_model_parallel()
        torch.distributed.destroy_process_group()
    return args, config


@pytest.mark.parametrize(
    "inputs",
    [
        DENSE,
        MOE,
        MLA,
        MLA | {"precision": "fp8", "fp8_recipe": "blockwise", "pp": 16, "vp": 2},
        MLA | {"gpu": "gb200", "precision": "mxfp8", "routing": "balanced", "cuda_graphs": True},
        DENSE | {"gpu": "b200", "precision": "nvfp4", "cuda_graphs": True},
        DENSE
        | {"precision": "fp16", "grad_bytes": 4, "attention": "unfused", "recompute": "selective"},
        DENSE | {"zero": 3, "shard_size": 64, "tp": 2, "grad_bytes": 2},
        DENSE | {"recompute": "half", "pp": 2, "seq_len": 32768, "cp": 4},
        DENSE | {"optimizer_offload": True, "gpus": 16},
        DENSE | {"activation_offload": True, "pp": 1, "recompute": "none"},
        DENSE | {"cuda_graphs": True, "recompute": "full"},
        DENSE | {"zero": 2, "precision": "fp8", "checkpoint_mode": "blocking"},
        DENSE | {"zero": 3, "gpu": "b200", "precision": "mxfp8"},
        DENSE | {"optimizer_offload": True, "gpus": 16, "precision": "fp8"},
        MOE | {"cuda_graphs": True},
        MOE | {"cuda_graphs": True, "ep_overlap": False},
        MOE | {"ep_overlap": True, "dispatcher": "alltoall", "recompute": "full", "ep": 8},
        MLA | {"ep_overlap": True, "precision": "fp8", "fp8_recipe": "blockwise"},
        HYBRID | {"cuda_graphs": True, "ep_overlap": False},
        {"model": "llama-3.1-405b", "gpus": 1024, "pp": 16, "vp": 8},
        {"params": "500B", "active_params": "30B", "gpus": 1024},
    ],
    ids=named,
)
def test_megatron_accepts(inputs, tmp_path, monkeypatch):
    check_with_megatron(planned("megatron", inputs), tmp_path, monkeypatch)


@pytest.mark.parametrize(
    "job",
    [DENSE | {"gpus": 384}, MOE, MLA, MOE | {"ep_overlap": True}, MLA | {"cuda_graphs": True}],
    ids=named,
)
def test_megatron_accepts_searched_layouts(job, tmp_path, monkeypatch):
    for result in sampled("megatron", job):
        check_with_megatron(result, tmp_path, monkeypatch)


@pytest.mark.parametrize("model", preset_names())
def test_megatron_accepts_each_preset_that_is_not_refused(model, tmp_path, monkeypatch):
    result = planned("megatron", {"model": model, "gpus": 1024, "gpu": "b200", "pp": 4})
    if model.startswith(("llama-4", "gemma", "bloom", "mpt", "olmo", "opt")):
        with pytest.raises(InputError, match="cannot express"):
            export("megatron", result)
        return
    from megatron.training import argument_utils
    from megatron.training.training import num_floating_point_operations

    args, config = check_with_megatron(result, tmp_path, monkeypatch)
    architecture, seq_len = result.job.architecture, result.job.seq_len
    args.padded_vocab_size, config.mtp_num_layers = architecture.vocab, None
    kind = "hybrid" if args.hybrid_layer_pattern else "gpt"
    described = getattr(argument_utils, f"{kind}_config_from_args")(args, config)
    flops = token_flops(architecture, seq_len)
    theirs = num_floating_point_operations(described, 1, sequence_length=seq_len) / seq_len
    # Megatron leaves out the router, ignores windows and counts scans in its own way.
    is_plain = not flops.recurrence and not model.startswith("gpt-oss")
    ours = flops.weights + flops.causal_attention + flops.recurrence
    assert theirs == pytest.approx(ours, rel=0.005 if is_plain else 0.08)


@pytest.mark.parametrize(
    "inputs", [{}, {"cuda_graphs": True, "ep_overlap": False}, {"precision": "fp8"}], ids=named
)
def test_megatron_recomputes_whole_experts(inputs, tmp_path, monkeypatch):
    pins = {"tp": 4, "pp": 8, "ep": 8, "cp": 1, "micro_batch": 1, "recompute": "selective"}
    run = {"gpus": 256, "global_batch": 256, "seq_len": 16384} | inputs
    _, config = check_with_megatron(planned("megatron", MOE | pins | run), tmp_path, monkeypatch)
    assert config.recompute_modules == ["layernorm", "moe"]


def test_megatron_accepts_the_command_in_a_batch_script(tmp_path, monkeypatch):
    check_with_megatron(planned("megatron", MOE), tmp_path, monkeypatch, target="slurm")


@pytest.mark.parametrize("kept", [1, 2, 20, 100_000])
def test_megatron_keeps_the_planned_checkpoints(kept, tmp_path, monkeypatch):
    from megatron.training.checkpointing import _should_delete_previous_checkpoint as deletes

    result = planned("megatron", DENSE | {"checkpoints_kept": kept})
    args, _ = check_with_megatron(result, tmp_path, monkeypatch)
    saves = [*range(args.save_interval, args.train_iters, args.save_interval), args.train_iters]
    left = len(saves) - sum(deletes(*pair, args.save_retain_interval) for pair in pairwise(saves))
    assert 0.8 * min(kept, len(saves)) <= left <= kept


@pytest.mark.parametrize(
    ("good", "bad", "complaint"),
    [
        ("--num-attention-heads 64", "--num-attention-heads 62", "num_attention_heads"),
        ("--use-persistent-ckpt-worker", "", "--async-save requires"),
    ],
)
def test_megatron_rejects_a_damaged_export(good, bad, complaint, tmp_path, monkeypatch):
    def damaged(text):
        return text.replace(good, bad)

    with pytest.raises((AssertionError, ValueError), match=complaint):
        check_with_megatron(planned("megatron", DENSE), tmp_path, monkeypatch, edit=damaged)


def check_with_torchtitan(result, folder, monkeypatch):
    from torchtitan.config.loader import ConfigLoader
    from torchtitan.distributed import cuda_graph
    from torchtitan.distributed.parallelism_context import DistributedTopology, ParallelismContext

    (folder / "sixnd_recipe.py").write_text(export("torchtitan", result).text)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(cuda_graph, "cuda_graphs_supported", lambda: True)
    sys.modules.pop("sixnd_recipe", None)
    config = ConfigLoader().load(["--module", "sixnd_recipe", "--config", "recipe"])
    layout, degrees, training = result.chosen_layout, config.parallelism, config.training
    mesh = ParallelismContext.from_config(degrees, DistributedTopology(layout.gpus), dump_folder="")
    assert (mesh.dp_replicate * mesh.dp_shard, mesh.tp, mesh.cp) == (
        layout.dp,
        layout.tp,
        layout.cp,
    )
    assert (mesh.pp, mesh.ep) == (layout.pp, layout.ep)
    assert config.checkpointer.keep_latest_k == result.scenario.checkpoints_kept
    # The trainer checks these only once it has a GPU.
    in_one_pass = training.num_tokens_per_microbatch_per_dp_rank * degrees.num_pp_microbatches
    assert training.num_tokens_per_train_step % (in_one_pass * layout.dp) == 0
    assert training.num_tokens_per_train_step == layout.global_batch * result.job.seq_len
    if stages := degrees.pipeline_parallel_module_fqns_per_model_part:
        layers = [f"layers.{index}" for index in range(len(config.model.layers))]
        assert [name for stage in stages for name in stage] == [
            "tok_embeddings",
            *layers,
            "norm",
            "lm_head",
        ]
        assert len(stages) == layout.pp * layout.vp and all(stages)
    return config


@pytest.mark.parametrize(
    "inputs",
    [
        DENSE,
        MOE,
        MLA,
        SMALL_MLA | {"cp": 2, "pp": 2, "seq_len": 8192},
        MOE | {"gpu": "gb200", "ep": 32},
        DENSE | {"pp": 4, "vp": 2, "pipeline_schedule": "zero-bubble", "cuda_graphs": True},
        DENSE | {"tp": 8, "tp_overlap": True, "compile": False, "loss_kernel": "plain"},
        DENSE | {"optimizer_offload": True, "gpus": 16},
        {"model": "gpt-oss-120b", "gpus": 128, "cp": 2},
        {"model": "llama-3.2-1b", "gpus": 8, "zero": 0},
    ],
    ids=named,
)
def test_torchtitan_accepts(inputs, tmp_path, monkeypatch):
    check_with_torchtitan(planned("torchtitan", inputs), tmp_path, monkeypatch)


@pytest.mark.parametrize("job", [DENSE | {"gpus": 384}, MOE, SMALL_MLA], ids=named)
def test_torchtitan_accepts_searched_layouts(job, tmp_path, monkeypatch):
    for result in sampled("torchtitan", job):
        check_with_torchtitan(result, tmp_path, monkeypatch)


@pytest.mark.parametrize("precision", ["mxfp8", "nvfp4"])
def test_torchtitan_accepts_the_converters(precision, tmp_path, monkeypatch):
    """Building a converter takes torchao and a Blackwell GPU, so only its config is checked."""
    from torchtitan.config.transform import QuantizationConverter

    converted = []
    monkeypatch.setattr(
        QuantizationConverter.Config,
        "build",
        lambda self: converted.append(self) or SimpleNamespace(convert=lambda model: model),
    )
    check_with_torchtitan(
        planned("torchtitan", MOE | {"gpu": "b200", "precision": precision}), tmp_path, monkeypatch
    )
    assert [type(each).__qualname__[:5].lower() for each in converted] == [precision] * 2


def test_torchtitan_recomputes_the_widest_matmul_of_a_dense_model(tmp_path, monkeypatch):
    import torch

    result = planned("torchtitan", {"model": "llama-3.1-8b", "gpus": 8, "recompute": "selective"})
    config = check_with_torchtitan(result, tmp_path, monkeypatch)
    with torch.device("meta"):
        block = config.model.build().layers["0"]
    (pattern,) = config.activation_remat.recompute_regions
    matched = [name for name, _ in block.named_modules() if fnmatch(f"{name}.linear", pattern)]
    assert matched == ["feed_forward.w13"]


def test_torchtitan_trains_only_adapters(tmp_path, monkeypatch):
    import torch

    result = planned("torchtitan", {"model": "llama-3.1-8b", "gpus": 8, "method": "lora"})
    with torch.device("meta"):
        model = check_with_torchtitan(result, tmp_path, monkeypatch).model.build()
    trained = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    # Fused projections share their first adapter matrix, so they have somewhat fewer.
    assert 0.8 < trained / result.work.trainable_params <= 1


@pytest.mark.parametrize("flavor", FLAVORS, ids=lambda flavor: f"{flavor.package} {flavor.name}")
def test_flavors_are_torchtitans(flavor):
    import torch
    from torchtitan.config.parallelism import ParallelismConfig

    package = importlib.import_module(f"torchtitan.models.{flavor.package}")
    config = package.build_model_config(flavor.name, parallelism=ParallelismConfig())
    with torch.device("meta"):
        params = sum(weight.numel() for weight in config.build().parameters())
    assert flavor[2:] == (len(config.layers), params, config.max_context_length)


def check_with_deepspeed(result, monkeypatch):
    import deepspeed.comm
    import torch
    from deepspeed.module_inject.auto_ep_config import validate_autoep_config
    from deepspeed.runtime.config import DeepSpeedConfig
    from deepspeed.runtime.engine import DeepSpeedEngine

    layout, written = result.chosen_layout, json.loads(export("deepspeed", result).text)
    tp = written.get("tensor_parallel", {}).get("autotp_size", 1)
    pp = written.get("pipeline", {}).get("stages", 1)
    monkeypatch.setattr(deepspeed.comm, "get_rank", lambda: 0)
    monkeypatch.setattr(deepspeed.comm, "get_world_size", lambda: layout.gpus // (tp * pp))
    config = DeepSpeedConfig(written)
    offload = config.zero_config.offload_optimizer
    validate_autoep_config(
        config.expert_parallel_config,
        layout.gpus,
        pp,
        tp,
        written.get("sequence_parallel_size", 1),
        zero_stage=config.zero_optimization_stage,
        offload_optimizer_device=offload and offload.device,
    )
    # The engine's own check of the number formats, on a stand-in that has only the config.
    engine = DeepSpeedEngine.__new__(DeepSpeedEngine)
    vars(engine).update(_config=config, pipeline_parallelism=pp > 1, global_rank=1)
    engine._do_optimizer_sanity_check(torch.optim.AdamW([torch.zeros(1)]))
    assert (config.world_size, config.train_batch_size) == (layout.dp, layout.global_batch)
    assert config.zero_optimization_stage == layout.zero
    assert config.expert_parallel_config.autoep_size == layout.ep
    assert max(config.tensor_parallel_config.autotp_size, 1) == layout.tp


@pytest.mark.parametrize(
    "inputs",
    [
        DENSE,
        MOE,
        MLA,
        MOE | {"dispatcher": "deepep", "ep": 32},
        DENSE | {"grad_bytes": 4},
        {"model": "llama-3.2-1b", "gpus": 8, "zero": 0},
        DENSE | {"precision": "fp16", "zero": 3, "cp": 2, "compile": True},
        DENSE | {"optimizer_offload": True, "gpus": 16},
    ],
    ids=named,
)
def test_deepspeed_accepts(inputs, monkeypatch):
    check_with_deepspeed(planned("deepspeed", inputs), monkeypatch)


@pytest.mark.parametrize("job", [DENSE | {"gpus": 384}, MOE, SMALL_MLA], ids=named)
def test_deepspeed_accepts_searched_layouts(job, monkeypatch):
    for result in sampled("deepspeed", job):
        check_with_deepspeed(result, monkeypatch)


@pytest.mark.parametrize(
    "inputs", [DENSE, MOE, MLA, DENSE | {"gpus": 4, "method": "qlora"}], ids=named
)
@pytest.mark.parametrize("framework", ["megatron", "torchtitan", "deepspeed"])
def test_shellcheck_passes_the_scripts(inputs, framework):
    shellcheck = shutil.which("shellcheck", path=Path(sys.executable).parent) or "shellcheck"
    result = planned(framework, inputs | {"name": "it's $(x) `y`\nshellcheck \\"})
    has_own_script = framework == "megatron" and "method" not in inputs
    for target in ["slurm", "megatron"] if has_own_script else ["slurm"]:
        script = export(target, result).text
        checked = subprocess.run([shellcheck, "-"], input=script, capture_output=True, text=True)
        assert checked.returncode == 0, checked.stdout
