"""Exports pass Megatron's own parser and checks, and describe the planned model."""

import os
import sys
from itertools import pairwise
from types import SimpleNamespace

import pytest
from launch_scripts import torchrun_call

from oracles.launchers.plans import DENSE, HYBRID, MLA, MOE, named, planned, sampled
from sixnd.architecture.flops import token_flops
from sixnd.architecture.presets import preset_names
from sixnd.errors import InputError
from sixnd.launchers.exporting import export

YOURS = ("--mock-data", "--tokenizer-type", "NullTokenizer", "--lr", "3e-4")
TRANSFORMER_ENGINE_KERNELS = (
    "models.common.embeddings.rope_utils.fused_apply_rotary_pos_emb",
    "transformer.moe.moe_utils.fused_permute",
    "transformer.moe.moe_utils.fused_permute_with_probs",
    "transformer.moe.moe_utils.fused_sort_chunks_by_index",
    "transformer.moe.moe_utils.fused_sort_chunks_by_index_with_probs",
    "transformer.moe.moe_utils.fused_unpermute",
)
pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("frameworks")]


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
        DENSE | {"optimizer": "muon"},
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
