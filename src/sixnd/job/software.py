"""Fills in what a recipe leaves open, and says what a parameter costs under it."""

from dataclasses import dataclass
from typing import Any

from sixnd.architecture.blocks import Architecture
from sixnd.frameworks.registry import FLASH_ATTENTION_YEAR, HABITS, NEWEST_YEAR, FrameworkDefaults
from sixnd.hardware.accelerators import Accelerator
from sixnd.scenario.layout import Framework, LossKernel, SoftwareInputs

HALF_BYTES, FLOAT_BYTES = 2, 4
ADAM_BYTES = 2 * FLOAT_BYTES


@dataclass(frozen=True)
class BytesPerParam:
    """What one trained parameter takes, before any sharding."""

    weights: float
    gradients: float
    optimizer: float

    @property
    def total(self) -> float:
        return self.weights + self.gradients + self.optimizer


def settle(
    recipe: SoftwareInputs, gpu: Accelerator, architecture: Architecture | None = None
) -> SoftwareInputs:
    """`recipe` with every open setting filled by its framework's habit in its year.

    Takes any subclass, such as a whole scenario, and returns a plain recipe.
    """
    gpu.peak_tflops(recipe.precision)  # refuses a precision that the part lacks
    framework = recipe.framework or _natural_framework(recipe, gpu)
    year = recipe.year or NEWEST_YEAR
    habits = HABITS[framework]
    is_moe = architecture is not None and architecture.is_moe
    has_deepep = is_moe and year >= habits.deepep_from and _runs_deepep(gpu)
    compiled = year >= habits.compile_from if recipe.compile is None else recipe.compile
    dispatcher = recipe.dispatcher or ("deepep" if has_deepep else "alltoall")
    graphs_experts = is_moe and recipe.cuda_graphs and year >= habits.sync_free_experts_from
    habitual: dict[str, Any] = {
        "framework": framework,
        "year": year,
        "fp8_recipe": "tensorwise",
        "attention": "flash" if year >= FLASH_ATTENTION_YEAR else "unfused",
        "compile": compiled,
        "tp_overlap": year >= habits.tp_overlap_from and _overlaps_tp(gpu),
        "ep_overlap": bool(graphs_experts) and dispatcher == "deepep",
        "cuda_graphs": False,
        "routing": "real",
        "dispatcher": dispatcher,
        "grad_bytes": _habitual_grad_bytes(recipe, habits),
        "loss_kernel": _habitual_loss(habits, year, compiled),
    }
    given = {name: getattr(recipe, name) for name in SoftwareInputs.model_fields}
    return SoftwareInputs.model_construct(
        **{name: habitual[name] if value is None else value for name, value in given.items()}
    )


def habits_of(recipe: SoftwareInputs) -> FrameworkDefaults:
    return HABITS[recipe.framework or "megatron"]


def bytes_per_param(recipe: SoftwareInputs) -> BytesPerParam:
    """Mixed-precision Adam: Rajbhandari et al. 2020, and Megatron's dist_optimizer.md."""
    habits = habits_of(recipe)
    gradients = recipe.grad_bytes or _habitual_grad_bytes(recipe, habits)
    if habits.fp32_weights:
        return BytesPerParam(FLOAT_BYTES, gradients, ADAM_BYTES)
    optimizer = FLOAT_BYTES + ADAM_BYTES
    if habits.separate_accumulator and gradients == FLOAT_BYTES:
        gradients += HALF_BYTES
    if recipe.precision == "fp16" and gradients == HALF_BYTES:
        optimizer += FLOAT_BYTES  # gradients are unscaled into an FP32 copy
    return BytesPerParam(HALF_BYTES, gradients, optimizer)


def _natural_framework(recipe: SoftwareInputs, gpu: Accelerator) -> Framework:
    if gpu.vendor == "Google":
        return "maxtext"
    return "megatron" if recipe.method == "full" else "fsdp"


def _runs_deepep(gpu: Accelerator) -> bool:
    return gpu.vendor in ("NVIDIA", "AMD") and bool(gpu.fp8_tflops) and gpu.topology != "pcie"


def _overlaps_tp(gpu: Accelerator) -> bool:
    """Overlap writes straight into a peer's memory, which PCIe cards do poorly or not at all."""
    return gpu.topology != "pcie"


def _habitual_grad_bytes(recipe: SoftwareInputs, habits: FrameworkDefaults) -> int:
    return HALF_BYTES if recipe.precision == "fp16" else habits.grad_bytes


def _habitual_loss(habits: FrameworkDefaults, year: float, compiled: bool) -> LossKernel:
    kernel = max(loss for loss in habits.losses if loss[0] <= year)[1]
    is_compiled = compiled and year >= habits.compiled_loss_from
    return "fused" if kernel == "plain" and is_compiled else kernel
