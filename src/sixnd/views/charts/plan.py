"""The pictures of a plan, for the page and the report. None where there is nothing to show."""

from collections.abc import Callable, Sequence
from datetime import datetime, time, timedelta
from itertools import cycle, pairwise
from typing import Any

from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import Plan
from sixnd.scenario.work import MAX_DAYS
from sixnd.step.predict import MEMORY_PARTS, TIME_PARTS, Prediction
from sixnd.units import COUNT, DAYS, GIB, GPU_BYTES, SECONDS, SHARE, USD, WHOLE, counted
from sixnd.views.charts.style import (
    ACCENT,
    ALERT,
    BAND,
    SECOND,
    SERIES,
    TINT,
    Chart,
    Spec,
    axis,
    band,
    figure,
    hover,
    level,
    line,
    money_axis,
    ranked_bars,
    spot,
    time_unit,
    upright,
)
from sixnd.views.render.wording import LEAST_SHARE_SHOWN, span

_LABEL_LENGTH = 24
_MOST_BARS = 10
_CAPACITY = ("Capacity", ALERT)


def pictures(plan: Plan) -> list[Chart]:
    """Needs the studies of the subjects "sizes" and "cost"."""
    drawers: Sequence[Callable[[Plan], Chart | None]]
    drawers = (days_by_size, rent_by_size, step_time, memory, finish_spread, rent_or_buy)
    if plan.job.is_fine_tune:
        drawers = (memory, step_time, days_by_size)
    return [chart for draw in drawers if (chart := draw(plan))]


def days_by_size(plan: Plan) -> Chart | None:
    sizes, deadline = plan.sizes, plan.finish.deadline_days
    if len(sizes) < 2:
        return None
    unit, per_day = time_unit(max(size.days for size in sizes))
    gpus = [size.gpus for size in sizes]
    days, low, high = (
        [getattr(size, name) * per_day for size in sizes]
        for name in ("days", "days_p10", "days_p90")
    )
    texts = [f"{size.gpus:,} GPUs: {DAYS.show(size.days)}" for size in sizes]
    expected = plan.schedule.days
    is_under_line = deadline and expected <= deadline and plan.cluster.gpus > gpus[0]
    side = "bottom left" if is_under_line else "top right"
    traces = [
        band(gpus, low, high),
        line(gpus, days, ACCENT, mode="lines+markers", **hover(texts)),
        spot(plan.cluster.gpus, expected * per_day, DAYS.show(expected), side),
    ]
    marks = [level(deadline * per_day)] if deadline else []
    limits = [(f"Deadline, {DAYS.show(deadline)}", ALERT)] if deadline else []
    first, last = sizes[0], sizes[-1]
    return Chart(
        "days",
        "Time against cluster size",
        f"{DAYS.show(first.days)} on {counted(first.gpus, 'GPU')}; "
        f"{DAYS.show(last.days)} on {last.gpus:,}.",
        figure(traces, _gpu_axis(gpus), axis(unit, rangemode="tozero"), *marks),
        [("Expected", ACCENT), ("P10 to P90", BAND), *limits],
    )


def rent_by_size(plan: Plan) -> Chart | None:
    sizes, rent, budget = plan.sizes, plan.cost.rental_usd, plan.scenario.budget
    if len(sizes) < 2 or not rent:
        return None
    gpus, rents = [size.gpus for size in sizes], [size.rental_usd or 0 for size in sizes]
    texts = [
        f"{size.gpus:,} GPUs: {USD.show(usd)}, at {SHARE.show(size.mfu)} MFU and "
        f"{SHARE.show(size.goodput)} goodput"
        for size, usd in zip(sizes, rents, strict=True)
    ]
    height = "bottom" if budget and rent <= budget else "top"  # away from the budget's line
    side = f"{height} {'left' if plan.cluster.gpus > gpus[0] else 'right'}"
    traces = [
        line(gpus, rents, ACCENT, mode="lines+markers", **hover(texts)),
        spot(plan.cluster.gpus, rent, USD.show(rent), side),
    ]
    marks = [level(budget)] if budget else []
    limits = [(f"Budget, {USD.show(budget)}", ALERT)] if budget else []
    highest = 1.15 * max(*rents, budget or 0)
    dollars = money_axis([highest], range=[0, highest])
    return Chart(
        "rent",
        "Rent against cluster size",
        f"{USD.show(rents[0])} on {counted(gpus[0], 'GPU')}; "
        f"{USD.show(rents[-1])} on {gpus[-1]:,}.",
        figure(traces, _gpu_axis(gpus), dollars, *marks),
        [("Rent, with spares", ACCENT), *limits],
    )


