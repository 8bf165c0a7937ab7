"""What a reader of a plan should watch, the gravest first."""

from collections.abc import Iterator
from itertools import islice

from sixnd.evidence.neighbours import doubt_about_mfu
from sixnd.hardware.machine import hardware_notes
from sixnd.messages import Message, flag, flags
from sixnd.planner.results.plan import Plan
from sixnd.planner.solve.candidate import Candidate, Solution
from sixnd.planner.solve.shortfall import setup_of
from sixnd.scenario.layout import LayoutConstraints
from sixnd.search.search import HEADROOM
from sixnd.search.suggestions import nearby_batches
from sixnd.site.allocation import allocation_notes
from sixnd.site.rent import offer_notes
from sixnd.step.predict import TIME_PARTS
from sixnd.units import BYTES, COUNT, DAYS, KW, SHARE, USD, lower_first

_MUCH_ATTENTION = 0.25  # of 6ND
_SAFE_CHANCE = 0.8
_EARLY = 0.75  # of the deadline
_MUCH_LAUNCHING = 0.2  # of a step
_NEARLY_THE_BATCH, _WORTH_IT = 0.1, 1.15
_AS_PLANNED = 0.99
_MOSTLY_IDLE_MFU = 0.1  # with causal attention
_COMPUTE_PARTS = ("matmuls", "attention", "memory_bound", "recompute")


def notes_on(plan: Plan, solution: Solution) -> tuple[str, ...]:
    candidate = solution.candidate
    notes = (
        *solution.notes,
        *_broken_limits(plan, solution.enough),
        *_memory(plan),
        *_not_as_asked(plan),
        *offer_notes(plan.scenario, plan.cluster.gpus, plan.job.machine),
        *allocation_notes(plan.scenario),
        *_awkward_batch(plan),
        *_idling(plan),
        *_launch_floor(plan),
        *_unused(plan),
        *_chance(plan),
        *_speed(plan),
        *_missing_inputs(plan),
        *candidate.problem.calibration.notes,
        *(plan.scaling.warnings if plan.scaling else ()),
        *_tighter_range(plan),
        *(candidate.forecast.notes if candidate.forecast else ()),
        *plan.reliability.notes,
        *_defaults(plan),
        *hardware_notes(plan.job.machine, plan.cluster.gpus),
        *plan.cost.notes,
        *plan.job.architecture.notes,
        *plan.power.notes,
        *_part_racks(plan),
        *plan.fabric.notes,
    )
    return tuple(dict.fromkeys(notes))


def _broken_limits(plan: Plan, enough: Candidate | None) -> Iterator[str]:
    verdict, job = plan.verdict, plan.job
    if verdict is None:
        return
    if verdict.deadline_days and not verdict.meets_deadline and plan.solved_for == "verdict":
        ways = [f"{enough.gpus:,} GPUs"] if enough and enough.meets(verdict.deadline_days) else []
        peak = job.machine.gpu.peak_tflops(job.software.precision)
        mfu, tflops = verdict.mfu_needed, verdict.effective_tflops_needed
        if mfu and tflops and tflops <= peak:
            ways.append(f"{SHARE.show(mfu)} MFU on this cluster")
        deadline = DAYS.show(verdict.deadline_days)
        yield (
            f"To finish in {deadline} takes {', or '.join(ways)}."
            if ways
            else f"No cluster finishes in {deadline}."
        )
    if verdict.budget_usd and verdict.margin_usd is None:
        yield Message(
            "The budget is not checked, since there is no price: give {--price-per-gpu-hour}."
        )
    elif verdict.budget_usd and verdict.margin_usd and verdict.margin_usd < 0:
        chance = plan.scenario.confidence
        opening = f"At {SHARE.show(chance)} confidence the" if chance else "The"
        yield (
            f"{opening} rent is {USD.show(-verdict.margin_usd)} over the budget of "
            f"{USD.show(verdict.budget_usd)}."
        )
    elif plan.cost.has_terms and verdict.budget_usd:
        over_usd = (plan.cost.invoice_usd or 0) - verdict.budget_usd
        if over_usd >= 1:
            yield f"Storage puts the invoice {USD.show(over_usd)} over the budget."
    if verdict.power_cap_kw and verdict.margin_kw and verdict.margin_kw < 0:
        yield (
            f"The cluster draws {KW.show(-verdict.margin_kw)} more than the cap of "
            f"{KW.show(verdict.power_cap_kw)}."
        )


