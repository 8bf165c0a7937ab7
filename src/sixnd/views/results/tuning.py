"""The first screen of a fine-tune: whether it fits, how long it takes, and on which settings."""

from collections.abc import Iterator

from sixnd.job.job import Job, Layout
from sixnd.planner.results.plan import Plan
from sixnd.units import COUNT, DAYS, GPU_BYTES, SECONDS, counted
from sixnd.views.render.document import Fact

_WORTH_SHOWING = 0.02
_BACKENDS = {"ddp": "DDP", "fsdp": "FSDP", "deepspeed": "DeepSpeed"}
_WEIGHTS = {"mixed": "mixed precision", "bf16": "pure BF16", "fp32": "FP32 weights"}


def tuning_facts(plan: Plan) -> Iterator[Fact]:
    job, work, layout = plan.job, plan.work, plan.chosen_layout
    yield from _memory(plan)
    yield Fact("Training", job.method.title, "; ".join(_training(plan)))
    batch = [f"{'packed to' if job.software.packed else 'cut at'} {work.seq_len:,} tokens"]
    if layout:
        yield Fact("Settings", job.framework.name, ", ".join(_settings(job, layout)))
        factors = f"micro-batch {layout.micro_batch} x accumulation {layout.micro_batches}"
        batch.insert(0, factors + f" x {layout.dp:,} replicas" * (layout.dp > 1))
    yield Fact("Batch", f"{work.global_batch:,} {_samples(job)}", "; ".join(batch))
    lost = plan.execution.lost_share
    yield Fact(
        "Time",
        DAYS.show(plan.schedule.days),
        f"{counted(work.steps, 'step')} of {SECONDS.show(plan.schedule.step_s)}; "
        f"{COUNT.show(plan.speed.tokens_per_s)} tokens/s{' (given)' * (not layout)}"
        + f"; {lost:.0%} lost between steps"
        * (lost >= _WORTH_SHOWING),
    )


def _memory(plan: Plan) -> Iterator[Fact]:
    memory, capacity = plan.memory, f"of {GPU_BYTES.show(plan.memory.usable_bytes)}"
    if usual := plan.indicative:
        about = f"{capacity}; indicative, with {usual.layout}"
        yield Fact("Fits", GPU_BYTES.show(usual.peak_bytes), about)
    if not memory.peak_bytes:
        return
    free = GPU_BYTES.show(memory.usable_bytes - memory.peak_bytes)
    host = f"; {GPU_BYTES.show(memory.host_bytes_per_node)} on the host"
    about = f"{capacity}, so {free} stays free" + host * bool(memory.host_bytes_per_node)
    yield Fact("Fits", GPU_BYTES.show(memory.peak_bytes), about)
    longest = f"or sequences of {memory.max_seq_len:,} tokens"
    yield Fact("Room for", f"micro-batch {memory.max_micro_batch}", longest)


def data_of(plan: Plan) -> str:
    work = plan.work
    tokens = f"{COUNT.show(work.tokens)} tokens"
    if done := plan.workload.tokens_done:
        return f"the last {COUNT.show(work.tokens - done)} of {tokens}"
    if not work.examples:
        return tokens
    epochs = f" x {work.epochs:g} epochs" if work.epochs != 1 else ""
    noun = "pairs" if work.objective == "dpo" else "examples"
    return f"{COUNT.show(work.examples)} {noun}{epochs} ({tokens})"


def _samples(job: Job) -> str:
    if job.software.objective == "dpo":
        return "pairs"
    return "sequences" if job.software.packed else "examples"


def _training(plan: Plan) -> Iterator[str]:
    job, software = plan.job, plan.job.software
    if software.objective == "dpo":
        yield "DPO" if job.method.trains_adapters else "DPO, with a reference model"
    trained = COUNT.show(plan.work.trainable_params)
    if job.method.trains_adapters:
        yield f"{trained} in rank {software.lora_rank} adapters on {software.lora_targets[:30]}"
        yield f"base in {software.frozen_dtype.upper()}"
    else:
        yield f"{trained} parameters in {_WEIGHTS[software.weight_dtype]}"
    if software.precision != "bf16":
        yield f"{software.precision.upper()} compute"


def _settings(job: Job, layout: Layout) -> Iterator[str]:
    """All that the peak depends on."""
    software = job.software
    recomputation = {"none": "no checkpointing", "full": "gradient checkpointing"}
    yield recomputation.get(layout.recompute, f"{layout.recompute} checkpointing")
    yield f"{software.loss_kernel} loss"
    yield job.optimizer.name
    backend = _BACKENDS.get(software.backend, "") if job.framework.backends else ""
    if layout.zero and (layout.gpus > 1 or software.optimizer_offload):
        yield f"{backend} ZeRO-{layout.zero}".strip()
    elif layout.gpus > 1 and backend:
        yield backend
    degrees = ((name, getattr(layout, name)) for name in ("tp", "pp", "vp", "cp", "ep"))
    yield from (f"{name.upper()} {degree}" for name, degree in degrees if degree > 1)
    switches = {
        "eager attention": software.attention == "unfused",
        "compiled": software.compile,
        "fused layers": software.fused_layers,
        "step in backward": software.step_in_backward,
        f"{software.upcast} upcast": software.is_quantized and software.upcast != "none",
        "activation offload": software.activation_offload,
        "optimizer offload": software.optimizer_offload,
        "parameter offload": software.param_offload,
    }
    yield from (name for name, is_on in switches.items() if is_on)
