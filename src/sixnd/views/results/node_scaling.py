"""The table of time and efficiency at several node counts."""

from sixnd.messages import Message
from sixnd.planner.results.node_scaling import NodeScaling
from sixnd.units import COUNT, DAYS, SECONDS, WHOLE, three_digits
from sixnd.views.render.document import Document, Paragraph, Section, Table

_PREDICTED = Message(
    "These figures are predicted, not measured. Committees ask for measurements: run a few "
    "steps at two of these sizes, and give the logs as {--calibration}."
)
_CALIBRATED = "These figures are predictions, corrected by your own measured runs."


def scaling_sections(scaling: NodeScaling | None) -> Document:
    if scaling is None:
        return []
    rows = [
        {
            "Nodes": WHOLE.show(count.nodes),
            "GPUs": WHOLE.show(count.gpus),
            "Step": SECONDS.show(count.step_s),
            "Speed-up": three_digits(count.speed_up),
            "Efficiency": f"{count.efficiency:.0%}",
            "Whole run": DAYS.show(count.days),
            "Node-hours": COUNT.show(count.node_hours),
        }
        for count in scaling.counts
    ]
    planned = (n for n, count in enumerate(scaling.counts) if count.gpus == scaling.planned_gpus)
    about = (
        f"Strong scaling of {scaling.name}, at {scaling.global_batch:,} sequences a step, with the "
        "best layout for each size. The whole run also has a typical team's slower steps, "
        "failures, saves and other lost time. "
    )
    origin, caveat = (
        ("calibrated", _CALIBRATED) if scaling.is_calibrated else ("predicted", _PREDICTED)
    )
    parts = Table.of(rows, next(planned, None)), Paragraph(about + caveat, quiet=True)
    return [Section(f"Scaling across nodes ({origin})", parts)]
