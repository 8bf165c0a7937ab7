"""The subjects of a plan that lie between and around the steps: failures, site, fabric, cost."""

from sixnd.messages import Message
from sixnd.planner.results.plan import Plan
from sixnd.site.cost import Cost, PriceUsed
from sixnd.site.fabric import Fabric
from sixnd.site.power import ORDINARY_RACK_KW
from sixnd.units import BYTES, COUNT, DAYS, GBPS, HOURS, KW, MWH, SECONDS, SHARE, USD, three_digits
from sixnd.views.render.document import Fact, Facts, Paragraph, Part, Section, Table
from sixnd.views.render.wording import between, if_known
from sixnd.views.results.invoice import invoice_facts

LOSS_LABELS = {
    "checkpoints": "Saving checkpoints",
    "redone_work": "Redoing lost work",
    "restarts": "Restarting",
    "planned_pauses": "Planned pauses",
    "campaign": "The rest of a real campaign",
    "unspecified": "Outside steps",
}
_NETWORKS = {"infiniband": "InfiniBand", "roce": "RoCE"}
_TOPOLOGIES = {"fat-tree": "rail-optimised fat-tree", "dragonfly": "Dragonfly"}


def failure_sections(plan: Plan) -> list[Section]:
    model, expected = plan.reliability, plan.finish.failures
    spares = (
        f"{three_digits(model.nodes_in_repair)} in repair on average; "
        f"the job is whole {SHARE.show(model.chance_spares_suffice)} of the time"
    )
    written = if_known(model.checkpoint_write_s, lambda s: f"; written in {SECONDS.show(s)}")
    steps = if_known(model.checkpoint_interval_steps, lambda count: f"{count:,.0f} steps; ")
    facts = [
        Fact(
            "A failure every",
            HOURS.show(model.mtbf_hours),
            if_known(expected, lambda count: f"{COUNT.show(count)} expected in this run"),
        ),
        Fact("Restart", SECONDS.show(model.restart_seconds)),
        Fact(
            "Checkpoint",
            BYTES.show(model.checkpoint_bytes),
            f"{BYTES.show(model.checkpoint_storage_bytes)} for the "
            f"{plan.scenario.checkpoints_kept:,} kept",
        ),
        Fact(
            "A save stalls",
            SECONDS.show(model.checkpoint_seconds),
            (model.checkpoint_mode or "given") + written,
        ),
        Fact(
            "Save every",
            SECONDS.show(model.checkpoint_interval_s),
            f"{steps}{three_digits(model.saves_per_day)} a day; "
            f"Young-Daly gives {SECONDS.show(model.young_daly_interval_s)}",
        ),
        Fact("Spare servers", f"{plan.cluster.spare_nodes:,}", spares),
    ]
    return [Section("Failures and checkpoints", [Facts(facts), *_where_time_goes(plan)])]


def _where_time_goes(plan: Plan) -> list[Part]:
    model, hours = plan.reliability, plan.finish.lost_hours
    rows = [
        ("Training (goodput)", DAYS.show(plan.schedule.training_days), SHARE.show(model.goodput))
    ]
    rows += [
        (LOSS_LABELS[cause], HOURS.show(hours[cause]), SHARE.show(share))
        for cause, share in model.lost_shares.items()
        if share
    ]
    parts: list[Part] = [Table(("Where the time goes", "Time", "Share"), rows, marked_row=0)]
    if model.goodput_is_given:
        parts.append(Paragraph("This goodput replaces the failure model above.", quiet=True))
    elif model.campaign_range != (1, 1):
        remark = Message(
            "Failures and checkpoints alone leave {}. Published campaigns lost more, to "
            "slow servers, evaluation and rollbacks; {--campaign-factor} 100% leaves that "
            "out.",
            SHARE.show(model.failure_goodput),
        )
        parts.append(Paragraph(remark, quiet=True))
    return parts


