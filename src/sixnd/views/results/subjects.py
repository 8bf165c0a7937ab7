"""The subjects of a plan that open on request."""

from collections.abc import Callable

from sixnd.messages import Message
from sixnd.planner.results.plan import Plan
from sixnd.units import (
    BYTES,
    COUNT,
    DAYS,
    FLOPS,
    GBPS,
    GPU_BYTES,
    KW,
    SECONDS,
    SHARE,
    USD,
    WHOLE,
    counted,
    three_digits,
)
from sixnd.views.render.document import Document, Fact, Facts, Paragraph, Part, Section, Table
from sixnd.views.render.wording import DASH, between, or_dash
from sixnd.views.results import layouts, site
from sixnd.views.results.explanation import assumptions
from sixnd.views.results.scale import scaling_facts

_NETWORK_NOT_FOLLOWED = (
    "A given speed does not follow the network. Leave it out to see what each costs in time."
)


def sections_on(subject: str, plan: Plan) -> Document:
    return _SUBJECTS[subject](plan)


def speed(plan: Plan) -> Document:
    speed, work, precision = plan.speed, plan.work, plan.job.software.precision.upper()
    per_token = f"{COUNT.show(work.flops / work.tokens)} FLOPs a token"
    facts = [
        Fact(
            "MFU",
            SHARE.show(speed.mfu),
            f"{per_token} over the dense 16-bit peak of {plan.job.machine.gpu.bf16_tflops:,g} "
            "TFLOP/s",
        ),
        Fact(
            "With causal attention",
            SHARE.show(speed.mfu_causal_attention),
            f"as Megatron counts; adds {FLOPS.show(work.attention_flops)} FLOPs",
        ),
        Fact(
            "With full attention",
            SHARE.show(speed.mfu_full_attention),
            "as PaLM and TorchTitan count",
        ),
        Fact(f"Of the {precision} peak", SHARE.show(speed.mfu_of_precision_peak)),
    ]
    if speed.hfu:
        facts.append(
            Fact("HFU", SHARE.show(speed.hfu), "with all that is computed, recomputation too")
        )
    facts += [
        Fact(
            "Per GPU",
            f"{three_digits(speed.effective_tflops)} TFLOP/s",
            f"{COUNT.show(speed.tokens_per_s_per_gpu)} tokens/s",
        ),
        Fact(
            "Cluster",
            f"{three_digits(speed.cluster_pflops)} PFLOP/s",
            f"of {three_digits(speed.peak_pflops)} at peak; {COUNT.show(speed.tokens_per_s)} "
            "tokens/s",
        ),
        Fact("Step", SECONDS.show(plan.schedule.step_s)),
    ]
    step = [layouts.step_time(plan.step)] if plan.step else []
    return [Section("Speed", [Facts(facts)]), *step, *published_runs(plan)]


def published_runs(plan: Plan) -> Document:
    rows = [
        (
            run.model,
            run.gpu,
            run.precision,
            run.framework,
            WHOLE.show(run.gpus),
            WHOLE.show(run.seq_len),
            SHARE.show(run.mfu),
        )
        for run in plan.nearest_runs
    ]
    table = Table(("Model", "GPU", "Precision", "Framework", "GPUs", "Length", "MFU"), rows, "llll")
    sources = (Paragraph(f"{run.id}: {run.source}", quiet=True) for run in plan.nearest_runs)
    return [Section("Nearest published runs", [table, *sources])] if rows else []


def memory(plan: Plan) -> Document:
    memory = plan.memory
    state = [
        Fact("Weights", BYTES.show(memory.weights_bytes)),
        Fact("Gradients", BYTES.show(memory.gradients_bytes)),
        Fact(
            "Optimizer",
            BYTES.show(memory.optimizer_bytes),
            "in host memory" if plan.scenario.optimizer_offload else "",
        ),
        Fact(
            "In all",
            BYTES.show(memory.state_bytes),
            f"of {BYTES.show(memory.cluster_bytes)} in the cluster; fills "
            f"{counted(memory.min_gpus_for_state, 'GPU')}",
        ),
        Fact("Checkpoint", BYTES.show(plan.reliability.checkpoint_bytes)),
    ]
    rows = [
        (f"ZeRO-{stage}", GPU_BYTES.show(held), SHARE.show(held / memory.usable_bytes))
        for stage, held in enumerate(memory.state_bytes_per_gpu_by_zero)
    ]
    sharded = Table(
        ("Data parallel alone", "State per GPU", f"Of {GPU_BYTES.show(memory.usable_bytes)}"), rows
    )
    by_stage = [layouts.memory_by_stage(plan.step, memory.usable_bytes)] if plan.step else []
    return [Section("Model state", [Facts(state), sharded]), *by_stage]


