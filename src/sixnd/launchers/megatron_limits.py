"""What Megatron cannot express, and what its launch script leaves to the reader."""

from collections.abc import Iterator

from sixnd.architecture.blocks import Attention, Recurrence
from sixnd.frameworks.megatron import deepep_groups
from sixnd.frameworks.rules import layers_of
from sixnd.launchers.launch import LaunchSpec
from sixnd.launchers.megatron_model import is_hybrid
from sixnd.launchers.settings import ANY, Table, Values, only
from sixnd.messages import Message, flag, joined
from sixnd.step.inputs.software import software_arrays

_SETTINGS = {
    "method": only("full", advice="Export it for TRL or Axolotl."),
    "objective": only("pretrain", "sft", advice="Export it for TRL or Axolotl."),
    "optimizer": only("adamw", "muon", advice="It has adamw and muon."),
    "precision": only("bf16", "fp16", "fp8", "mxfp8", "nvfp4"),
    "fp8_recipe": only("tensorwise", "blockwise", advice="It has tensorwise and blockwise."),
    "pipeline_schedule": only("1f1b", advice="It runs 1f1b."),
    "attention": only("flash", "unfused"),
    "compile": only(False),
    "fused_layers": only(True, advice="Transformer Engine's layers are always fused."),
    "tp_overlap": ANY,
    "ep_overlap": ANY,
    "cuda_graphs": ANY,
    "routing": only("real", "balanced"),
    "dispatcher": only("alltoall", "deepep"),
    "grad_bytes": only(4, 2),
    "loss_kernel": only("fused", "plain"),
    "activation_offload": ANY,
    "optimizer_offload": ANY,
    "checkpoint_mode": only("async", "blocking", advice="It has async and blocking."),
}
_FASTEST_ADA_TB_S = 1.5  # the catalogue names no architectures, but Hopper has HBM and Ada has not
_NEWER_DEEPEP_GROUPS = (24, 48, 96)

_LEFT_TO_YOU = (
    "Add your data, tokenizer and learning rate as arguments: --data-path, --split, "
    "--tokenizer-type, --lr. A plan also says nothing of RoPE scaling, or of how a router "
    "scores and balances."
)


def settings(launch: LaunchSpec) -> Table:
    return _SETTINGS | dict(_limits(launch))


def _limits(launch: LaunchSpec) -> Iterator[tuple[str, Values]]:
    """What this GPU, model or layout rules out besides."""
    job, layout, model = launch.job, launch.layout, launch.job.architecture
    machine, gpu = job.machine, job.machine.gpu
    if gpu.vendor == "NVIDIA" and not gpu.fp4_tflops and gpu.memory_tb_s < _FASTEST_ADA_TB_S:
        yield "fp8_recipe", only("tensorwise", advice="Before Hopper it has only tensorwise.")
    if not machine.is_rack_scale and layout.ep * layout.etp not in deepep_groups(machine):
        sizes = ", ".join(map(str, deepep_groups(machine))) or "none"
        advice = f"On these servers, DeepEP takes these values of EP x ETP: {sizes}."
        yield "dispatcher", only("alltoall", advice=advice)
    if job.optimizer.name == "muon":
        yield "zero", only(1, 0, advice="Its FSDP does not take Muon.")
        yield "optimizer_offload", only(False, advice="It offloads only AdamW.")
    if job.software.activation_offload:
        yield "pp", only(1, advice="It does not go with activation offload.")
        yield "recompute", only("none", advice="It does not go with activation offload.")
    recomputes_layers = layout.recompute in ("half", "full")
    recomputes_scores = layout.recompute == "selective" and job.software.attention == "unfused"
    has_dropout = model.style.attention_dropout + model.style.hidden_dropout
    obstacles = {
        ("cuda_graphs", "activation offload"): job.software.activation_offload,
        ("cuda_graphs", "the recomputation of attention's dropout"): recomputes_scores
        and model.style.attention_dropout,
        ("cuda_graphs", "the recomputation of layers that have experts"): recomputes_layers
        and model.is_moe,
        ("ep_overlap", "the recomputation of whole expert layers"): launch.recomputes_experts,
        ("ep_overlap", "the recomputation of dropout, or of several prediction modules"): (
            recomputes_layers and (has_dropout or model.mtp_blocks[1:])
        ),
    }
    for name, obstacle in filter(obstacles.get, obstacles):
        yield name, only(False, advice=f"That does not go with {obstacle}.")