def _chance(plan: Plan) -> Iterator[str]:
    finish = plan.finish
    is_on_time = plan.verdict and plan.verdict.meets_deadline and not finish.confidence
    deadline, chance = finish.deadline_days, finish.chance_of_deadline
    if is_on_time and deadline and chance is not None and chance < _SAFE_CHANCE:
        yield (
            Message(
                "The chance of finishing within {} is {:.0%}. {--confidence} 90% plans for a "
                "safer one.",
                DAYS.show(deadline),
                chance,
            )
        )


def _unused(plan: Plan) -> Iterator[str]:
    scenario = plan.scenario
    reasons = {
        "a given speed is taken at its word": (
            scenario.given_speed,
            LayoutConstraints.model_fields,
        ),
        "a given goodput covers it": (scenario.goodput, ("planned_pauses", "campaign_factor")),
        "an ideal run loses no time": (
            scenario.execution == "ideal" and not scenario.goodput,
            ("planned_pauses", "campaign_factor"),
        ),
        Message("{--method} is full"): (
            not plan.job.method.trains_adapters,
            ("lora_rank", "lora_targets"),
        ),
    }
    for reason, (applies, names) in reasons.items():
        given = [name for name in names if name in scenario.model_fields_set]
        if applies and given:
            yield Message("Not used, since {}: {}.", reason, flags(given))


def _memory(plan: Plan) -> Iterator[str]:
    memory = plan.memory
    if not memory.fits:
        yield (
            f"The model's state, {BYTES.show(memory.state_bytes)}, does not fit this cluster: it "
            f"needs {memory.min_gpus_for_state:,} GPUs before any activations."
        )
    elif memory.peak_bytes and memory.peak_bytes > (1 - HEADROOM) * memory.usable_bytes:
        yield (
            f"Memory is within {HEADROOM:.0%} of full, which is inside the prediction's error. "
            "Try a step first."
        )
    if memory.host_bytes_per_node and not plan.job.is_fine_tune:  # whose answer has it
        yield (
            f"Offloading needs {BYTES.show(memory.host_bytes_per_node)} of host memory in each "
            "node."
        )


def _not_as_asked(plan: Plan) -> Iterator[str]:
    job, scenario = plan.job, plan.scenario
    if (scenario.precision, job.software.precision) == ("bf16", "fp16"):
        yield f"The {plan.cluster.gpu_name} has no BF16, so this is for FP16."
    if "frozen_dtype" in dict(job.architecture.settings) and not job.method.trains_adapters:
        yield Message(
            "Quantized weights cannot be trained, so this is for the unquantized model. For this "
            "checkpoint, give {--method lora}."
        )
    if scenario.mean_len and scenario.mean_len > job.seq_len:
        yield Message(
            "The cap of {:,} tokens cuts off at least {:.0%} of the data. Raise {--seq-len}.",
            job.seq_len,
            1 - job.seq_len / scenario.mean_len,
        )


def _idling(plan: Plan) -> Iterator[str]:
    step, cluster = plan.step, plan.cluster
    if step is None or cluster.nodes == 1 or plan.speed.mfu_causal_attention >= _MOSTLY_IDLE_MFU:
        return
    waits = {part: seconds for part, seconds in step.parts_s.items() if part not in _COMPUTE_PARTS}
    longest = max(waits, key=lambda part: waits[part])
    yield (
        Message(
            "This cluster is mostly idle; the largest loss, {:.0%} of a step, is {}. Try fewer "
            "GPUs ({--show sizes}) or a larger {--global-batch}.",
            waits[longest] / step.step_s,
            lower_first(TIME_PARTS[longest]),
        )
    )


def _awkward_batch(plan: Plan) -> Iterator[str]:
    """A typed batch that the cluster does not divide can leave only poor layouts."""
    typed, gpus, problem = plan.scenario.global_batch, plan.cluster.gpus, plan.problem
    if not (typed and plan.layout) or typed % gpus == 0 or gpus % typed == 0:
        return
    setup = setup_of(problem, plan.workload, gpus)
    nearby = (size for size in nearby_batches(setup) if abs(size / typed - 1) <= _NEARLY_THE_BATCH)
    found = [each for size in islice(nearby, 2) if (each := setup.tried({"global_batch": size}))]
    now = setup.tried({}) if found else None
    best = max(found, key=lambda each: each.tokens_per_s_per_gpu, default=None)
    if best and now and (gain := best.tokens_per_s_per_gpu / now.tokens_per_s_per_gpu) > _WORTH_IT:
        yield Message(
            "A batch of {:,} divides badly among {:,} GPUs. {} would be {:.0%} faster.",
            typed,
            gpus,
            flag("global_batch", best.layout.global_batch),
            gain - 1,
        )


