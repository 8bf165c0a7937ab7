"""A chosen trial, worked out in full into a Plan."""

from dataclasses import replace

from sixnd.architecture.flops import token_flops
from sixnd.evidence.neighbours import nearest_runs
from sixnd.planner.notes import notes_on
from sixnd.planner.result import ChosenLayout, Cluster, Plan, Question, Schedule, Work, settings_of
from sixnd.planner.speed import speed_section
from sixnd.planner.state import memory_section
from sixnd.planner.trial import Trial
from sixnd.planner.verdict import gpus_needed, verdict_on
from sixnd.planner.working import assumptions_of, working_of
from sixnd.scaling.assessment import Scaling, assess
from sixnd.scenario.plan_file import PlanFile, stored_form
from sixnd.site.cost import cost
from sixnd.site.fabric import fabric
from sixnd.site.power import power
from sixnd.step.predict import Prediction, describe
from sixnd.step.ranking import sped_up


def assemble(trial: Trial, solved_for: Question, enough: Trial | None = None) -> Plan:
    """`enough` is the smallest cluster that meets the deadline, if one was sought."""
    setting, sheet, job = trial.setting, trial.sheet, trial.workload.job
    scenario, machine = setting.scenario, job.machine
    step = None
    if trial.fastest and trial.forecast:
        predicted = describe(job, trial.fastest.layout, setting.constants)
        step = sped_up(predicted, trial.forecast.factor)
    finish = trial.finish
    cluster = _cluster(trial, gpus_needed(trial, enough))
    sheet.topic = "Memory"
    memory = memory_section(sheet, job, step)
    sheet.topic = "Site"
    site = power(sheet, scenario, machine)
    sheet.topic = "Fabric"
    network = fabric(sheet, scenario, machine)
    sheet.topic = "Cost"
    money = cost(sheet, scenario, machine)

    plan = Plan(
        name=scenario.name,
        solved_for=solved_for,
        work=_work(trial, step),
        cluster=cluster,
        speed=speed_section(sheet, job, *trial.speed_range, step),
        schedule=_schedule(trial),
        verdict=verdict_on(trial),
        layout=_layout(trial),
        step=step,
        memory=memory,
        reliability=trial.reliability,
        finish=finish,
        power=site,
        fabric=network,
        cost=money,
        scaling=_scaling(trial),
        nearest_runs=nearest_runs(job, trial.gpus),
        notes=(),
        inputs=stored_form(PlanFile(scenario)),
        assumptions=assumptions_of(trial),
        explanation=working_of(sheet),
        _trial=trial,
    )
    return replace(plan, notes=notes_on(plan, enough))


def _work(trial: Trial, step: Prediction | None) -> Work:
    workload, sheet, job = trial.workload, trial.sheet, trial.workload.job
    size, flops = workload.size, token_flops(job.architecture, job.seq_len)
    needed = flops.training - flops.weights + sheet["flops_per_token"].value
    recomputes = step and trial.fastest and trial.fastest.layout.recompute != "none"
    repeated = max(0, step.hardware_flops_per_token - needed) if step and recomputes else 0
    return Work(
        model=job.architecture.name,
        method=job.recipe.method,
        params=size.params,
        active_params=size.active_params,
        flop_params=size.flop_params,
        mtp_params=job.architecture.mtp_params,
        trainable_params=sheet["trainable_params"].value,
        tokens=sheet["tokens"].value,
        flops=sheet["flops"].value,
        attention_flops=flops.causal_attention * workload.tokens,
        recompute_flops=repeated * workload.tokens if step else None,
        seq_len=job.seq_len,
        global_batch=sheet["global_batch"].whole,
        steps=sheet["steps"].whole,
    )


def _cluster(trial: Trial, needed: int | None) -> Cluster:
    machine = trial.workload.job.machine
    return Cluster(
        gpu=machine.gpu.id,
        gpu_name=machine.gpu.name,
        gpus=trial.gpus,
        nodes=trial.sheet["nodes"].whole,
        gpus_needed=needed,
        spare_nodes=trial.sheet["spare_nodes"].whole,
        gpus_per_node=machine.gpus_per_node,
        domain_size=machine.domain_size,
        nic_gbps=machine.nic_gbps,
    )


def _schedule(trial: Trial) -> Schedule:
    sheet = trial.sheet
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


def _layout(trial: Trial) -> ChosenLayout | None:
    if not trial.fastest:
        return None
    layout, recipe = trial.fastest.layout, trial.workload.job.recipe
    return ChosenLayout(
        **settings_of(layout),
        framework=str(recipe.framework),
        precision=recipe.precision,
        searched=trial.fastest.searched,
    )


def _scaling(trial: Trial) -> Scaling | None:
    scenario, workload = trial.setting.scenario, trial.workload
    if scenario.method != "full":  # the laws are about training from scratch
        return None
    return assess(
        trial.setting.law,
        workload.size.flop_params,
        workload.tokens,
        trial.sheet["batch_tokens"].whole,
        scenario.unique_tokens,
        scenario.inference_tokens,
        has_experts=workload.job.architecture.is_moe,
    )
