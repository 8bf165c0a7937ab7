"""Peak power to provision, energy to pay for, racks and carbon."""

from dataclasses import dataclass, field, replace

from sixnd.formula import Expr, Figure, Worksheet, ceil, floor, larger, smaller
from sixnd.hardware.machine import Machine
from sixnd.messages import Message
from sixnd.records import NOT_IN_JSON
from sixnd.scenario.site import SiteInputs
from sixnd.site import grids
from sixnd.site.installed import billed_gpus, billed_nodes
from sixnd.units import COUNT, HOURS_PER_DAY, KW, MWH, RATIO, WHOLE, unit_of

NETWORK_AND_STORAGE = 1.1  # on top of the servers' own power
HOME_KW = 1.23  # the mean US home: 10,791 kWh in 2022, by the EIA (unverified)
ORDINARY_RACK_KW = 30  # the most that most halls supply (Uptime Institute, 2025)
REAR_DOOR_RACK_KW = 60
LIQUID_RACK_KW = 120
RACK_UNITS = 48

_DGX_H100_OVER_ITS_GPUS = 10.2 / (8 * 0.7)


@dataclass(frozen=True, kw_only=True)
class Power:
    """Every figure is None for a part whose maker publishes no power rating."""

    facility_kw: float | None = None  # the peak, to provision
    it_kw: float | None = None
    gpu_kw: float | None = None
    mean_kw: float | None = None
    homes: float | None = None
    energy_mwh: float | None = None
    region: str | None = None  # None when the intensity is given
    carbon_g_per_kwh: float | None = None
    carbon_tonnes: float | None = None
    server_kw: float | None = None
    servers_per_rack: int | None = None
    racks: int | None = None
    kw_per_rack: float | None = None
    rack_limit_kw: float | None = None
    cooling: str | None = None  # air, rear-door or liquid
    notes: tuple[str, ...] = field(default=(), metadata=NOT_IN_JSON)


def peak_power(sheet: Worksheet, inputs: SiteInputs, machine: Machine) -> Figure | None:
    """Define `facility_kw`, unless the GPU's power is unknown."""
    gpu = machine.gpu
    if gpu.tdp_w is None and inputs.tdp_w is None:
        return None
    rating = f"{'an estimate for' if 'tdp_w' in gpu.unverified else 'the TDP of'} the {gpu.name}"
    tdp = sheet.assume("tdp_w", gpu.tdp_w or 0, unit_of("W"), "GPU power", rating)
    gpu_kw = sheet.derive("gpu_kw", billed_gpus(sheet) * tdp / 1000, KW, "Peak power of the GPUs")
    ratio, source = _server_over_gpus(machine, tdp.value)
    overhead = sheet.assume(
        "node_overhead",
        ratio * NETWORK_AND_STORAGE,
        RATIO,
        "Node overhead",
        f"{source}, plus 10% for network and storage",
    )
    it_kw = sheet.derive("it_kw", gpu_kw * overhead, KW, "Peak power of all computers")
    return sheet.derive("facility_kw", it_kw * sheet["pue"], KW, "Power to provision")


def power(sheet: Worksheet, inputs: SiteInputs, machine: Machine) -> Power:
    """Define `energy_mwh`, the carbon and the racks. Call `peak_power` first."""
    if "facility_kw" not in sheet:
        note = Message(
            "No power rating is published for the {}; {--tdp-w} gives one.", machine.gpu.name
        )
        return Power(notes=(note,))
    peak = sheet["facility_kw"]
    mean = sheet.derive("mean_kw", peak * sheet["power_draw"], KW, "Mean power")
    homes = sheet.derive("homes", peak / HOME_KW, COUNT, "US homes", "1.23 kW each (unverified)")
    energy = sheet.derive("energy_mwh", mean * sheet["days"] * HOURS_PER_DAY / 1000, MWH, "Energy")
    intensity = sheet.assume(
        "carbon_intensity",
        grids.GRAMS_PER_KWH[inputs.region],
        unit_of("g/kWh"),
        "Carbon intensity",
        f"{inputs.region}; {grids.SOURCE}",
    )
    carbon = sheet.derive("carbon_tonnes", energy * intensity / 1000, unit_of("t CO2e"), "Carbon")
    return replace(
        _racks(sheet, inputs, machine),
        facility_kw=peak.value,
        it_kw=sheet["it_kw"].value,
        gpu_kw=sheet["gpu_kw"].value,
        mean_kw=mean.value,
        homes=homes.value,
        energy_mwh=energy.value,
        region=inputs.region if inputs.carbon_intensity is None else None,
        carbon_g_per_kwh=intensity.value,
        carbon_tonnes=carbon.value,
    )


