"""A plan on one screen: a sentence, the figures behind it, and what to watch."""

from collections.abc import Iterable, Iterator
from textwrap import wrap

from sixnd.job.job import name_layout, name_options
from sixnd.messages import Message
from sixnd.planner.results.phases import PhasedPlan
from sixnd.planner.results.plan import Plan, Verdict
from sixnd.reliability.goodput import NO_PROGRESS_GOODPUT
from sixnd.units import (
    BYTES,
    COUNT,
    DAYS,
    FLOPS,
    GBPS,
    GPU_BYTES,
    HOURS,
    KW,
    MWH,
    SECONDS,
    SHARE,
    USD,
    counted,
    shown_in,
    three_digits,
)
from sixnd.views.render.document import (
    Document,
    Fact,
    Facts,
    Headline,
    Paragraph,
    Section,
    notes_section,
)
from sixnd.views.render.wording import between, if_known, rough_share
from sixnd.views.results.invoice import counts_its_own_way, exceeded, for_what, payment_facts
from sixnd.views.results.tuning import data_of, tuning_facts

MAX_NOTES = 4
_AS_PLANNED = 0.99
_LINES, _TUNING_LINES = 32, 18  # of a first screen that is 100 columns wide
_COLUMNS, _FRAME_LINES = 100, 5  # the blank lines, the title of the notes and the hint


def describe(result: Plan | PhasedPlan, explain: bool = False) -> Document:
    with shown_in(result.plan_file.scenario.money):
        if isinstance(result, Plan):
            return _describe_run(result, explain)
        from sixnd.views.results.phases import describe_phases

        return describe_phases(result, explain)


def _describe_run(result: Plan, explain: bool) -> Document:
    shows_sizes = result.solved_for == "sizes" and not result.job.is_fine_tune
    subjects = dict.fromkeys((*(["sizes"] if shows_sizes else []), *result.subjects))
    notes = result.notes if "notes" in subjects else _fitting_notes(result)
    document = [
        summary(result),
        Section("", [Facts(list(key_facts(result)))]),
        *(_detail(result, subjects, explain) if subjects or explain else ()),
        *notes_section(notes),
    ]
    if result.subjects or explain:
        return document
    hidden = len(result.notes) - len(notes)
    if _lines_left(result) < sum(_lines(note, 4) for note in notes):  # no room for the hint
        return document
    more = Message("{} more with {--show notes}. ", hidden) if hidden else ""
    hint = Message("{}Detail: {--show speed,memory,cost} or all; {--explain}.", more)
    return [*document, Section("", [Paragraph(hint, quiet=True)])]


def _detail(plan: Plan, subjects: Iterable[str], explain: bool) -> Document:
    # Imported here, since most answers are the first screen alone and should come at once.
    from sixnd.views.results.explanation import explanation
    from sixnd.views.results.subjects import sections_on

    opened = [section for subject in subjects for section in sections_on(subject, plan)]
    return [*opened, *(explanation(plan) if explain else ())]


def summary(plan: Plan) -> Section:
    title = [Paragraph(plan.name[:100], quiet=True)] if plan.name else []
    return Section("", [*title, Headline(headline(plan))])


def headline(plan: Plan) -> str:
    sentence = ": ".join(filter(None, (_overflow(plan) or _verdict(plan), _answer(plan))))
    starts_with_name = plan.scenario.model and sentence.startswith(_model(plan))
    return sentence if starts_with_name else sentence[0].upper() + sentence[1:]