def site_sections(plan: Plan) -> list[Section]:
    power = plan.power
    if power.facility_kw is None:
        return [Section("Site", [*map(Paragraph, power.notes)])]

    def kw(value: float | None) -> str:
        return if_known(value, KW.show)

    facts = [
        Fact(
            "Peak, to provision",
            kw(power.facility_kw),
            f"GPUs {kw(power.gpu_kw)}; all computers {kw(power.it_kw)}; PUE {plan.scenario.pue:g}",
        ),
        Fact("The same as", f"{if_known(power.homes, COUNT.show)} US homes"),
        Fact(
            "Energy, to pay for",
            if_known(power.energy_mwh, MWH.show),
            f"at a mean of {kw(power.mean_kw)}; {_usd(plan.cost.electricity_usd)}",
        ),
        Fact(
            "Carbon",
            f"{if_known(power.carbon_tonnes, COUNT.show)} t CO2e",
            f"at {power.carbon_g_per_kwh:g} g/kWh ({power.region or 'given'})",
        ),
        Fact(
            "Racks of servers",
            f"{power.racks:,}",
            f"{power.servers_per_rack} x {kw(power.server_kw)} = {kw(power.kw_per_rack)} each; "
            f"limit {kw(power.rack_limit_kw)}",
        ),
        Fact("Cooling", power.cooling or "", f"most halls stop at {ORDINARY_RACK_KW} kW a rack"),
    ]
    return [Section("Site", [Facts(facts)])]


def fabric_sections(plan: Plan) -> list[Section]:
    fabric = plan.fabric
    if not fabric.endpoints:
        return [Section("Fabric", [Paragraph("None: the job fits in one server or fast domain.")])]
    planes = f" in {fabric.planes} planes" if fabric.planes > 1 else ""
    ratio = fabric.oversubscription
    facts = [
        Fact("Network", _NETWORKS[fabric.network], _TOPOLOGIES[fabric.topology]),
        Fact(
            "Per GPU",
            GBPS.show(fabric.nic_gbps),
            (f"oversubscribed {ratio:g}:1" if ratio > 1 else "full bandwidth") + planes,
        ),
        Fact("Switch", f"{fabric.switch_ports} x {fabric.link_gbps:g}G", fabric.switch),
        *_wiring(fabric),
    ]
    rows = [
        (
            item.name,
            f"{item.count:,}",
            _usd(item.unit_usd),
            _usd(item.usd),
            if_known(item.kw or None, KW.show),
        )
        for item in fabric.items
    ]
    rows.append(("In all", "", "", _usd(fabric.fabric_usd), KW.show(fabric.fabric_kw)))
    bill = Table(("Bill of materials", "Count", "Each", "Price", "Power"), rows, "l", len(rows) - 1)
    caveat = Message(
        "Network prices are rough: the table of prices ({--show cost}) dates them. NICs "
        "come with the servers."
    )
    return [Section("Fabric", [Facts(facts), bill, Paragraph(caveat, quiet=True)])]


def _wiring(fabric: Fabric) -> list[Fact]:
    if fabric.groups is None:
        tiers = {
            "leaf": fabric.leaf_switches,
            "spine": fabric.spine_switches,
            "core": fabric.core_switches,
        }
        shape = Fact("Tiers", str(fabric.tiers), f"switches: {_counts(tiers)}")
        inner, outer = "leaf to spine", "spine to core"
    else:
        shape = Fact("Groups", f"{fabric.groups:,}", f"{fabric.leaf_switches:,} switches in all")
        inner, outer = "within groups", "between groups"
    cables = {
        "to servers": fabric.node_cables,
        inner: fabric.leaf_cables,
        outer: fabric.upper_cables,
    }
    return [shape, Fact("GPUs wired", f"{fabric.endpoints:,}", f"cables: {_counts(cables)}")]


def cost_sections(plan: Plan) -> list[Section]:
    cost = plan.cost
    prices = Table(("Item", "Price", "Source"), [*map(_price_row, cost.prices)], "lll")
    return [Section("Rent", _rent(plan)), Section("Buy", _buy(plan)), Section("Prices", [prices])]