def _server_over_gpus(machine: Machine, tdp_w: float) -> tuple[float, str]:
    """A server's rated power over that of its GPUs. A power cap leaves the host's as it is."""
    gpu, server = machine.gpu, machine.gpu.server
    if server.max_kw is None or gpu.tdp_w is None:
        return _DGX_H100_OVER_ITS_GPUS, "placeholder: the ratio of a DGX H100"
    host_w = server.max_kw * 1000 / server.gpus - gpu.tdp_w
    mark = "placeholder: " if server.placeholder else ""
    return 1 + host_w / tdp_w, f"{mark}{server.name} at {KW.show(server.max_kw)}"


def _racks(sheet: Worksheet, inputs: SiteInputs, machine: Machine) -> Power:
    server = machine.gpu.server
    overhead: Expr = sheet["node_overhead"]
    if inputs.node_overhead is None:
        overhead /= NETWORK_AND_STORAGE
    gpus = smaller(sheet["gpus_per_node"], sheet["gpus"])
    server_kw = sheet.derive("server_kw", gpus * sheet["tdp_w"] / 1000 * overhead, KW, "One server")

    is_tray = server.rack_units == 1
    trays = max(1, machine.gpu.domain_size // machine.gpus_per_node)
    room = trays if is_tray else RACK_UNITS // (server.rack_units or 4)
    if is_tray:
        usual = trays * server_kw.value, "a whole rack-scale system"
    elif server.cooling == "liquid":
        usual = LIQUID_RACK_KW, "placeholder for a liquid-cooled hall"
    else:
        usual = ORDINARY_RACK_KW, "the top of what most halls supply (Uptime Institute, 2025)"
    limit = sheet.assume("rack_kw", usual[0], KW, "Rack limit", usual[1])

    nodes = billed_nodes(sheet)
    fitting = larger(1, smaller(floor(limit / server_kw), room, nodes))
    per_rack = sheet.derive("servers_per_rack", fitting, WHOLE, "Servers in a rack")
    racks = sheet.derive("racks", ceil(nodes / per_rack), WHOLE, "Racks of servers")
    drawn = sheet.derive("kw_per_rack", per_rack * server_kw, KW, "Peak power of a rack")
    cooling = "liquid" if server.cooling == "liquid" else _cooling(drawn.value)

    smallest_kw = server_kw.value * (min(trays, nodes.value) if is_tray else 1)
    notes = []
    if smallest_kw > limit.value * (1 + 1e-9):
        unit = "system is built as one rack, which" if is_tray else "server alone"
        notes.append(f"The {unit} draws {KW.show(smallest_kw)}, above the rack limit of {limit}.")
    elif drawn.value > ORDINARY_RACK_KW:
        notes.append(
            f"Racks draw {drawn}, above the {ORDINARY_RACK_KW} kW that most halls supply: "
            f"they need {cooling} cooling."
        )
    return Power(
        server_kw=server_kw.value,
        servers_per_rack=per_rack.whole,
        racks=racks.whole,
        kw_per_rack=drawn.value,
        rack_limit_kw=limit.value,
        cooling=cooling,
        notes=tuple(notes),
    )


def _cooling(kw_per_rack: float) -> str:
    if kw_per_rack <= ORDINARY_RACK_KW:
        return "air"
    return "rear-door" if kw_per_rack <= REAR_DOOR_RACK_KW else "liquid"