def step_time(plan: Plan) -> Chart | None:
    step = plan.step
    if step is None:
        return None
    shares = {TIME_PARTS[part]: seconds / step.step_s for part, seconds in step.parts_s.items()}
    shown = sorted(
        (label for label in shares if shares[label] >= LEAST_SHARE_SHOWN),
        key=lambda label: -shares[label],
    )[:_MOST_BARS]
    values = [shares[label] for label in shown]
    return Chart(
        "step",
        "Where a step's time goes",
        f"A step of {plan.work.global_batch:,} sequences takes {SECONDS.show(step.step_s)}.",
        ranked_bars(shown, values, [f"{share:.1%}" for share in values]),
    )


def memory(plan: Plan) -> Chart:
    """By pipeline stage; without a layout, the model's state by ZeRO stage."""
    step, usable = plan.step, plan.memory.usable_bytes
    if step is None:
        return _state_by_zero_stage(plan)
    if len(step.stages) == 1:
        return _memory_by_part(step, usable)
    stages = [str(stage.stage) for stage in step.stages]
    parts = [
        (label, colour, held)
        for (part, label), colour in zip(MEMORY_PARTS.items(), cycle(SERIES))
        if any(held := [stage.parts_bytes[part] for stage in step.stages])
    ]
    traces = [_memory_bars(stages, *part) for part in parts]
    return Chart(
        "memory",
        "Memory by pipeline stage",
        f"The fullest GPU, in stage {step.worst_stage}, {_needs(step, usable)}",
        figure(
            traces,
            axis("Stage", type="category"),
            axis("GiB", range=[0, 1.05 * max(usable, step.peak_bytes) / GIB]),
            level(usable / GIB),
            barmode="stack",
            bargap=0.3 if len(stages) > 2 else 0.6,
        ),
        [*((label, colour) for label, colour, _ in parts), _CAPACITY],
    )


def _memory_by_part(step: Prediction, usable: float) -> Chart:
    held = {MEMORY_PARTS[part]: size for part, size in step.parts_bytes.items() if size}
    labels = sorted(held, key=lambda label: -held[label])
    sizes = [held[label] / GIB for label in labels]
    bars = ranked_bars(labels, sizes, [f"{size:.1f}" for size in sizes])
    return Chart("memory", "Memory on each GPU, in GiB", f"It {_needs(step, usable)}", bars)


def _needs(step: Prediction, usable: float) -> str:
    return f"needs {GPU_BYTES.show(step.peak_bytes)} of {GPU_BYTES.show(usable)}."


def finish_spread(plan: Plan) -> Chart | None:
    finish = plan.finish
    if not finish.histogram_shares:
        return None
    bins = list(pairwise(finish.histogram_edges_days))
    middles = [(low + high) / 2 for low, high in bins]
    title, place = _finish_axis(plan)
    texts = [
        f"{share:.1%} finish in {DAYS.show(low)} to {DAYS.show(high)}"
        for (low, high), share in zip(bins, finish.histogram_shares, strict=True)
    ]
    colours = [ACCENT if finish.days_p10 <= days <= finish.days_p90 else TINT for days in middles]
    bars = {"type": "bar", "x": list(map(place, middles)), "y": finish.histogram_shares}
    likely = span(finish.days_p10, finish.days_p90, DAYS.show) or DAYS.show(finish.days_p50)
    caption = f"Eight runs in ten finish in {likely}."
    deadline, marks = finish.deadline_days, []
    if deadline and finish.chance_of_deadline is not None:
        caption += f" The deadline has a chance of {finish.chance_of_deadline:.0%}."
        width = bins[-1][1] - bins[0][0]
        if bins[0][0] - width <= deadline <= bins[-1][1] + width:
            marks.append(upright(place(deadline), "deadline"))
    return Chart(
        "finish",
        "When it may finish",
        caption,
        figure(
            [bars | {"marker": {"color": colours}} | hover(texts)],
            axis(title),
            axis("Share of runs", tickformat=".0%"),
            *marks,
            bargap=0.12,
        ),
        [("P10 to P90", ACCENT), ("The rest", TINT)],
    )


