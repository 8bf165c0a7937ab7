"""A plan as a TorchTitan recipe: a Python module with a function that returns the config."""

import re
from collections.abc import Iterator
from itertools import groupby

from sixnd.architecture.blocks import Attention
from sixnd.frameworks.rules import layers_of
from sixnd.launchers.launch import LaunchSpec, Written, header
from sixnd.launchers.python import Call, call
from sixnd.launchers.racks import placement_notes
from sixnd.launchers.shell import Flag, Overridable, Program, checkpoint_folders
from sixnd.launchers.torchtitan_limits import (
    LORA_HALVES,
    Flavor,
    check_recipe,
    flavor_of,
    notes,
    settings,
)

__all__ = ["MODULE", "SOFTWARE", "WITHOUT_NVIDIA", "program", "settings", "write"]

SOFTWARE = "torchtitan 0.4.0"
MODULE = "sixnd_recipe"
WITHOUT_NVIDIA = {"dispatcher": "alltoall"}

_OUTPUTS = "outputs"  # TorchTitan's own default
_HOMES = {
    "components.checkpointer": "CheckpointManager",
    "components.data": "ConcatThenSplitPackingConfig GrainDataLoader",
    "components.data.text_datasets": "DATASETS",
    "components.loss": "ChunkedLossWrapper CrossEntropyLoss",
    "components.optim": "AdamW Optim OptimizersContainer",
    "config": "DebugConfig TrainingConfig",
    "config.parallelism": "ParallelismConfig",
    "config.transform": "AsyncTensorParallelTransform ContextParallelTransform LoRATransform "
    "MXFP8GroupedLinearConverter MXFP8LinearConverter NVFP4GroupedLinearConverter "
    "NVFP4LinearConverter TokenDispatcherTransform apply_transforms",
    "distributed.activation_remat": "ActivationRematConfig FullActivationRematConfig",
    "distributed.context_parallel": "HeadTailCPLoadBalancer",
    "models.common.attention": "FlexInnerAttention SlidingWindowFlexInnerAttention",
    "models.common.attention.cp_attention": "AllGatherKVFlexInnerAttention "
    "AllGatherKVSlidingWindowFlexInnerAttention",
    "models.common.attention.cp_mla": "AllGatherKVMLAFlexAttention",
    "models.common.attention.mla": "MLAAttention",
    "models.common.config_utils": "decoder_vocab_size",
    "models.common.moe.token_dispatcher": "DeepEPTokenDispatcher HybridEPTokenDispatcher",
    "trainer": "Trainer",
}
_DOCUMENT_TOKENS = 512  # sizes the attention metadata; TorchTitan's own estimate for C4
_LINE_WIDTH = 100


def write(launch: LaunchSpec) -> Written:
    flavor = flavor_of(launch)
    check_recipe(launch)
    statements = [
        *_stages(launch),
        f"parallelism = {_parallelism(launch).source()}",
        f"model = {_model(launch, flavor).source()}",
        *_compiled_regions(launch),
        *_remat(launch),
        *_folders(launch),
        f"config = {_trainer(launch).source()}",
    ]
    if launch.layout.cp > 1:  # the config refuses CP until its attention is transformed
        statements.append(f"config.parallelism.context_parallel_degree = {launch.layout.cp}")
        statements.append(
            "config.parallelism.context_parallel_load_balancer = HeadTailCPLoadBalancer.Config()"
        )
    transforms = list(_transforms(launch))
    transformed = Call("apply_transforms(", ["config", Call("[", transforms, "]")])
    statements.append(f"return {transformed.source() if transforms else 'config'}")
    body = "\n".join(f"    {statement}" for statement in statements)
    remarks = (*launch.notes, *notes(launch), *placement_notes(launch.plan))
    usage = (
        f"Save it as {MODULE}.py, and start it on every node with",
        f"  torchrun ... -m torchtitan.train --module {MODULE} --config recipe",
    )
    # The plan's name comes after the second line, where Python no longer looks for an encoding.
    text = f"""\
# Written by sixnd for {SOFTWARE}.
#
{header(launch.plan, [*usage, *remarks])}

import os
from pathlib import Path

{_imports(body, flavor)}


def recipe() -> Trainer.Config:
{body}
"""
    return Written(SOFTWARE, text, remarks)


def program(launch: LaunchSpec) -> Program:
    """The command that runs the recipe."""
    flavor_of(launch)
    check_recipe(launch)
    words: list[Flag] = [
        ("-m", "torchtitan.train"),
        ("--module", Overridable("RECIPE", MODULE)),
        ("--config", "recipe"),
    ]
    usage = (
        f"It runs this plan's recipe, from `sixnd export torchtitan -o {MODULE}.py`. TorchTitan "
        "does not save on a signal, so a requeued job starts from its last save."
    )
    return Program(
        sections={"": words},
        notes=(*launch.notes, usage),
        checkpoints=checkpoint_folders(launch.folders, _OUTPUTS)[0],
        newest_checkpoint='find "$checkpoints/checkpoint" -name .metadata | sort -V | tail -n 1',
    )


