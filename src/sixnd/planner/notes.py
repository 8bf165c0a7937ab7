"""What a reader of a plan should watch, the gravest first."""

from collections.abc import Iterator

from sixnd.errors import flag
from sixnd.evidence.neighbours import doubt_about_mfu
from sixnd.hardware.machine import hardware_notes
from sixnd.planner.result import Plan
from sixnd.planner.trial import Trial
from sixnd.scenario.layout import Pins
from sixnd.units import BYTES, COUNT, DAYS, KW, SHARE, USD

_LITTLE_HEADROOM = 0.05
_MUCH_ATTENTION = 0.25  # of 6ND
_SAFE_CHANCE = 0.8


def notes_on(plan: Plan, enough: Trial | None) -> tuple[str, ...]:
    trial = plan._trial
    return tuple(
        dict.fromkeys(
            (
                *_limits(plan, enough),
                *_memory(plan),
                *_speed(plan),
                *trial.setting.calibration.notes,
                *(trial.forecast.notes if trial.forecast else ()),
                *plan.reliability.notes,
                *_defaults(plan),
                *hardware_notes(plan.job.machine, plan.cluster.gpus),
                *plan.cost.notes,
                *plan.job.architecture.notes,
                *(plan.scaling.notes if plan.scaling else ()),
                *plan.power.notes,
                *plan.fabric.notes,
            )
        )
    )


def _limits(plan: Plan, enough: Trial | None) -> Iterator[str]:
    verdict = plan.verdict
    if verdict is None:
        return
    deadline, chance = verdict.deadline_days, plan.finish.chance_of_deadline
    if deadline and not verdict.meets_deadline and verdict.mfu_needed:
        speed = f"{SHARE.show(verdict.mfu_needed)} MFU on this cluster"
        if enough and enough.meets(deadline):
            yield f"To finish in {DAYS.show(deadline)} takes {enough.gpus:,} GPUs, or {speed}."
        else:
            yield f"To finish in {DAYS.show(deadline)} takes {speed}; no other size does it."
    elif deadline and chance is not None and chance < _SAFE_CHANCE and not plan.scenario.confidence:
        yield (
            f"The chance of finishing within {DAYS.show(deadline)} is {chance:.0%}. "
            "--confidence 90% plans for a safer one."
        )
    if verdict.budget_usd and verdict.margin_usd is None:
        yield "The budget is not checked, since there is no price: give --price-per-gpu-hour."
    elif verdict.budget_usd and verdict.margin_usd and verdict.margin_usd < 0:
        yield (
            f"The rent is {USD.show(-verdict.margin_usd)} over the budget of "
            f"{USD.show(verdict.budget_usd)}."
        )
    if verdict.power_cap_kw and verdict.margin_kw and verdict.margin_kw < 0:
        yield (
            f"The cluster draws {KW.show(-verdict.margin_kw)} more than the cap of "
            f"{KW.show(verdict.power_cap_kw)}."
        )


def _memory(plan: Plan) -> Iterator[str]:
    memory = plan.memory
    if not memory.fits:
        yield (
            f"The model's state, {BYTES.show(memory.state_bytes)}, does not fit this cluster: it "
            f"needs {memory.min_gpus_for_state:,} GPUs before any activations."
        )
    elif memory.peak_bytes and memory.peak_bytes > (1 - _LITTLE_HEADROOM) * memory.usable_bytes:
        yield (
            "Memory is within 5% of full, which is inside the prediction's error. Try a step first."
        )
    if memory.host_bytes_per_node:
        yield (
            f"Offloading needs {BYTES.show(memory.host_bytes_per_node)} of host memory in each "
            "node."
        )


def _speed(plan: Plan) -> Iterator[str]:
    scenario, work = plan.scenario, plan.work
    if not scenario.given_speed:
        return
    if doubt := doubt_about_mfu(plan.job, plan.cluster.gpus, plan.speed.mfu):
        yield doubt
    if work.attention_flops > _MUCH_ATTENTION * work.flops:
        yield (
            f"Attention adds {work.attention_flops / work.flops:.0%} to 6ND at this length. With "
            "it, "
            f"your speed is {SHARE.show(plan.speed.mfu_causal_attention)} of the peak."
        )
    if unused := [flag(name) for name in Pins.model_fields if getattr(scenario, name) is not None]:
        yield (
            f"A given speed is taken at its word, so the layout ({', '.join(unused)}) is not used."
        )


def _defaults(plan: Plan) -> Iterator[str]:
    scenario, workload = plan.scenario, plan._trial.workload
    if workload.tokens_origin == "derived" and not scenario.tokens_per_param:
        yield f"No --tokens given: {COUNT.show(plan.work.tokens)} is 20 for each active parameter."
    if "gpu" not in scenario.model_fields_set:
        yield f"No --gpu given: this is for the {plan.cluster.gpu_name}."
    if scenario.budget and not (scenario.days or scenario.gpus) and plan.solved_for != "sizes":
        yield "No --days or --gpus given: the cluster is one that spends the budget in a season."
    if plan.layout and workload.size.origin != "counted":
        shape = plan.job.architecture
        yield (
            f"The speed is that of a conventional shape: {len(shape.blocks)} layers of width "
            f"{shape.hidden:,}. Give --model for yours."
        )
    if plan.work.global_batch < workload.batch.sequences:
        yield (
            f"The default batch of {workload.batch.sequences:,} sequences is trimmed to "
            f"{plan.work.global_batch:,} to divide among these GPUs."
        )
