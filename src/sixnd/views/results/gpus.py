"""The catalogue of accelerators, and a comparison of a few."""

from collections.abc import Callable, Sequence

from sixnd.hardware.catalogue import Price
from sixnd.hardware.listing import ListedMachine
from sixnd.hardware.summary import Gpus, GpuSummary
from sixnd.units import KW, USD, three_digits
from sixnd.views.render.document import Document, Fact, Facts, Paragraph, Section, Table
from sixnd.views.render.wording import DASH, or_dash

_SIDE_BY_SIDE = 4
_UNVERIFIED, _PROVISIONAL = "?", "*"
_MARKS = (
    f"Peaks are dense, without sparsity; links are per GPU, one way. {_PROVISIONAL} "
    f"provisional, {_UNVERIFIED} unverified or a placeholder, {DASH} unsupported or unknown."
)


def describe(result: Gpus) -> Document:
    if result.machines:
        return _machines(result.machines)
    if result.whole_catalogue:
        return [_catalogue(result.gpus)]
    parts = result.gpus
    tables = [_compared(parts[i : i + _SIDE_BY_SIDE]) for i in range(0, len(parts), _SIDE_BY_SIDE)]
    return [Section("", [*tables, Paragraph(_MARKS, quiet=True)]), *map(_sources, parts)]


def _machines(machines: Sequence[ListedMachine]) -> Document:
    def node(each: ListedMachine) -> list[str]:
        return [f"{each.gpus_per_node} {each.gpu}", or_dash(each.nic_gbps, "{:g}".format)]

    rented = [
        [
            *(each.machine, each.provider, *node(each)),
            *(
                or_dash(usd, USD.show)
                for usd in (each.usd_per_node_hour, each.spot_usd_per_node_hour)
            ),
            each.date or "",
        ]
        for each in machines
        if not each.billing_unit
    ]
    granted = [
        [
            *(each.machine, each.provider, *node(each)),
            f"{(each.max_gpus or 0) // each.gpus_per_node:,}",
            f"{each.units_per_node_hour:g} {each.billing_unit}",
        ]
        for each in machines
        if each.billing_unit
    ]
    shared = ("Machine", "Provider", "Node", "Net")
    tables = {
        "Cloud instances": Table((*shared, "An hour", "Spot", "Priced"), rented, "lll"),
        "Supercomputers": Table((*shared, "Most nodes", "A node-hour"), granted, "lll"),
    }
    key = "Net is Gbit/s for each GPU. Prices are for a node. The JSON has sources and notes."
    return [
        *(Section(title, [table]) for title, table in tables.items() if table.rows),
        Section("", [Paragraph(key, quiet=True)]),
    ]


def _catalogue(parts: Sequence[GpuSummary]) -> Section:
    columns: dict[str, Callable[[GpuSummary], str]] = {
        "GPU": _id,
        "BF16": _figure("bf16_tflops"),
        "FP8": _figure("fp8_tflops"),
        "FP4": _figure("fp4_tflops"),
        "GiB": _memory,
        "TB/s": _figure("memory_tb_s"),
        "Link": _figure("scaleup_gb_s"),
        "Domain": _figure("domain_size"),
        "Watts": _figure("tdp_w"),
        "$/hour": lambda gpu: _rent(gpu.rent),
        "Priced": lambda gpu: gpu.rent.date if gpu.rent else "",
    }
    return Section(
        "",
        [
            Table(list(columns), [[show(gpu) for show in columns.values()] for gpu in parts]),
            Paragraph(f"Peaks are in TFLOP/s and links in GB/s. {_MARKS}", quiet=True),
            Paragraph(
                "Rents are on-demand list prices. `sixnd gpus h100 b200` compares parts, and "
                "`--machines` lists who has them.",
                quiet=True,
            ),
        ],
    )


def _compared(parts: Sequence[GpuSummary]) -> Table:
    rows: dict[str, Callable[[GpuSummary], str]] = {
        "BF16 TFLOP/s": _figure("bf16_tflops"),
        "FP8 TFLOP/s": _figure("fp8_tflops"),
        "FP4 TFLOP/s": _figure("fp4_tflops"),
        "Best BF16 matmul": _figure("best_matmul_bf16_tflops"),
        "Memory label, GB": _figure("memory_gb"),
        "Memory, GiB": _memory,
        "Memory, TB/s": _figure("memory_tb_s"),
        "FLOPs per byte": lambda gpu: three_digits(gpu.flops_per_byte),
        "Fast link, GB/s": _figure("scaleup_gb_s"),
        "GPUs in a domain": _figure("domain_size"),
        "Topology": lambda gpu: gpu.topology,
        "Network, Gbit/s": _figure("nic_gbps"),
        "GPUs in a server": lambda gpu: str(gpu.server.gpus),
        "Server power": _server_power,
        "GPU watts": _figure("tdp_w"),
        "TFLOP/s per kW": lambda gpu: or_dash(gpu.tflops_per_kw, three_digits),
        "Rent per hour": lambda gpu: _rent(gpu.rent),
        "Per peak PFLOP/s-hour": lambda gpu: or_dash(gpu.usd_per_pflops_hour, USD.show),
        "To buy, per GPU": _purchase,
    }
    return Table(
        ["", *map(_id, parts)], [[label, *map(show, parts)] for label, show in rows.items()]
    )


def _sources(gpu: GpuSummary) -> Section:
    server = gpu.server
    facts = {
        "Note": ("Provisional: announced figures. " if gpu.provisional else "") + gpu.notes,
        "Caution": gpu.caution,
        "Figures": gpu.source,
        "Second-hand": ", ".join(gpu.second_hand),
        "Unverified": ", ".join(gpu.unverified),
        "Server": f"{server.name}; {server.source}" if server.source else "",
        "Rent": gpu.rent.cited + gpu.rent.spread if gpu.rent else "",
        "To buy": gpu.purchase.cited if gpu.purchase else "",
    }
    title = f"{gpu.vendor} {gpu.name}".strip()
    return Section(title, [Facts([Fact(label, "", text) for label, text in facts.items() if text])])


def _id(gpu: GpuSummary) -> str:
    return gpu.id + _PROVISIONAL * gpu.provisional


def _figure(name: str) -> Callable[[GpuSummary], str]:
    def show(gpu: GpuSummary) -> str:
        value = getattr(gpu, name)
        return or_dash(value, lambda x: f"{x:,g}{_UNVERIFIED * (name in gpu.unverified)}")

    return show


def _memory(gpu: GpuSummary) -> str:
    return three_digits(gpu.memory_gib) + _UNVERIFIED * ("driver_memory_mib" in gpu.unverified)


def _server_power(gpu: GpuSummary) -> str:
    mark = _UNVERIFIED * gpu.server.placeholder
    return or_dash(gpu.server.max_kw, lambda kw: KW.show(kw) + mark)


def _rent(price: Price | None) -> str:
    return f"${price.usd:,.2f}" if price else DASH


def _purchase(gpu: GpuSummary) -> str:
    price = gpu.purchase
    return USD.show(price.usd) + _UNVERIFIED * price.placeholder if price else DASH