def _answer(plan: Plan) -> str:
    cluster = f"{plan.cluster.gpus:,} x {plan.cluster.gpu_name}"
    model, tokens = _model(plan), data_of(plan)
    time = DAYS.show(plan.schedule.days) + _days_range(plan)
    rent = for_what(plan)
    if plan.reliability.goodput < NO_PROGRESS_GOODPUT and not plan.reliability.goodput_is_given:
        return (
            f"on {cluster}, {model} makes almost no progress: failures come faster than recovery."
        )
    match plan.solved_for:
        case "gpus" if plan.verdict and plan.verdict.meets_deadline:
            return f"it takes {cluster} to train {model} on {tokens} in {time}{rent}."
        case "gpus":
            return f"at the fastest, {cluster} train {model} on {tokens} in {time}{rent}."
        case "tokens":
            return f"{cluster} can train {model} on {tokens} in {time}{rent}."
        case "params":
            size = COUNT.show(plan.work.params)
            return (
                f"the largest model that {cluster} train on {tokens} in {time} has {size} "
                f"parameters{rent}."
            )
        case "params and tokens":
            return f"the best use of {cluster} for {time} is {model} on {tokens}{rent}."
    return f"{model} on {tokens} takes {time} on {cluster}{rent}."


def _overflow(plan: Plan) -> str:
    """Only a given speed gets this far without room for the model."""
    fewest = counted(plan.memory.min_gpus_for_state, "GPU")
    return "" if plan.memory.fits else f"it does not fit, and needs at least {fewest}. If it did"


def _verdict(plan: Plan) -> str:
    """The limits that the plan breaks or, if that was the question, the deadline that it meets."""
    verdict, confidence = plan.verdict, plan.scenario.confidence
    if verdict is None:
        return ""
    was_asked = plan.solved_for == "verdict"
    clauses = broken_limits(verdict)
    if verdict.meets_deadline is False and not was_asked:
        del clauses[:1]  # a deadline that no cluster meets is the error's to tell
    if was_asked and not clauses:
        deadline = if_known(verdict.deadline_days, DAYS.show)
        margin = if_known(verdict.margin_days, DAYS.show)
        clauses = [f"the deadline of {deadline} holds, with {margin} to spare"]
    opening = f"at {SHARE.show(confidence)} confidence " if confidence and clauses else ""
    return opening + " and ".join(clauses)


def broken_limits(verdict: Verdict) -> list[str]:
    limits = (
        ("the deadline of {} is missed by {}", DAYS, verdict.deadline_days, verdict.margin_days),
        ("the budget of {} is exceeded by {}", USD, verdict.budget_usd, verdict.margin_usd),
        ("the cap of {} is exceeded by {}", KW, verdict.power_cap_kw, verdict.margin_kw),
    )
    return [
        clause.format(unit.show(limit), unit.show(-margin))
        for clause, unit, limit, margin in limits
        if limit and margin and margin < 0
    ] + exceeded(verdict.hour_budget)


def key_facts(plan: Plan) -> Iterator[Fact]:
    if plan.job.is_fine_tune:
        yield from tuning_facts(plan)
        yield from _finish(plan)
        yield from payment_facts(plan)
        return
    yield from _work(plan)
    yield from _cluster(plan)
    yield from _time(plan)
    yield from _finish(plan)
    yield from _money(plan)


def _model(plan: Plan) -> str:
    if plan.scenario.has_shape:
        return plan.work.model[:60]
    size = COUNT.show(plan.work.params)
    article = "an" if size[0] == "8" or size.split(".")[0].rstrip("kMBT") in ("11", "18") else "a"
    return f"{article} {size} model"


def _days_range(plan: Plan) -> str:
    schedule = plan.schedule
    low, high = DAYS.show(schedule.days_p10), DAYS.show(schedule.days_p90)
    if low == high:
        return ""
    same_unit = low.split()[-1] == high.split()[-1] == DAYS.show(schedule.days).split()[-1]
    if same_unit:
        low, high = low.split()[0], high.split()[0]
    return f" (P10-P90: {low} to {high})"


