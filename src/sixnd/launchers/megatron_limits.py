"""What Megatron cannot express, and what its launch script leaves to the reader."""

from collections.abc import Iterator

from sixnd.launchers.launch import LaunchSpec
from sixnd.launchers.megatron_model import is_hybrid
from sixnd.messages import flag
from sixnd.step.inputs.software import software_arrays
from sixnd.units import listed

_LEFT_TO_YOU = (
    "Add your data, tokenizer and learning rate as arguments: --data-path, --split, "
    "--tokenizer-type, --lr. A plan also says nothing of RoPE scaling, or of how a router "
    "scores and balances."
)


def check_recipe(launch: LaunchSpec) -> None:
    software, layout = launch.job.software, launch.layout
    if launch.job.method.trains_adapters:
        launch.refuse(
            flag("method", launch.job.method.name),
            "Export it for TorchTitan or DeepSpeed.",
            "method",
        )
    launch.refuse_saves_to_memory()
    launch.refuse_settings({"compile": True, "loss_kernel": "chunked"})
    if software.precision == "fp8":
        launch.refuse_settings({"fp8_recipe": "rowwise"}, "It has tensorwise and blockwise.")
    launch.refuse_schedules_but_1f1b()
    if launch.plan.scenario.tp_overlap and layout.tp > 1 and not layout.sequence_parallel:
        launch.refuse("--tp-overlap without sequence parallelism", field="tp_overlap")
    if software.activation_offload and (layout.pp > 1 or layout.recompute != "none"):
        launch.refuse(
            "the offload of whole layers' activations with a pipeline or recomputation",
            "Add --pp 1 --recompute none, or leave the offload out.",
            "activation_offload",
        )
    if software.activation_offload:
        launch.refuse_settings({"cuda_graphs": True}, "They do not go with activation offload.")
    recomputes_scores = layout.recompute == "selective" and software.attention == "unfused"
    if recomputes_scores and launch.job.architecture.style.attention_dropout:
        launch.refuse_settings({"cuda_graphs": True}, "They cannot recompute attention's dropout.")
    if launch.job.architecture.is_moe:
        _check_experts(launch)


def _check_experts(launch: LaunchSpec) -> None:
    model, recomputes_layers = launch.job.architecture, launch.layout.recompute in ("half", "full")
    if recomputes_layers:
        advice = "With experts, they need --recompute none or selective."
        launch.refuse_settings({"cuda_graphs": True}, advice)
    if not launch.overlaps_experts:
        return
    obstacles = {
        "in a Mamba hybrid": is_hybrid(launch),
        "with the recomputation of whole expert layers": launch.recomputes_experts,
        "with the recomputation of dropout, or of several prediction modules": recomputes_layers
        and (model.style.attention_dropout + model.style.hidden_dropout or model.mtp_blocks[1:]),
    }
    for obstacle in filter(obstacles.get, obstacles):
        launch.refuse(f"EP overlap {obstacle}", "Add --no-ep-overlap.", "ep_overlap")


def notes(launch: LaunchSpec) -> tuple[str, ...]:
    needs = f"Beside Megatron-LM, it needs {listed(list(_packages(launch)))}."
    return (_LEFT_TO_YOU, needs, *_shortfalls(launch))


def _packages(launch: LaunchSpec) -> Iterator[str]:
    yield "Transformer Engine"
    if launch.job.software.dispatcher == "deepep" and launch.layout.ep > 1:
        branch = "'s hybrid-ep branch" if launch.job.machine.is_rack_scale else ""
        yield f"DeepEP{branch} (or plan with --dispatcher alltoall)"
    if launch.saves_in_background:
        yield "nvidia-resiliency-ext (or plan with --checkpoint-mode blocking)"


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
    is_before_blackwell = job.machine.gpu.vendor == "NVIDIA" and not job.machine.gpu.fp4_tflops
    needs_queues = launch.overlaps_experts or layout.zero >= 2
    if is_before_blackwell and needs_queues and layout.tp * layout.cp > 1:
        other = "EP overlap" if launch.overlaps_experts else "FSDP"
        yield (
            f"Before Blackwell, TP and CP are fastest with CUDA_DEVICE_MAX_CONNECTIONS=1, and "
            f"{other} needs more. The plan does not count that loss; --tp 1 --cp 1 avoids it."
        )
