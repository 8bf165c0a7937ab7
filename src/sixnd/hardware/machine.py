"""The hardware that a run is given, whatever its size."""

from dataclasses import dataclass

from sixnd.hardware.accelerators import Accelerator


@dataclass(frozen=True)
class Machine:
    """An accelerator as it is installed: in servers, in fast domains, on a network."""

    gpu: Accelerator
    gpus_per_node: int
    domain_size: int
    nic_gbps: float
    memory_bytes: float  # per GPU, as its driver reports it
    usable_memory: float = 1.0
    oversubscription: float = 1.0

    @property
    def usable_bytes(self) -> float:
        return self.memory_bytes * self.usable_memory
