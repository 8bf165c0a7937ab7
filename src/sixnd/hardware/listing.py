"""The machines of the catalogue, as `sixnd gpus --machines` lists them."""

from collections.abc import Collection
from dataclasses import dataclass

from sixnd.hardware.offers import Offer, instances, supercomputers


@dataclass(frozen=True, kw_only=True)
class ListedMachine:
    """Where a figure depends on the size of the job, it is that of the smallest."""

    machine: str
    provider: str
    gpu: str
    gpus_per_node: int
    nic_gbps: float | None
    host_memory_bytes: float | None
    max_gpus: int | None
    max_job_hours: float | None
    usd_per_node_hour: float | None
    spot_usd_per_node_hour: float | None
    region: str | None
    date: str | None
    billing_unit: str | None
    units_per_node_hour: float | None
    second_hand: tuple[str, ...]
    unverified: tuple[str, ...]
    source: str
    notes: str


def machines_with(gpu_ids: Collection[str]) -> tuple[ListedMachine, ...]:
    offers = (*instances(), *supercomputers())
    return tuple(_listed(offer) for offer in offers if offer.gpu_id in gpu_ids)


def _listed(offer: Offer) -> ListedMachine:
    return ListedMachine(
        machine=offer.name,
        provider=offer.provider,
        gpu=offer.gpu_id,
        gpus_per_node=round(offer.inputs["gpus_per_node"]),
        nic_gbps=offer.inputs.get("nic_gbps"),
        host_memory_bytes=offer.inputs.get("host_memory"),
        max_gpus=offer.max_gpus,
        max_job_hours=offer.inputs.get("max_job_hours"),
        usd_per_node_hour=offer.inputs.get("price_per_node_hour"),
        spot_usd_per_node_hour=offer.spot_price_per_node_hour,
        region=offer.region or None,
        date=offer.date or None,
        billing_unit=offer.billing_unit,
        units_per_node_hour=offer.units_per_node_hour if offer.billing_unit else None,
        second_hand=offer.second_hand,
        unverified=offer.unverified,
        source=offer.source,
        notes=offer.notes,
    )
