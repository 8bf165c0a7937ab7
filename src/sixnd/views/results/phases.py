"""A plan in phases, with the table that a compute grant asks for."""

from dataclasses import replace

from sixnd.messages import Message
from sixnd.planner.results.phases import PhasedPlan, broken_limits
from sixnd.units import BYTES, COUNT, DAYS, SHARE, USD, WHOLE, three_digits
from sixnd.views.render.document import Document, Headline, Paragraph, Section, Table, notes_section
from sixnd.views.render.wording import or_dash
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
        Section("Each run", [_runs(phased)]),
        request(phased),
        *working,
        *notes_section(notes(phased)),
        Section("", [hint]),
    ]


def headline(phased: PhasedPlan) -> str:
    totals = phased.totals
    margin = f", with a margin of {SHARE.show(totals.margin)}," if totals.margin else ""
    rent = "" if totals.rental_usd is None else f", for {USD.show(totals.rental_usd)} in rent"
    finish = f" The last ends on {totals.finish_date}." if totals.finish_date else ""
    broken = "".join(f"{sentence} " for sentence in broken_limits(totals))
    return (
        f"{broken}{totals.runs:,} {'run takes' if totals.runs == 1 else 'runs take'}{margin} "
        f"{COUNT.show(totals.gpu_hours)} GPU-hours and {DAYS.show(totals.days)} (P10-P90: "
        f"{DAYS.show(totals.days_p10)} to {DAYS.show(totals.days_p90)}) on up to {totals.gpus:,} "
        f"GPUs{rent}.{finish}"
    )


def request(phased: PhasedPlan) -> Section:
    totals = phased.totals
    rows = [
        [
            row.phase,
            *map(WHOLE.show, (row.runs, row.nodes)),
            *map(three_digits, (row.hours_per_run, row.node_hours, row.gpu_hours)),
            BYTES.show(row.storage_bytes),
        ]
        for row in phased.grant
    ]

    def share_of_totals(label: str, runs: str, share: float) -> list[str]:
        hours = (three_digits(total * share) for total in (totals.node_hours, totals.gpu_hours))
        return [label, runs, "", "", *hours, BYTES.show(totals.storage_bytes * share)]

    if totals.margin:
        label = f"Margin, {SHARE.show(totals.margin)}"
        rows.append(share_of_totals(label, "", totals.margin / (1 + totals.margin)))
    rows.append(share_of_totals("Total", WHOLE.show(totals.runs), 1))
    columns = ("Phase", "Runs", "Nodes", "Hours per run", "Node-hours", "GPU-hours", "Storage")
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
        (
            plan.name or "",
            plan.work.model + ("" if plan.work.method == "full" else f", {plan.work.method}"),
            COUNT.show(plan.work.tokens),
            WHOLE.show(plan.work.seq_len),
            WHOLE.show(plan.cluster.gpus),
            SHARE.show(plan.speed.mfu),
            DAYS.show(plan.schedule.days),
            or_dash(plan.cost.rental_usd, USD.show),
        )
        for plan in phased.phases
    ]
    return Table(("Phase", "Model", "Tokens", "Length", "GPUs", "MFU", "Time", "Rent"), rows, "ll")