def _rent(plan: Plan) -> list[Part]:
    cost = plan.cost
    if cost.rental_usd is None:
        return [*map(Paragraph, cost.notes or ["No price is known."])]
    facts = [
        Fact(
            "GPUs",
            _usd(cost.rental_usd),
            f"{cost.billed_gpus:,} billed, at {_usd(cost.rental_usd_per_hour)} an hour",
        ),
        Fact("P10 to P90", between(cost.rental_usd_p10, cost.rental_usd_p90, USD.show)),
        Fact("Storage", _usd(cost.storage_usd), f"{if_known(cost.storage_tb, COUNT.show)} TB"),
        *(invoice_facts(plan) if cost.has_terms else [Fact("Invoice", _usd(cost.invoice_usd))]),
        Fact(
            "Term to reserve",
            if_known(cost.reservation_days, DAYS.show),
            f"covers P90; {_usd(cost.reservation_usd)} for the GPUs",
        ),
    ]
    return [Facts(facts)]


def _buy(plan: Plan) -> list[Part]:
    cost, scenario = plan.cost, plan.scenario
    if cost.capex_usd is None:
        return [
            Paragraph(Message("No purchase price is known: give {--gpu-price} or {--node-price}."))
        ]
    capital = {"servers": cost.servers_usd, "the rest": cost.other_capex_usd}
    if scenario.facility_capex_ratio is None:
        capital = {
            "servers": cost.servers_usd,
            "fabric": cost.fabric_usd,
            "storage": cost.storage_capex_usd,
        }
    facts = [Fact("Capital", _usd(cost.capex_usd), _amounts(capital))]
    if cost.owned_usd is None:
        return [
            Facts(facts),
            Paragraph(Message("The cost of running it needs the GPU's power: {--tdp-w}.")),
        ]
    life = f"{scenario.depreciation_years:g} years, with {SHARE.show(scenario.resale_share)} resale"
    yearly = (
        ("Depreciation", cost.depreciation_usd_per_year, f"over {life}"),
        ("Interest", cost.interest_usd_per_year, f"at {SHARE.show(scenario.interest_rate)}"),
        ("Facility", cost.colocation_usd_per_year, "colocation"),
        ("Operations", cost.operations_usd_per_year, "staff and upkeep"),
    )
    share = if_known(cost.electricity_share, lambda part: f"{SHARE.show(part)} of that")
    facts += [
        *(Fact(label, f"{_usd(usd)} a year", why) for label, usd, why in yearly if usd is not None),
        Fact(
            "This run's share",
            _usd(cost.owned_usd),
            f"{_usd(cost.owned_usd_per_gpu_hour)} per GPU-hour, "
            f"if the cluster is busy {SHARE.show(scenario.utilization)} of its life",
        ),
        Fact("Electricity", _usd(cost.electricity_usd), share),
    ]
    if cost.rental_usd is None:
        return [Facts(facts)]
    return [Facts(facts), Paragraph(_break_even(cost, scenario.utilization))]


def _break_even(cost: Cost, utilization: float) -> str:
    level, months = cost.break_even_utilization, cost.break_even_months
    if level is None or level > 1:
        return "At these prices renting wins, however busy the cluster is."
    sentence = f"Buying wins if the cluster is busy more than {SHARE.show(level)} of its life."
    if months is None or level > utilization:
        return sentence
    return (
        f"{sentence} At {SHARE.show(utilization)}, the rent saved repays the capital in "
        f"{three_digits(months)} months."
    )


def _price_row(price: PriceUsed) -> tuple[str, str, str]:
    source = price.source or "given"
    return price.label, f"{USD.show(price.usd)} per {price.per}", source


def _usd(value: float | None) -> str:
    return if_known(value, USD.show)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def _amounts(usd: dict[str, float | None]) -> str:
    return ", ".join(f"{name} {_usd(amount)}" for name, amount in usd.items())