def _launch_floor(plan: Plan) -> Iterator[str]:
    if plan.step and (share := plan.step.parts_s["launch"] / plan.step.step_s) > _MUCH_LAUNCHING:
        yield Message(
            "The GPUs wait for the CPU to launch kernels for {:.0%} of a step, so the speed hangs "
            "on the CPU. A larger micro-batch or fewer GPUs would waste less.",
            share,
        )


def _tighter_range(plan: Plan) -> Iterator[str]:
    if plan.execution.step_factor < _AS_PLANNED:
        yield Message(
            "The range is that of published campaigns. For a tighter one, time a short run and "
            "give its log to {--calibration}."
        )


def _speed(plan: Plan) -> Iterator[str]:
    scenario, work = plan.scenario, plan.work
    is_open = plan.layout and not scenario.calibration and not plan.job.is_fine_tune
    if (scenario.given_speed or is_open) and (
        doubt := doubt_about_mfu(plan.job, plan.cluster.gpus, plan.speed.mfu, bool(plan.layout))
    ):
        yield doubt
    if scenario.given_speed and work.attention_flops > _MUCH_ATTENTION * work.flops:
        yield (
            f"Attention adds {work.attention_flops / work.flops:.0%} to 6ND at this length. "
            f"With it, your speed is {SHARE.show(plan.speed.mfu_causal_attention)} of the peak."
        )


def _part_racks(plan: Plan) -> Iterator[str]:
    gpu, billed = plan.job.machine.gpu, plan.cost.billed_gpus
    is_rack_scale = gpu.topology == "switch" and gpu.domain_size > gpu.server.gpus
    if is_rack_scale and billed > gpu.domain_size and billed % gpu.domain_size:
        yield Message(
            "These are {:,.1f} racks. If only whole ones are sold: {--billing-gpus} {}.",
            billed / gpu.domain_size,
            gpu.domain_size,
        )


def _missing_inputs(plan: Plan) -> Iterator[str]:
    scenario, workload = plan.scenario, plan.workload
    if plan.work.examples and not scenario.examples:
        yield Message(
            "No {--examples} or {--tokens} given: this is for {:,.0f} examples.", plan.work.examples
        )
    if plan.work.examples and not scenario.mean_len:
        yield Message(
            "No {--mean-len} given: every example is taken to be {:,} tokens long.",
            plan.work.seq_len,
        )
    if workload.tokens_origin == "derived" and not (
        scenario.tokens_per_param or plan.work.examples
    ):
        yield Message(
            "No {--tokens} given: {} is 20 for each active parameter.", COUNT.show(plan.work.tokens)
        )
    if not scenario.names_gpu:
        yield Message("No {--gpu} given: this is for the {}.", plan.cluster.gpu_name)


def _defaults(plan: Plan) -> Iterator[str]:
    scenario, workload = plan.scenario, plan.workload
    if scenario.has_budget and not (scenario.days or scenario.gpus) and plan.solved_for != "sizes":
        yield Message(
            "No {--days} or {--gpus} given, so the cluster is sized to spend the budget "
            "within 90 days."
        )
    is_early = scenario.days and plan.schedule.days < _EARLY * scenario.days
    if is_early and scenario.has_budget and plan.problem.solves_work and not scenario.gpus:
        yield Message(
            "The budget runs out before the deadline, and buys most on a cluster of this size. "
            "Give {--gpus} to choose another."
        )
    if plan.solved_for == "sizes" and plan.job.is_fine_tune:
        yield Message(
            "No {--gpus} or {--days} given, so these are the fewest GPUs that take under a week."
        )
    if plan.layout and workload.size.origin != "counted":
        shape = plan.job.architecture
        yield (
            Message(
                "The speed is that of a conventional shape: {} layers of width {:,}. Give "
                "{--model} for yours.",
                len(shape.blocks),
                shape.hidden,
            )
        )
