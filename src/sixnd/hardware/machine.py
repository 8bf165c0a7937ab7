"""The hardware that a run is given, whatever its size."""

from dataclasses import dataclass

from sixnd.hardware.accelerators import Accelerator
from sixnd.messages import Message

PLACEHOLDER_NIC_GBPS = 25.0  # for a card that no standard server comes with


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
    host_memory_bytes: float | None = None  # of one node, where it is known

    @property
    def is_rack_scale(self) -> bool:
        return self.domain_size > self.gpus_per_node

    @property
    def usable_bytes(self) -> float:
        return self.memory_bytes * self.usable_memory


def machine_for(
    gpu: Accelerator,
    *,
    gpus_per_node: int | None = None,
    domain_size: int | None = None,
    nic_gbps: float | None = None,
    memory_bytes: float | None = None,
    usable_memory: float | None = None,
    oversubscription: float | None = None,
    host_memory_bytes: float | None = None,
) -> Machine:
    """The part's usual installation, with whatever the user says is different."""
    gpus_per_node = gpus_per_node or gpu.server.gpus
    spans_servers = gpu.domain_size > gpu.server.gpus
    usual_domain = gpu.domain_size if spans_servers else min(gpu.domain_size, gpus_per_node)
    return Machine(
        gpu=gpu,
        gpus_per_node=gpus_per_node,
        domain_size=domain_size or usual_domain,
        nic_gbps=nic_gbps or gpu.nic_gbps or PLACEHOLDER_NIC_GBPS,
        memory_bytes=memory_bytes or gpu.memory_bytes,
        usable_memory=usable_memory or 1.0,
        oversubscription=oversubscription or 1.0,
        host_memory_bytes=host_memory_bytes,
    )


def hardware_notes(machine: Machine, gpus: int) -> tuple[str, ...]:
    """What a reader must know about the catalogue's figures for this machine."""
    gpu, notes = machine.gpu, [machine.gpu.caution] if machine.gpu.caution else []
    if gpu.provisional:
        notes.append(f"The {gpu.name} is provisional: its figures are announced, not measured.")
    elif "bf16_tflops" in gpu.unverified:
        notes.append(f"The peak of the {gpu.name}, {gpu.bf16_tflops:,g} TFLOP/s, is unverified.")
    nic_is_guessed = gpu.nic_gbps is None and machine.nic_gbps == PLACEHOLDER_NIC_GBPS
    if nic_is_guessed and gpus > machine.gpus_per_node:
        notes.append(
            Message(
                "The network is a placeholder of {:g} Gbit/s per GPU; set {--nic-gbps}.",
                PLACEHOLDER_NIC_GBPS,
            )
        )
    return tuple(notes)