def rent_or_buy(plan: Plan) -> Chart | None:
    rented, even = plan.cost.total_usd, plan.cost.break_even_utilization
    if not plan.ownership or not rented or plan.scenario.offer:
        return None
    shares = [option.utilization for option in plan.ownership]
    owned = [option.owned_usd for option in plan.ownership]
    texts = [
        f"Bought, and busy {SHARE.show(share)} of the time: {USD.show(usd)}"
        for share, usd in zip(shares, owned, strict=True)
    ]
    rent_texts = [f"Rented, with storage: {USD.show(rented)}"] * len(shares)
    traces = [
        line(shares, [rented] * len(shares), SECOND, **hover(rent_texts)),
        line(shares, owned, ACCENT, **hover(texts)),
    ]
    caption = "Renting is cheaper, however busy a bought cluster would be."
    if even is not None and even <= 1:
        caption = f"Buying wins if the cluster has work for over {SHARE.show(even)} of its life."
        if even >= shares[0]:
            side = "top right" if even < 0.7 else "bottom left"
            traces.append(spot(even, rented, f"even at {SHARE.show(even)}", side))
    highest = min(1.1 * max(*owned, rented), 2.5 * max(rented, owned[-1]))
    return Chart(
        "buy",
        "Rent against buy",
        caption,
        figure(
            traces,
            axis("Utilisation of a bought cluster", tickformat=".0%", range=[0, 1.03]),
            money_axis([highest], range=[0, highest]),
        ),
        [("This run, bought", ACCENT), ("Rented, with storage", SECOND)],
    )


def hours_by_phase(phased: PhasedPlan) -> Chart:
    rows = sorted(phased.grant, key=lambda row: -row.gpu_hours)[:_MOST_BARS]
    hours = [row.gpu_hours for row in rows]
    return Chart(
        "phases",
        "GPU-hours by phase",
        "All runs of a phase together, before any margin. At most ten phases are shown.",
        ranked_bars([row.phase[:_LABEL_LENGTH] for row in rows], hours, [*map(COUNT.show, hours)]),
    )


def _state_by_zero_stage(plan: Plan) -> Chart:
    held, usable = plan.memory.state_bytes_per_gpu_by_zero, plan.memory.usable_bytes
    places = [f"ZeRO-{stage}<br>{GPU_BYTES.show(size)}" for stage, size in enumerate(held)]
    return Chart(
        "memory",
        "Model state on each GPU",
        "With data parallelism alone, before activations. A given speed has no layout.",
        figure(
            [_memory_bars(places, "State", ACCENT, held)],
            axis(),
            axis("GiB", range=[0, 1.12 * max(usable, *held) / GIB]),
            level(usable / GIB),
            bargap=0.45,
        ),
        [("State", ACCENT), _CAPACITY],
    )


def _memory_bars(places: Sequence[str], label: str, colour: str, held: Sequence[float]) -> Spec:
    bars = {"type": "bar", "x": places, "y": [size / GIB for size in held]}
    texts = [f"{label}: {GPU_BYTES.show(size)}" for size in held]
    return bars | {"marker": {"color": colour, "line": {"width": 0}}} | hover(texts)


def _gpu_axis(gpus: Sequence[int]) -> Spec:
    return axis("GPUs", type="log", tickvals=gpus, ticktext=list(map(WHOLE.show, gpus)))


def _finish_axis(plan: Plan) -> tuple[str, Callable[[float], Any]]:
    """The title, and the place of a number of days: a date where the run has a start."""
    finish = plan.finish
    if finish.start and finish.histogram_edges_days[-1] < MAX_DAYS:
        start = datetime.combine(finish.start, time())
        return "Finish date", lambda days: (start + timedelta(days)).isoformat(" ", "seconds")
    unit, per_day = time_unit(finish.days_p50)
    return f"{unit} from the start", lambda days: days * per_day
