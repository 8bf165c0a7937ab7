"""A plan in phases, with the table that a compute grant asks for."""

from dataclasses import replace

from sixnd.messages import Message
from sixnd.planner.results.phases import PhasedPlan, Totals, broken_limits
from sixnd.site.allocation import GPU_HOUR, NODE_HOUR, in_units, unit_name
from sixnd.units import BYTES, COUNT, DAYS, SHARE, USD, WHOLE, counted, three_digits
from sixnd.views.render.document import Document, Headline, Paragraph, Section, Table, notes_section
from sixnd.views.render.wording import if_known
from sixnd.views.results.explanation import explanation

_NOTES_PER_PHASE = 2


def describe_phases(phased: PhasedPlan, explain: bool = False) -> Document:
    title = [Paragraph(phased.name, quiet=True)] if phased.name else []
    working = (
        replace(section, title=f"{plan.name}: {section.title}")
        for plan in (phased.phases if explain else ())
        for section in explanation(plan)
    )
    hint = Paragraph(
        Message("One phase in full: {--phase} NAME. For a grant request: -o request.md."),
        quiet=True,
    )
    return [
        Section("", [*title, Headline(headline(phased))]),
        Section("Each run", [_runs(phased), *_held(phased.totals)]),
        request(phased),
        *working,
        *notes_section(notes(phased)),
        Section("", [hint]),
    ]


def headline(phased: PhasedPlan) -> str:
    totals = phased.totals
    margin = f", with a margin of {SHARE.show(totals.margin)}," if totals.margin else ""
    rent = _for_what(phased)
    finish = f" The last ends on {totals.finish_date}." if totals.finish_date else ""
    hours = in_units(totals.allocation or totals.gpu_hours, totals.allocation_unit or GPU_HOUR)
    broken = "".join(f"{sentence} " for sentence in broken_limits(totals))
    return (
        f"{broken}{totals.runs:,} {'run takes' if totals.runs == 1 else 'runs take'}{margin} "
        f"{hours} and {DAYS.show(totals.days)} (P10-P90: "
        f"{DAYS.show(totals.days_p10)} to {DAYS.show(totals.days_p90)}) on up to {totals.gpus:,} "
        f"GPUs{rent}.{finish}"
    )


def _for_what(phased: PhasedPlan) -> str:
    totals, offer = phased.totals, phased.plan_file.scenario.offer
    if offer and totals.allocation and offer.billing_unit:
        return f" of {offer.title}"
    if totals.has_terms:
        return if_known(totals.invoice_usd, lambda usd: f", for an invoice of {USD.show(usd)}")
    return if_known(totals.rental_usd, lambda usd: f", for {USD.show(usd)} in rent")


def _held(totals: Totals) -> list[Paragraph]:
    if not (totals.held_gpus and totals.billed_days and totals.invoice_usd):
        return []
    due = if_known(totals.due_at_signing_usd, lambda usd: f", with {USD.show(usd)} due at signing")
    return [
        Paragraph(
            f"Holding {counted(totals.held_gpus, 'GPU')} for {DAYS.show(totals.billed_days)}, busy "
            f"or not, with storage, is an invoice of {USD.show(totals.invoice_usd)}{due}."
        )
    ]


def request(phased: PhasedPlan) -> Section:
    totals = phased.totals
    unit = totals.allocation_unit if totals.allocation_unit != NODE_HOUR else None
    charged = unit_name(unit or GPU_HOUR)  # a site may count GPU-hours in its own way
    rows = [
        [
            row.phase,
            *map(WHOLE.show, (row.runs, row.nodes)),
            *map(three_digits, (row.hours_per_run, row.node_hours)),
            three_digits((unit and row.allocation) or row.gpu_hours),
            BYTES.show(row.storage_bytes),
        ]
        for row in phased.grant
    ]

    def share_of_totals(label: str, runs: str, share: float) -> list[str]:
        whole = totals.node_hours, (unit and totals.allocation) or totals.gpu_hours
        hours = (three_digits(total * share) for total in whole)
        return [label, runs, "", "", *hours, BYTES.show(totals.storage_bytes * share)]

    if totals.margin:
        label = f"Margin, {SHARE.show(totals.margin)}"
        rows.append(share_of_totals(label, "", totals.margin / (1 + totals.margin)))
    rows.append(share_of_totals("Total", WHOLE.show(totals.runs), 1))
    heading = charged[0].upper() + charged[1:]
    columns = ("Phase", "Runs", "Nodes", "Hours per run", "Node-hours", heading, "Storage")
    parts = ", ".join(dict.fromkeys(row.gpu_name for row in phased.grant))
    caveat = (
        f"On {parts}. Hours are forecasts, with failures and saves. Storage is for checkpoints."
    )
    return Section(
        "Request", [Table(columns, rows, marked_row=len(rows) - 1), Paragraph(caveat, quiet=True)]
    )


def notes(phased: PhasedPlan) -> list[str]:
    """The notes on the whole, then each phase's gravest, with the phases that it holds for."""
    gravest = dict.fromkeys(
        note for plan in phased.phases for note in plan.notes[:_NOTES_PER_PHASE]
    )
    gravest |= dict.fromkeys(note for plan in phased.phases for note in plan.cost.notes)
    labelled = []
    for note in gravest:
        names = [str(plan.name) for plan in phased.phases if note in plan.notes]
        labelled.append(
            note if len(names) == len(phased.phases) else f"{', '.join(names)}: " + note
        )
    return [*phased.notes, *labelled]


def _runs(phased: PhasedPlan) -> Table:
    rows = [
        {
            "Phase": plan.name or "",
            "Model": plan.work.model + f", {plan.work.method}" * (plan.work.method != "full"),
            "Tokens": COUNT.show(plan.work.tokens - plan.workload.tokens_done),
            "Length": WHOLE.show(plan.work.seq_len),
            "GPUs": WHOLE.show(plan.cluster.gpus),
            "At once": WHOLE.show(row.at_once) if row.at_once > 1 else "",
            "MFU": SHARE.show(plan.speed.mfu),
            "Time": DAYS.show(plan.schedule.days),
            "Jobs": WHOLE.show(plan.allocation.jobs) if plan.allocation else "",
            "Rent": if_known(plan.cost.rental_usd, USD.show),
        }
        for plan, row in zip(phased.phases, phased.grant, strict=True)
    ]
    return replace(Table.of(rows), align="ll")