def _imports(body: str, flavor: Flavor) -> str:
    used = set(re.findall(r"\w+", re.sub("#.*", "", body))) | {"Trainer"}
    homes = _HOMES | {f"models.{flavor.package}": "build_model_config"}
    lines = []
    for module, names in sorted(homes.items()):
        if wanted := [name for name in names.split() if name in used]:
            line = f"from torchtitan.{module} import {', '.join(wanted)}"
            listed = "".join(f"    {name},\n" for name in wanted)
            wrapped = f"from torchtitan.{module} import (\n{listed})"
            lines.append(line if len(line) <= _LINE_WIDTH else wrapped)
    return "\n".join(lines)


def _parallelism(launch: LaunchSpec) -> Call:
    layout = launch.layout
    shards = layout.shard_size // layout.cp if layout.zero else 1
    # With a pipeline, the default would keep the weights gathered.
    reshard = "never" if layout.zero == 2 else "always" if layout.pp > 1 else "default"
    degrees: dict[str, object] = {
        "data_parallel_replicate_degree": layout.dp // shards,
        "data_parallel_shard_degree": shards,
        "fsdp_reshard_after_forward": f'"{reshard}"',
        "tensor_parallel_degree": layout.tp,
        "enable_sequence_parallel": layout.sequence_parallel or layout.tp == 1,
        "expert_parallel_degree": layout.ep,
        "pipeline_parallel_degree": layout.pp,
    }
    if layout.pp > 1:
        schedule = "Interleaved1F1B" if layout.vp > 1 else "1F1B"
        if launch.job.software.pipeline_schedule == "zero-bubble":
            schedule = "InterleavedZeroBubble"
        degrees |= {
            "pipeline_parallel_schedule": f'"{schedule}"',
            "num_pp_microbatches": layout.micro_batches,
            "pipeline_parallel_module_fqns_per_model_part": "stages",
        }
    return call("ParallelismConfig", **degrees)


def _stages(launch: LaunchSpec) -> Iterator[str]:
    """Statements that deal out the layers as the plan does."""
    if launch.layout.pp == 1:
        return
    runs = ((depth, len(list(run))) for depth, run in groupby(launch.layers_per_chunk))
    yield "depths = " + " + ".join(
        f"[{depth}]" + f" * {count}" * (count > 1) for depth, count in runs
    )
    yield 'layers = (f"layers.{index}" for index in range(sum(depths)))'
    yield "stages = [[next(layers) for _ in range(depth)] for depth in depths]"
    yield 'stages[0].insert(0, "tok_embeddings")'
    yield 'stages[-1] += ["norm", "lm_head"]'


def _model(launch: LaunchSpec, flavor: Flavor) -> Call:
    model, precision = launch.job.architecture, launch.job.software.precision.upper()
    arguments: dict[str, object] = {
        "flavor": f'"{flavor.name}"',
        "seq_len": launch.job.seq_len,
        "parallelism": "parallelism",
    }
    if launch.layout.cp > 1:
        arguments["attn_backend"] = '"flex"'
    if model.mtp_blocks:
        arguments["num_mtp_layers"] = len(model.mtp_blocks)
    if precision != "BF16":
        layers = '["attention", "feed_forward", "shared_experts"]'  # not the router or the head
        converters = [call(f"{precision}LinearConverter.Config", fqns=layers)]
        if model.is_moe:
            converters.append(call(f"{precision}GroupedLinearConverter.Config", pad_multiple=128))
        arguments["converters"] = Call("[", converters, "]")
    return call("build_model_config", **arguments)


def _compiled_regions(launch: LaunchSpec) -> Iterator[str]:
    """Compiling the loss is what fuses it."""
    software = launch.job.software
    if not software.compile:
        regions = '["loss"]' if software.loss_kernel == "fused" else "[]"
        yield f"model.local_compile_regions = {regions}"
    elif software.loss_kernel == "plain":
        yield 'model.local_compile_regions.remove("loss")'


def _remat(launch: LaunchSpec) -> Iterator[str]:
    recompute = launch.layout.recompute
    if recompute != "selective":
        yield f"remat = {'FullActivationRematConfig()' if recompute == 'full' else None}"
        return
    yield "# DefaultActivationRematConfig keeps far more activations than the plan has room for."
    regions = {"save_regions": '["*"]', "recompute_regions": '["*feed_forward.w13.*"]'}
    if launch.job.architecture.is_moe:
        regions = {"save_regions": '["*inner_attention"]'}
    yield "remat = " + call("ActivationRematConfig", **regions).source()


