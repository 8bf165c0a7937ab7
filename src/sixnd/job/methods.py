"""Which weights are trained."""

from dataclasses import dataclass

from sixnd.architecture.flops import FLOPS_PER_WEIGHT
from sixnd.job.software import HALF_BYTES

# 4-bit weights, with an 8-bit scale for every 64 and a 32-bit one for every 256 of those
# (Dettmers et al. 2023; not checked against a copy).
NF4_BYTES = (4 + 8 / 64 + 32 / (64 * 256)) / 8


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    trains_adapters: bool
    frozen_bytes_per_param: float = HALF_BYTES  # in the blocks; embedding and head stay in 16 bits

    @property
    def flops_per_weight(self) -> int:
        """Frozen weights need no gradient of their own, which saves a third."""
        return FLOPS_PER_WEIGHT - 2 * self.trains_adapters


METHODS = {
    method.name: method
    for method in (
        Method("full", "full training", trains_adapters=False),
        Method("lora", "LoRA", trains_adapters=True),
        Method("qlora", "QLoRA", trains_adapters=True, frozen_bytes_per_param=NF4_BYTES),
    )
}
