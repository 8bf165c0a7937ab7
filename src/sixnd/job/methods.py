"""Which weights are trained, and how the others are stored."""

from dataclasses import dataclass

from sixnd.architecture.flops import FLOPS_PER_WEIGHT
from sixnd.job.software import FLOAT_BYTES, HALF_BYTES, FrozenDtype, Software

_FROZEN_BYTES: dict[FrozenDtype, float] = {
    "fp32": FLOAT_BYTES,
    "bf16": HALF_BYTES,
    "fp8": 1,
    "int8": 1,
    "nf4": 0.5 + FLOAT_BYTES / 64,  # bitsandbytes: a scale for every 64
    "mxfp4": 0.5 + 1 / 32,
    "int4": 0.5 + (HALF_BYTES + 0.5) / 128,  # GPTQ and AWQ: a scale and a zero for every 128
}
_DOUBLE_QUANT_BYTES = 0.5 + 1 / 64 + FLOAT_BYTES / (64 * 256)  # the scales are in 8 bits too


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    trains_adapters: bool
    frozen_dtype: FrozenDtype | None = None  # if it implies one

    @property
    def flops_per_weight(self) -> int:
        """Frozen weights need no gradient of their own, which saves a third."""
        return FLOPS_PER_WEIGHT - 2 * self.trains_adapters


METHODS = {
    method.name: method
    for method in (
        Method("full", "full training", trains_adapters=False),
        Method("lora", "LoRA", trains_adapters=True),
        Method("qlora", "QLoRA", trains_adapters=True, frozen_dtype="nf4"),
    )
}


def frozen_bytes_per_param(software: Software) -> float:
    """In the blocks' matrices. The embedding and the head are never quantized."""
    is_double = software.frozen_dtype == "nf4" and software.double_quant
    return _DOUBLE_QUANT_BYTES if is_double else _FROZEN_BYTES[software.frozen_dtype]