def _work(plan: Plan) -> Iterator[Fact]:
    work, shape = plan.work, plan.job.architecture
    about = [f"{COUNT.show(work.active_params)} active"] * (work.active_params < work.params)
    if plan.scenario.has_shape:
        about.append(f"{len(shape.blocks)} layers")
    if plan.job.method.trains_adapters:
        about.append(f"{work.method} trains {COUNT.show(work.trainable_params)}")
    elif work.mtp_params:
        about.append(f"{COUNT.show(work.mtp_params)} more for multi-token prediction")
    yield Fact("Model", f"{COUNT.show(work.params)} parameters", "; ".join(about))
    batch = f"{work.global_batch:,} x {work.seq_len:,} tokens"
    origin = "given" if plan.workload.batch.exact else "default"
    steps = f"{COUNT.show(work.steps)} steps of {batch} ({origin} batch)"
    yield Fact("Work", f"{FLOPS.show(work.flops)} FLOPs", steps)


def _cluster(plan: Plan) -> Iterator[Fact]:
    cluster, speed, memory = plan.cluster, plan.speed, plan.memory
    nodes = counted(cluster.nodes, "node")
    nodes += f" and {cluster.spare_nodes:,} spare" if cluster.spare_nodes else ""
    if plan.solved_for in ("gpus", "verdict") and plan.verdict and plan.verdict.meets_deadline:
        needed = f"at this speed the deadline needs {counted(cluster.gpus_needed or 0, 'GPU')}"
        if plan.layout:  # another size has another layout, and so another speed
            needed = "the smallest usual size that is on time" if plan.solved_for == "gpus" else ""
        nodes += f"; {needed}" if needed else ""
    yield Fact("Cluster", counted(cluster.gpus, "GPU"), nodes)

    spread = f" ({between(speed.mfu_p10, speed.mfu_p90, rough_share)})" if plan.layout else ""
    rates = (
        f"{COUNT.show(speed.tokens_per_s_per_gpu)} tokens/s/GPU; "
        f"{three_digits(speed.cluster_pflops)} PFLOP/s"
    )
    yield Fact("Speed", f"{SHARE.show(speed.mfu)} MFU", f"{speed.origin}{spread}; {rates}")
    state = f"{BYTES.show(memory.state_bytes)} of state"
    if plan.layout and plan.chosen_layout and memory.peak_bytes:
        yield Fact(
            "Layout",
            f"{plan.layout.framework}, {plan.layout.precision}",
            ", ".join([name_layout(plan.chosen_layout), *name_options(plan.layout.options)]),
        )
        if fastest := plan.layout.fastest:
            about = f"{fastest.name}; {GPU_BYTES.show(fastest.peak_bytes)}"
            yield Fact("Fastest", f"{fastest.speed_factor - 1:+.1%} in speed", about)
        capacity = f"predicted peak, of {GPU_BYTES.show(memory.usable_bytes)}; {state} in all"
        yield Fact("Memory", f"{GPU_BYTES.show(memory.peak_bytes)} per GPU", capacity)
    else:
        room = f"the cluster has {BYTES.show(memory.cluster_bytes)}"
        held = "the part on GPUs" if memory.host_bytes_per_node else "it"
        room += f"; {held} fills {counted(memory.min_gpus_for_state, 'GPU')}"
        yield Fact("Memory", state, room)
    if usual := plan.indicative:
        network = GBPS.show(float(f"{usual.mean_network_gbps:.3g}"))
        yield Fact(
            "Indicative",
            f"{SHARE.show(usual.hfu)} HFU",
            f"{GPU_BYTES.show(usual.activation_bytes)} of activations and "
            f"{network} for each GPU, with {usual.layout}",
        )


