"""Inputs about what is trained, on what, within which limits and at what speed."""

from datetime import date
from typing import Annotated, Any

from sixnd.architecture.config import MAX_PARAMS, MIN_PARAMS
from sixnd.scenario.fields import Day, Input, Inputs, Number, Reference
from sixnd.scenario.layout import MAX_GPUS
from sixnd.units import (
    COUNT,
    DAYS,
    FLOPS,
    GBPS,
    GPU_BYTES,
    MW,
    RATIO,
    SHARE,
    TOKEN_LENGTH,
    USD,
    WHOLE,
    unit_of,
)

MIN_TOKENS, MAX_TOKENS = 1e4, 1e18
MAX_DAYS = 36_500
BUDGETS = ("budget", "budget_gpu_hours", "budget_node_hours")
TFLOPS = unit_of("TFLOP/s")
TOKENS_PER_S = unit_of("tokens/s")


class WorkInputs(Inputs):
    name: Annotated[str | None, Input("Name", "A title for reports and launch files")] = None
    model: Annotated[
        str | dict[str, Any] | None,
        Reference("Model", "A preset, a config.json or an adapter's, its folder, or a Hub id"),
    ] = None
    params: Annotated[
        float | None,
        Number(
            "Parameters",
            "Size of the model, such as 70B",
            unit=COUNT,
            low=MIN_PARAMS,
            high=MAX_PARAMS,
        ),
    ] = None
    active_params: Annotated[
        float | None,
        Number(
            "Active parameters",
            "Those a token meets, in a mixture of experts",
            unit=COUNT,
            low=MIN_PARAMS,
            high=MAX_PARAMS,
        ),
    ] = None
    tokens: Annotated[
        float | None,
        Number(
            "Tokens", "Tokens to train on, such as 15T", unit=COUNT, low=MIN_TOKENS, high=MAX_TOKENS
        ),
    ] = None
    tokens_done: Annotated[
        float | None,
        Number(
            "Tokens done",
            "Tokens in the checkpoint from which the run continues; the plan is for the rest",
            unit=COUNT,
            low=MIN_TOKENS,
            high=MAX_TOKENS,
        ),
    ] = None
    tokens_per_param: Annotated[
        float | None,
        Number(
            "Tokens per parameter",
            "Ties tokens to active parameters; 20 when tokens are neither given nor solved",
            unit=RATIO,
            low=1e-4,
            high=1e7,
        ),
    ] = None
    flops: Annotated[
        float | None,
        Number(
            "FLOPs",
            "Compute, 6 N D, in place of the model, the tokens or both",
            unit=FLOPS,
            low=1e12,
            high=1e33,
        ),
    ] = None
    seq_len: Annotated[
        int | None,
        Number(
            "Sequence length",
            "Tokens in a sequence, or the cap on an example's",
            unit=TOKEN_LENGTH,
            low=1,
            high=2**24,
        ),
    ] = None
    global_batch: Annotated[
        int | None,
        Number(
            "Global batch",
            "Sequences in a step; by default from the model and the cluster",
            unit=WHOLE,
            low=1,
            high=1e12,
        ),
    ] = None


class ClusterInputs(Inputs):
    gpu: Annotated[str, Reference("GPU", "An accelerator of `sixnd gpus`, or a hardware file")] = (
        "h100"
    )
    gpus: Annotated[
        int | None,
        Number("GPUs", "GPUs that train, without spares", unit=WHOLE, low=1, high=MAX_GPUS),
    ] = None
    gpus_per_node: Annotated[
        int | None, Number("GPUs per node", "GPUs in one server", unit=WHOLE, low=1, high=1024)
    ] = None
    domain_size: Annotated[
        int | None,
        Number(
            "Domain size", "GPUs in one NVLink domain or TPU slice", unit=WHOLE, low=1, high=100_000
        ),
    ] = None
    nic_gbps: Annotated[
        float | None,
        Number(
            "Network per GPU", "Scale-out Gbit/s for each GPU", unit=GBPS, low=0.1, high=100_000
        ),
    ] = None
    gpu_memory: Annotated[
        float | None,
        Number(
            "GPU memory",
            "In place of what the driver reports, such as 80GiB",
            unit=GPU_BYTES,
            low=1e8,
            high=1e14,
        ),
    ] = None
    host_memory: Annotated[
        float | None,
        Number(
            "Host memory",
            "Of one node, such as 64GiB; a plan that offloads more does not fit",
            unit=GPU_BYTES,
            low=1e9,
            high=1e15,
        ),
    ] = None
    usable_memory: Annotated[
        float | None,
        Number(
            "Usable memory",
            "Share of GPU memory that the job may fill",
            unit=SHARE,
            low=0.01,
            high=1,
        ),
    ] = None


def _hours(unit: str, help_: str) -> Number:
    return Number(f"Budget in {unit}", help_, unit=unit_of(unit), low=0.01, high=1e13)


class LimitInputs(Inputs):
    days: Annotated[
        float | None,
        Number("Deadline", "Calendar time, such as 60 or 8w", unit=DAYS, low=1e-4, high=MAX_DAYS),
    ] = None
    budget: Annotated[
        float | None,
        Number("Budget", "Dollars of GPU rental, such as $12M", unit=USD, low=1, high=1e13),
    ] = None
    budget_gpu_hours: Annotated[
        float | None, _hours("GPU-hours", "A budget in GPU-hours, as the machine counts them")
    ] = None
    budget_node_hours: Annotated[float | None, _hours("node-hours", "A budget in node-hours")] = (
        None
    )
    power_mw: Annotated[
        float | None,
        Number("Power cap", "Facility megawatts available", unit=MW, low=1e-4, high=1e5),
    ] = None
    confidence: Annotated[
        float | None,
        Number(
            "Confidence",
            "Chance of meeting the deadline to plan for, such as 90%",
            unit=SHARE,
            low=0.01,
            high=0.999,
        ),
    ] = None
    start: Annotated[
        date | None, Day("Start date", "First day of the run, to get finish dates")
    ] = None
    seed: Annotated[
        int, Number("Seed", "Seed of the simulated finishes", unit=WHOLE, low=0, high=2**32)
    ] = 0


class SpeedInputs(Inputs):
    mfu: Annotated[
        float | None,
        Number(
            "MFU",
            "6 N x tokens/s over the dense BF16 peak; predicted when no speed is given",
            unit=SHARE,
            low=1e-4,
            high=10,
        ),
    ] = None
    effective_tflops: Annotated[
        float | None,
        Number("Effective TFLOP/s", "6 N x tokens/s for each GPU", unit=TFLOPS, low=1e-3, high=1e6),
    ] = None
    tokens_per_s_per_gpu: Annotated[
        float | None,
        Number("Tokens/s per GPU", "A measured speed", unit=TOKENS_PER_S, low=1e-3, high=1e9),
    ] = None
    calibration: Annotated[
        tuple[str, ...],
        Reference(
            "Calibration", "A log, diagnostics or a table of your runs; repeatable", many=True
        ),
    ] = ()
    models: Annotated[
        str | None, Reference("Models folder", "The shapes that a table of runs names")
    ] = None
