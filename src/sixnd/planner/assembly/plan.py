"""Builds the Plan of a Solution."""

from dataclasses import replace

from sixnd.architecture.flops import token_flops
from sixnd.evidence.neighbours import nearest_runs
from sixnd.formula import Worksheet
from sixnd.job.job import name_layout
from sixnd.planner.assembly.explanation import assumptions_of, equations_of
from sixnd.planner.assembly.memory import memory_section
from sixnd.planner.assembly.notes import notes_on
from sixnd.planner.assembly.speed import speed_section
from sixnd.planner.assembly.verdict import gpus_needed, verdict_on
from sixnd.planner.results.plan import (
    ChosenLayout,
    Cluster,
    ExecutionSummary,
    FastestLayout,
    Plan,
    Schedule,
    Work,
    settings_of,
)
from sixnd.planner.solve.candidate import Candidate, Solution
from sixnd.reliability.finish import enter_percentiles
from sixnd.scaling.assessment import Scaling, assess
from sixnd.scenario.plan_file import PlanFile, stored_form
from sixnd.search.ranking import sped_up
from sixnd.search.search import BestLayout
from sixnd.site.allocation import allocation
from sixnd.site.cost import cost
from sixnd.site.fabric import fabric
from sixnd.site.power import power
from sixnd.step.predict import Prediction, describe
from sixnd.units import shown_in


def build_plan(solution: Solution) -> Plan:
    candidate, sheet = solution.candidate, solution.candidate.sheet.continued()
    problem, job = candidate.problem, candidate.job
    scenario, machine = problem.scenario, job.machine
    step = None
    if candidate.fastest and candidate.forecast:
        predicted = describe(job, candidate.fastest.layout, problem.constants)
        step = sped_up(predicted, candidate.forecast.factor)
    enter_percentiles(sheet.on("Schedule"), candidate.finish)
    plan = Plan(
        name=scenario.name,
        solved_for=solution.solved_for,
        work=_work(candidate, step),
        cluster=_cluster(candidate, gpus_needed(sheet.on("Schedule"), candidate, solution.enough)),
        speed=speed_section(sheet, job, candidate.speed_range, step),
        schedule=_schedule(sheet),
        execution=ExecutionSummary(
            scenario.execution, candidate.step_factor, 1 - candidate.reliability.goodput
        ),
        verdict=verdict_on(candidate),
        layout=_layout(candidate),
        step=step,
        memory=memory_section(sheet.on("Memory"), candidate, step),
        reliability=candidate.reliability,
        finish=candidate.finish,
        power=power(sheet.on("Site"), scenario, machine),
        fabric=fabric(sheet.on("Fabric"), scenario, machine),
        cost=cost(sheet.on("Cost"), scenario, machine),
        allocation=allocation(sheet.on("Cost"), scenario),
        scaling=_scaling(candidate),
        nearest_runs=nearest_runs(job, candidate.gpus),
        notes=(),
        inputs=stored_form(PlanFile(scenario)),
        assumptions=assumptions_of(sheet, candidate),
        explanation=equations_of(sheet),
        problem=problem,
        workload=candidate.workload,
        job=job,
        chosen_layout=candidate.fastest.layout if candidate.fastest else None,
        figures=tuple(sheet),
    )
    with shown_in(scenario.money):
        return replace(plan, notes=notes_on(plan, solution))


def _work(candidate: Candidate, step: Prediction | None) -> Work:
    workload, sheet, job = candidate.workload, candidate.sheet, candidate.job
    size, flops = workload.size, token_flops(job.architecture, job.seq_len)
    needed = flops.training - flops.weights + sheet["flops_per_token"].value
    recomputes = step and candidate.fastest and candidate.fastest.layout.recompute != "none"
    repeated = max(0, step.hardware_flops_per_token - needed) if step and recomputes else 0
    tokens = workload.tokens - workload.tokens_done
    return Work(
        model=job.architecture.name,
        method=job.method.name,
        params=size.params,
        active_params=size.active_params,
        flop_params=size.flop_params,
        mtp_params=job.architecture.mtp_params,
        trainable_params=sheet["trainable_params"].value,
        tokens=sheet["tokens"].value,
        flops=sheet["flops"].value,
        attention_flops=flops.causal_attention * tokens,
        recompute_flops=repeated * tokens if step else None,
        seq_len=job.seq_len,
        global_batch=sheet["global_batch"].whole,
        steps=sheet["steps"].whole,
        objective=job.software.objective,
        examples=sheet.known("examples"),
        epochs=sheet.known("epochs"),
    )


def _cluster(candidate: Candidate, needed: int | None) -> Cluster:
    machine = candidate.job.machine
    return Cluster(
        gpu=machine.gpu.id,
        gpu_name=machine.gpu.name,
        gpus=candidate.gpus,
        nodes=candidate.sheet["nodes"].whole,
        gpus_needed=needed,
        spare_nodes=candidate.sheet["spare_nodes"].whole,
        gpus_per_node=machine.gpus_per_node,
        domain_size=machine.domain_size,
        nic_gbps=machine.nic_gbps,
    )


def _schedule(sheet: Worksheet) -> Schedule:
    return Schedule(
        days=sheet["days"].value,
        days_p10=sheet["days_p10"].value,
        days_p50=sheet["days_p50"].value,
        days_p90=sheet["days_p90"].value,
        training_days=sheet["training_days"].value,
        ideal_days=sheet["ideal_days"].value,
        gpu_hours=sheet["gpu_hours"].value,
        step_s=sheet["step_seconds"].value,
    )


def _layout(candidate: Candidate) -> ChosenLayout | None:
    if not candidate.fastest:
        return None
    layout, job = candidate.fastest.layout, candidate.job
    return ChosenLayout(
        **settings_of(layout),
        framework=job.framework.name,
        release=job.release.name,
        precision=job.software.precision,
        options=candidate.fastest.options,
        searched=candidate.fastest.searched,
        fastest=_fastest(candidate.fastest),
    )


def _fastest(best: BestLayout) -> FastestLayout | None:
    if best.fastest is None:
        return None
    factor = best.fastest.tokens_per_s_per_gpu / best.tokens_per_s_per_gpu
    return FastestLayout(name_layout(best.fastest.layout), factor, best.fastest.peak_bytes)


def _scaling(candidate: Candidate) -> Scaling | None:
    scenario, workload = candidate.problem.scenario, candidate.workload
    if candidate.job.is_fine_tune:  # the laws are about training from scratch
        return None
    batch = workload.batch
    return assess(
        candidate.problem.law,
        workload.size.flop_params,
        workload.tokens,
        candidate.sheet["batch_tokens"].whole,
        scenario.unique_tokens,
        scenario.inference_tokens,
        has_experts=workload.job.architecture.is_moe,
        # A default batch is for timing. It binds the user only where the cluster needs it.
        warns_of_batch=batch.exact or candidate.gpus * batch.per_gpu > batch.sequences,
    )