def sizes(plan: Plan) -> Document:
    rows = [
        (
            *map(WHOLE.show, (size.gpus, size.nodes, size.global_batch)),
            *map(SHARE.show, (size.mfu, size.goodput)),
            *map(DAYS.show, (size.days, size.days_p90)),
            or_dash(size.facility_kw, KW.show),
            or_dash(size.invoice_usd if plan.cost.has_terms else size.rental_usd, USD.show),
        )
        for size in plan.sizes
    ]
    own = next((row for row, size in enumerate(plan.sizes) if size.gpus == plan.cluster.gpus), None)
    money = "Invoice" if plan.cost.has_terms else "Rent"
    columns = ("GPUs", "Nodes", "Batch", "MFU", "Goodput", "Time", "P90", "Power", money)
    title = (
        Message("Other sizes; choose with {--gpus} or {--days}")
        if plan.solved_for == "sizes"
        else "Other sizes"
    )
    return [Section(title, [Table(columns, rows, "r", own)])]


def finish(plan: Plan) -> Document:
    finish, cost = plan.finish, plan.cost
    percentiles = (
        ("P10", finish.days_p10, finish.date_p10, cost.rental_usd_p10),
        ("P50", finish.days_p50, finish.date_p50, cost.rental_usd_p50),
        ("P90", finish.days_p90, finish.date_p90, cost.rental_usd_p90),
    )
    facts = [
        Fact(
            label,
            DAYS.show(days),
            "; ".join(filter(None, (str(day or ""), USD.show(usd) if usd else ""))),
        )
        for label, days, day, usd in percentiles
    ]
    if finish.deadline_days and finish.chance_of_deadline is not None:
        in_time = f"of finishing within {DAYS.show(finish.deadline_days)}"
        facts.append(Fact("Chance", f"{finish.chance_of_deadline:.0%}", in_time))
    return [Section("Finish", [Facts(facts)])]


def sensitivity(plan: Plan) -> Document:
    rows = [
        (
            swing.label,
            f"{swing.low_shown} to {swing.high_shown}",
            between(swing.days_at_low, swing.days_at_high, three_digits),
            between(swing.rental_usd_at_low, swing.rental_usd_at_high, USD.show) or DASH,
        )
        for swing in plan.sensitivity
    ]
    table = Table(("Input", "From, to", "Days", "Rent"), rows)
    return [Section("What moves the answer most", [table])]


def fabric(plan: Plan) -> Document:
    return [*site.fabric_sections(plan), *networks(plan)]


def networks(plan: Plan) -> Document:
    if not plan.networks or not plan.fabric.endpoints:
        return []
    rows = [
        (
            GBPS.show(option.nic_gbps),
            f"{option.oversubscription:g}:1",
            DAYS.show(option.days),
            or_dash(option.rental_usd, USD.show),
            or_dash(option.fabric_usd, USD.show),
        )
        for option in plan.networks
    ]
    wired = [(option.nic_gbps, option.oversubscription) for option in plan.networks]
    own = (plan.cluster.nic_gbps, plan.fabric.oversubscription)
    columns = ("Per GPU", "Oversubscribed", "Time", "Rent", "Fabric to buy")
    parts: list[Part] = [Table(columns, rows, "r", wired.index(own) if own in wired else None)]
    if plan.speed.mean_network_gbps is None:
        parts.append(Paragraph(_NETWORK_NOT_FOLLOWED, quiet=True))
    else:
        need = (
            f"This layout sends {GBPS.show(plan.speed.mean_network_gbps)} per GPU on average, in "
            f"bursts. On anything slower than {GBPS.show(plan.nic_gbps_needed or 0)}, the run "
            "takes over 2% longer than on the fastest network here."
        )
        parts.insert(0, Paragraph(need))
    return [Section("Other networks", parts)]


def scaling(plan: Plan) -> Document:
    if plan.scaling is None:
        reason = Paragraph("Scaling laws describe pre-training, not fine-tuning.")
        return [Section("Scaling", [reason])]
    remarks = (note for note in plan.scaling.notes if note not in plan.scaling.warnings)
    parts = [Paragraph(remark, quiet=True) for remark in remarks]
    return [Section("Scaling", [scaling_facts(plan.scaling), *parts])]


_SUBJECTS: dict[str, Callable[[Plan], Document]] = {
    "speed": speed,
    "memory": memory,
    "sizes": sizes,
    "failures": site.failure_sections,
    "finish": finish,
    "sensitivity": sensitivity,
    "site": site.site_sections,
    "fabric": fabric,
    "cost": site.cost_sections,
    "scaling": scaling,
    "assumptions": assumptions,
    "notes": lambda plan: [],  # they close the answer, and this only lifts their limit
}
