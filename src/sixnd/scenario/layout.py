"""Inputs about the training software and the parallel layout."""

from typing import Annotated, Literal

from sixnd.frameworks.registry import FRAMEWORKS
from sixnd.job.framework import Recompute
from sixnd.job.optimizers import OPTIMIZERS
from sixnd.job.software import (
    AttentionKernel,
    Backend,
    Dispatcher,
    Fp8Recipe,
    LossKernel,
    Precision,
    Routing,
    Schedule,
    WeightDtype,
)
from sixnd.scenario.fields import Choice, Input, Inputs, Number
from sixnd.units import WHOLE, unit_of

MAX_GPUS = 10_000_000


def _degree(label: str, help_: str, high: int = 4096) -> Number:
    return Number(label, help_, unit=WHOLE, low=1, high=high)


class SoftwareInputs(Inputs):
    """The software and its settings. What is left open is the framework's default."""

    framework: Annotated[str | None, Choice("Framework", "Training software", of=FRAMEWORKS)] = None
    year: Annotated[
        float | None,
        Number(
            "Software year",
            "Date of the framework's release, as a decimal; the newest by default",
            unit=unit_of("year"),
            low=2015,
            high=2040,
        ),
    ] = None
    precision: Annotated[
        Precision, Choice("Precision", "Number format of the matrix products", of=Precision)
    ] = "bf16"
    fp8_recipe: Annotated[
        Fp8Recipe | None, Choice("FP8 scaling", "What one FP8 scale covers", of=Fp8Recipe)
    ] = None
    pipeline_schedule: Annotated[
        Schedule, Choice("Pipeline schedule", "1f1b is interleaved when vp is above 1", of=Schedule)
    ] = "1f1b"
    attention: Annotated[
        AttentionKernel | None,
        Choice("Attention kernel", "flash stands for any fused kernel", of=AttentionKernel),
    ] = None
    compile: Annotated[bool | None, Input("Compile", "The model is compiled (torch.compile)")] = (
        None
    )
    fused_layers: Annotated[
        bool | None, Input("Fused layers", "Norms, rotary and gated activations are fused kernels")
    ] = None
    tp_overlap: Annotated[
        bool | None, Input("TP overlap", "Tensor-parallel traffic overlaps the matmuls")
    ] = None
    ep_overlap: Annotated[
        bool | None,
        Input(
            "EP overlap",
            "The experts' all-to-alls overlap compute",
        ),
    ] = None
    cuda_graphs: Annotated[
        bool | None, Input("CUDA graphs", "Kernels are launched from graphs")
    ] = None
    routing: Annotated[
        Routing | None,
        Choice("Expert routing", "real, or balanced by force as in benchmarks", of=Routing),
    ] = None
    dispatcher: Annotated[
        Dispatcher | None,
        Choice("Expert dispatcher", "How tokens reach their experts", of=Dispatcher),
    ] = None
    grad_bytes: Annotated[
        Literal[2, 4] | None,
        Number("Gradient bytes", "2 or 4 bytes per gradient", unit=WHOLE, low=2, high=4),
    ] = None
    loss_kernel: Annotated[
        LossKernel | None, Choice("Loss kernel", "How cross-entropy is computed", of=LossKernel)
    ] = None
    activation_offload: Annotated[
        bool | None, Input("Activation offload", "Activations wait in host memory")
    ] = None
    optimizer_offload: Annotated[
        bool, Input("Optimizer offload", "Optimizer state lives in host memory")
    ] = False
    param_offload: Annotated[
        bool | None, Input("Parameter offload", "Weights wait in host memory; needs ZeRO 3")
    ] = None
    optimizer: Annotated[str | None, Choice("Optimizer", "adamw by default", of=OPTIMIZERS)] = None
    weight_dtype: Annotated[
        WeightDtype | None,
        Choice(
            "Trained weights", "16-bit with an FP32 master, 16-bit alone, or FP32", of=WeightDtype
        ),
    ] = None
    autocast: Annotated[
        bool | None, Input("Autocast", "The forward pass runs under torch.autocast")
    ] = None
    step_in_backward: Annotated[
        bool | None, Input("Step in backward", "Each gradient is applied and freed as it is made")
    ] = None
    backend: Annotated[
        Backend | None, Choice("Backend", "How hf and unsloth spread over GPUs", of=Backend)
    ] = None


class LayoutConstraints(Inputs):
    """The parts of the layout that the user fixes. The others are searched."""

    tp: Annotated[int | None, _degree("TP", "Tensor-parallel size")] = None
    pp: Annotated[int | None, _degree("PP", "Pipeline stages")] = None
    vp: Annotated[int | None, _degree("VP", "Virtual stages on each pipeline rank")] = None
    cp: Annotated[int | None, _degree("CP", "Context-parallel size")] = None
    ep: Annotated[int | None, _degree("EP", "Expert-parallel size")] = None
    etp: Annotated[int | None, _degree("ETP", "Tensor-parallel size inside the experts")] = None
    zero: Annotated[
        int | None,
        Number(
            "ZeRO stage",
            "Shard nothing (0), the optimizer (1), gradients too (2), weights too (3)",
            unit=WHOLE,
            low=0,
            high=3,
        ),
    ] = None
    shard_size: Annotated[
        int | None, _degree("Shard size", "Ranks in one sharding group", MAX_GPUS)
    ] = None
    micro_batch: Annotated[int | None, _degree("Micro-batch", "Sequences per micro-batch")] = None
    recompute: Annotated[
        Recompute | None,
        Choice("Recomputation", "Activations recomputed; half is every second layer", of=Recompute),
    ] = None
    sequence_parallel: Annotated[
        bool | None, Input("Sequence parallel", "TP also splits the norms")
    ] = None

    @property
    def gpus_per_replica(self) -> int:
        """As far as the degrees are pinned."""
        return (self.tp or 1) * (self.pp or 1) * (self.cp or 1)