def _folders(launch: LaunchSpec) -> Iterator[str]:
    yield f'outputs = Path(os.environ.get("CHECKPOINT_DIR") or "{_OUTPUTS}").resolve()'
    if launch.folders.earlier and not launch.starts_from_a_base_model:
        default = f'f"{{outputs}}{launch.folders.earlier}"'
        yield f'earlier = Path(os.environ.get("EARLIER_CHECKPOINT") or {default}).resolve()'
        yield 'saves = [path.parent for path in earlier.glob("checkpoint/step-*/.metadata")]'
        yield "weights = max(saves, key=lambda path: int(path.name[5:]), default=earlier)"


def _first_weights(launch: LaunchSpec) -> dict[str, object]:
    """Read only while the run has no checkpoint. TorchTitan's own format would lack adapters."""
    if launch.starts_from_a_base_model:
        return {"initial_load_in_hf": True}
    return {"initial_load_path": "str(weights)"} if launch.folders.earlier else {}


def _trainer(launch: LaunchSpec) -> Call:
    job, layout, software = launch.job, launch.layout, launch.job.software
    tokens = layout.micro_batch * job.seq_len
    loss = call("CrossEntropyLoss.Config", global_vocab_size="decoder_vocab_size(model)")
    if software.loss_kernel == "chunked":
        loss = call("ChunkedLossWrapper.Config", loss_fn=loss)
    optimizers = call(
        "OptimizersContainer.Config", optimizers='[AdamW.Config(pattern=".*", lr=3e-4)]'
    )
    # Offloaded shards are initialised on the CPU, where each needs a seed of its own.
    seeds = {"debug": call("DebugConfig", distinct_seed_mesh_axes='["pp", "dp_shard"]')}
    return call(
        "Trainer.Config",
        model="model",
        parallelism="parallelism",
        training=call(
            "TrainingConfig",
            max_context_length=job.seq_len,
            num_tokens_per_microbatch_per_dp_rank=tokens,
            num_tokens_per_train_step=layout.global_batch * job.seq_len,
            steps=launch.plan.work.steps,
            mixed_precision_reduce='"float32"' if software.grad_bytes == 4 else '"bfloat16"',
            enable_cpu_offload=software.optimizer_offload,
            disable_cuda_graphs=not software.cuda_graphs,
        ),
        activation_remat="remat",
        loss=loss,
        checkpointer=call(
            "CheckpointManager.Config",
            interval=launch.save_interval,
            keep_latest_k=launch.plan.scenario.checkpoints_kept,
            async_mode='"async"' if launch.saves_in_background else '"disabled"',
            **_first_weights(launch),
        ),
        dump_folder=f'f"{{outputs}}{launch.folders.own}"' if launch.folders.own else "str(outputs)",
        **(seeds if software.optimizer_offload else {}),
        hf_assets_path='"./assets/hf/tokenizer"',
        dataloader=call(
            "GrainDataLoader.Config",
            dataset='ConcatThenSplitPackingConfig(dataset=DATASETS["c4"])',
            max_num_documents=max(16, tokens // _DOCUMENT_TOKENS),
        ),
        optim=call("Optim.Config", optimizer=optimizers),
    )


def _transforms(launch: LaunchSpec) -> Iterator[Call]:
    job, layout, software = launch.job, launch.layout, launch.job.software
    if layout.cp > 1:
        kernels = set(map(_attention_kernels, layers_of(job.architecture, Attention)))
        pairs = [f"{plain}: {split}" for plain, split in sorted(kernels)]
        yield call("ContextParallelTransform", inner_attention_map=Call("{", pairs, "}"))
    if layout.tp > 1 and software.tp_overlap:
        yield call(
            "AsyncTensorParallelTransform",
            enable_sequence_parallel=True,
            disable_inplace_wgrad_accum=True,
        )
    if layout.ep > 1 and software.dispatcher == "deepep":
        backend = "HybridEP" if job.machine.is_rack_scale else "DeepEP"
        yield call(
            "TokenDispatcherTransform",
            dispatcher=f"{backend}TokenDispatcher",
            num_max_tokens_per_rank=layout.micro_batch * job.seq_len // (layout.cp * layout.tp),
        )
    if launch.job.method.trains_adapters:
        matrices = {"attention": ("wqkv", "wo"), "feed_forward": ("w13", "w2")}
        names = [
            f'"{name}"' for half in LORA_HALVES[software.lora_targets] for name in matrices[half]
        ]
        yield call("LoRATransform", rank=software.lora_rank, target_modules=Call("[", names, "]"))


def _attention_kernels(layer: Attention) -> tuple[str, str]:
    """The layer's own, and the one that replaces it under CP."""
    if layer.latent:
        return "MLAAttention", "AllGatherKVMLAFlexAttention"
    own = "SlidingWindowFlexInnerAttention" if layer.window else "FlexInnerAttention"
    return own, f"AllGatherKV{own}"