def check_recipe(launch: LaunchSpec) -> None:
    """As a default, TP overlap is simply not counted without sequence parallelism."""
    layout = launch.layout
    if launch.plan.scenario.tp_overlap and layout.tp > 1 and not layout.sequence_parallel:
        launch.refuse(flag("tp_overlap"), "It needs sequence parallelism.", "tp_overlap")


def context_exchange(launch: LaunchSpec) -> str | None:
    """In place of the ring, with which Transformer Engine takes neither windows nor sinks."""
    layout = launch.layout
    layers: list[Attention] = layers_of(launch.job.architecture, Attention)
    if layout.cp == 1 or not any(layer.window or layer.sinks for layer in layers):
        return None
    divides_heads = all(layer.kv_heads % (layout.tp * layout.cp) == 0 for layer in layers)
    return "a2a" if divides_heads else "all_gather"


def notes(launch: LaunchSpec) -> tuple[str, ...]:
    is_amd = launch.job.machine.gpu.vendor == "AMD"
    checkout = "AMD's fork, ROCm/Megatron-LM" if is_amd else "Megatron-LM"
    needs = Message(
        "Start it in a checkout of {} ({}). It also needs ", checkout, launch.target
    ) + joined(_packages(launch), "; ")
    return (_LEFT_TO_YOU, needs + ".", *_phases(launch), *_shortfalls(launch))


def _packages(launch: LaunchSpec) -> Iterator[str]:
    job, layout = launch.job, launch.layout
    is_amd = job.machine.gpu.vendor == "AMD"
    engine = "ROCm/TransformerEngine" if is_amd else "Transformer Engine"
    is_blockwise = job.software.precision == "fp8" and job.software.fp8_recipe == "blockwise"
    yield engine + " on CUDA 12.9 or later" * (is_blockwise and not is_amd)
    if is_hybrid(launch):
        yield "mamba-ssm and causal-conv1d"
    elif layers_of(job.architecture, Recurrence):
        yield "flash-linear-attention 0.5.1"
    if job.software.dispatcher == "deepep" and layout.ep > 1:
        versions = {
            " newer than 1.2.1": layout.ep * layout.etp in _NEWER_DEEPEP_GROUPS,
            "'s hybrid-ep branch": job.machine.is_rack_scale,
            "'s port to ROCm": is_amd,
        }
        version = ["", *filter(versions.get, versions)][-1]
        yield Message("DeepEP{} (or plan with {--dispatcher alltoall})", version)
    if job.optimizer.name == "muon":
        yield "emerging-optimizers"
    if launch.saves_in_background:
        yield Message(
            "nvidia-resiliency-ext 0.7.1 or later, whose x86 wheel needs glibc 2.39 (or plan "
            "with {--checkpoint-mode blocking})"
        )


def _phases(launch: LaunchSpec) -> Iterator[str]:
    yield from launch.folders.notes()
    if launch.starts_from_a_base_model:
        yield "Add --pretrained-checkpoint with the base model, or it starts from random weights."
    if launch.folders.earlier:
        stages = "2 or 3" if launch.layout.zero >= 2 else "0 or 1"
        yield f"That phase must have ZeRO {stages} too: the other stages save in another format."


def _shortfalls(launch: LaunchSpec) -> Iterator[str]:
    """Where the script can run slower than the plan."""
    job, layout = launch.job, launch.layout
    if job.architecture.is_moe and software_arrays(job).sync_free_experts:
        yield (
            "The plan's speed is that of one CUDA graph for the whole step, as in NVIDIA's "
            "benchmarks. That takes a limit on each rank's tokens, beyond which they are dropped "
            "(--moe-expert-rank-capacity-factor), so this script leaves the experts out of its "
            "graphs. Planning with --ep-overlap and without --cuda-graphs gives a safe speed."
        )
    if exchange := context_exchange(launch):
        yield (
            f"With windows or sinks, CP runs as {exchange}. The plan counts a ring, whose "
            "traffic attention hides, so the run can be slower."
        )
    is_before_blackwell = job.machine.gpu.vendor == "NVIDIA" and not job.machine.gpu.fp4_tflops
    needs_queues = launch.overlaps_experts or layout.zero >= 2
    if is_before_blackwell and needs_queues and layout.tp * layout.cp > 1:
        other = "EP overlap" if launch.overlaps_experts else "FSDP"
        yield (
            f"Before Blackwell, TP and CP are fastest with CUDA_DEVICE_MAX_CONNECTIONS=1, and "
            f"{other} needs more. The plan does not count that loss; --tp 1 --cp 1 avoids it."
        )