def _time(plan: Plan) -> Iterator[Fact]:
    failures, schedule = plan.reliability, plan.schedule
    checkpoint = BYTES.show(failures.checkpoint_bytes)
    if failures.goodput_is_given:
        origin = "ideal" if plan.execution.level == "ideal" else "measured"
        detail = f"{'given' if plan.scenario.goodput else origin}; a checkpoint is {checkpoint}"
    else:
        detail = (
            f"predicted; a failure every {HOURS.show(failures.mtbf_hours)}; "
            f"save {checkpoint} every {SECONDS.show(failures.checkpoint_interval_s)}"
        )
    yield Fact("Goodput", SHARE.show(failures.goodput), detail)
    yield Fact(
        "Time",
        DAYS.show(schedule.days),
        f"{DAYS.show(schedule.training_days)} in steps; {DAYS.show(schedule.ideal_days)} at peak"
        + f"; {COUNT.show(schedule.gpu_hours)} GPU-hours" * (not counts_its_own_way(plan)),
    )
    yield from _execution(plan)


def _execution(plan: Plan) -> Iterator[Fact]:
    execution = plan.execution
    if not execution.expert_days or execution.expert_days > _AS_PLANNED * plan.schedule.days:
        return
    slower = f"steps {1 - execution.step_factor:.0%} slower than the best layout's; "
    lost = f"{execution.lost_share:.0%} lost between steps"
    yield Fact("Execution", "typical", slower * (execution.step_factor < _AS_PLANNED) + lost)
    usd = execution.expert_invoice_usd if plan.cost.has_terms else execution.expert_rental_usd
    rent = if_known(usd, lambda usd: f"{USD.show(usd)}, ")
    remark = Message("{}if tuned and well run ({--execution expert})", rent)
    yield Fact("Expert", DAYS.show(execution.expert_days), remark)


def _finish(plan: Plan) -> Iterator[Fact]:
    finish = plan.finish
    if finish.confidence and finish.days_at_confidence:
        yield Fact(
            "Planned for",
            DAYS.show(finish.days_at_confidence),
            f"with a chance of {SHARE.show(finish.confidence)}",
        )
    if finish.date_p50:
        yield Fact(
            "Finish",
            str(finish.date_p50),
            f"P10-P90: {finish.date_p10} to {finish.date_p90 or 'never'}",
        )


def _money(plan: Plan) -> Iterator[Fact]:
    power, cost = plan.power, plan.cost
    if power.facility_kw is not None and power.energy_mwh is not None:
        homes = f"to provision, as for {counted(float(f'{power.homes or 0:.3g}'), 'home')}"
        yield Fact(
            "Power", KW.show(power.facility_kw), f"{homes}; {MWH.show(power.energy_mwh)} used"
        )
    yield from payment_facts(plan)
    if plan.scenario.offer:  # it is not for sale
        return
    if cost.capex_usd is not None and cost.servers_usd is not None:
        servers = f"{USD.show(cost.servers_usd)} of it servers"
        share = if_known(cost.owned_usd, lambda usd: f"; this run's share {USD.show(usd)}")
        yield Fact("Or buy", USD.show(cost.capex_usd), servers + share)
    if cost.electricity_usd is not None:
        share = (
            f"{SHARE.show(cost.electricity_share)} of the run's cost when owned"
            if cost.electricity_share
            else "when owned"
        )
        yield Fact("Electricity", USD.show(cost.electricity_usd), share)


def _fitting_notes(plan: Plan) -> tuple[str, ...]:
    left = _lines_left(plan)
    for count, note in enumerate(plan.notes):
        left -= _lines(note, 4)
        if count == MAX_NOTES or (left < 0 and count):
            return plan.notes[:count]
    return plan.notes


def _lines_left(plan: Plan) -> int:
    """For notes, on the first screen."""
    facts = list(key_facts(plan))
    indent = max(len(each.label) for each in facts) + max(len(each.value) for each in facts) + 4
    left = (_TUNING_LINES if plan.job.is_fine_tune else _LINES) - _FRAME_LINES - bool(plan.name)
    remarks = sum(_lines(each.remark, min(indent, 60)) for each in facts)
    return left - _lines(headline(plan), 0) - remarks


def _lines(text: str, indent: int) -> int:
    return max(1, len(wrap(text, _COLUMNS - indent, break_on_hyphens=False)))
