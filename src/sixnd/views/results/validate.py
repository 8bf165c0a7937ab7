"""The record of the step model on a table of runs."""

from collections.abc import Mapping

from sixnd.messages import Message
from sixnd.units import COUNT, counted, spelt, three_digits
from sixnd.validation.results import ScoredCampaign, ScoredRun, Summary, Validation
from sixnd.views.render.document import (
    Document,
    Fact,
    Facts,
    Headline,
    Paragraph,
    Section,
    Table,
    notes_section,
)

LISTED_RUNS = 40  # a longer table shows its worst misses, unless all its runs are asked for
WORST_RUNS = 5


def describe(result: Validation, every_run: bool = False) -> Document:
    summary, sections = result.summary, overall(result)
    if result.campaigns and (every_run or not summary.runs):
        rows = [*map(_campaign_cells, result.campaigns.campaigns)]
        sections.append(Section("Campaigns, in GPU-hours", [Table.of(rows)]))
    if not summary.runs:
        return sections
    if every_run or summary.runs <= LISTED_RUNS or not summary.timed_runs:
        sections.append(Section("Runs", [Table.of([*map(_cells, result.runs)]), _UNITS]))
    else:
        worst = sorted(result.points, key=lambda run: -abs(run.speed_error or 0))[:WORST_RUNS]
        more = Paragraph(Message("{} {--all} lists every run.", _UNITS.text), quiet=True)
        sections.append(Section("Largest misses", [Table.of([*map(_cells, worst)]), more]))
    return [*sections, *notes_section(result.notes)]


def overall(result: Validation) -> list[Section]:
    """The headline and the tables by group, without single runs."""
    summary = result.summary
    sections = _campaigns(result)
    if summary.runs:
        sections.append(Section("", [Headline(_headline(result)), Facts(_facts(summary))]))
    if len(result.by_kind) > 1:
        sections.append(Section("By kind of job", [kinds_table(result.by_kind)]))
    for title, heading, groups in (
        ("By GPU", "GPU", result.by_gpu),
        ("By framework", "Framework", result.by_framework),
    ):
        if summary.timed_runs and len(groups) > 1:
            sections.append(Section(title, [grouped(heading, groups)]))
    return sections


def grouped(title: str, groups: Mapping[str, Summary]) -> Table:
    """The errors in speed of each group that has timed runs, largest group first."""
    ordered = sorted(groups.items(), key=lambda item: -item[1].timed_runs)
    return Table(
        [title, "Timed runs", "Median error", "90th percentile", "Bias", "In P10-P90"],
        [
            [
                name,
                f"{group.timed_runs:,}",
                percent(group.speed_error_median),
                percent(group.speed_error_p90),
                percent(group.speed_bias, "+.1%"),
                percent(group.inside_range, ".0%"),
            ]
            for name, group in ordered
            if group.timed_runs
        ],
    )


def kinds_table(groups: Mapping[str, Summary]) -> Table:
    rows = [
        {
            "Kind": name,
            "Runs": f"{group.runs:,}",
            "Speed error": percent(group.speed_error_median),
            "In P10-P90": percent(group.inside_range, ".0%"),
            "Memory error": percent(group.memory_error_median),
            "Fits called": percent(group.ok_called_share, ".0%"),
            "Failures called": percent(group.oom_called_share, ".0%"),
        }
        for name, group in sorted(groups.items(), key=lambda item: -item[1].runs)
    ]
    return Table.of(rows)


def _campaigns(result: Validation) -> list[Section]:
    if not result.campaigns:
        return []
    if not (whole := result.campaigns.whole):
        return [Section("", [Headline(f"No campaign in {result.table} can be scored as whole.")])]
    where = ", with publishers left out of the fit" if result.out_of_fold else f" in {result.table}"
    headline = (
        f"On {counted(whole.campaigns, 'whole campaign')}{where}, the planned GPU-hours are off "
        f"by {percent(whole.error_median)} at the median."
    )
    facts = [
        Fact("Bias", percent(whole.bias, "+.1%"), "below zero, plans have too few hours"),
        Fact(
            "Inside P10-P90",
            percent(whole.inside_range),
            f"of a range whose P90 is {whole.p90_over_p10:.1f} times its P10",
        ),
    ]
    if given := result.campaigns.given_speed:
        inside = f"{percent(given.inside_range, '.0%')} inside P10-P90"
        remark = f"median error on {counted(given.campaigns, 'campaign')}; {inside}"
        facts.append(Fact("Given their speed", percent(given.error_median), remark))
    return [Section("", [Headline(headline), Facts(facts)])]


def _campaign_cells(campaign: ScoredCampaign) -> dict[str, str]:
    plan = campaign.predicted
    return {
        "Campaign": campaign.id,
        "GPUs": f"{campaign.gpus:,}",
        "Published": COUNT.show(campaign.gpu_hours),
        "Planned": COUNT.show(plan.gpu_hours) if plan else "no plan",
        "P10-P90": f"{COUNT.show(plan.p10)}-{COUNT.show(plan.p90)}" if plan else "",
        "Error": percent(plan.error if plan else None, "+.1%"),
        "Scored": spelt(campaign.is_whole),
    }


def percent(share: float | None, form: str = ".1%") -> str:
    return "" if share is None else format(share, form)


_UNITS = Paragraph("Speeds are tokens/s per GPU. Error is predicted / measured - 1.", quiet=True)


def _headline(result: Validation) -> str:
    summary = result.summary
    if not summary.timed_runs:
        runs = counted(summary.runs, "run")
        return f"Predictions for {runs} in {result.table}, with no speed to score."
    where = (
        f"{counted(summary.timed_runs, 'published run')}, with publishers left out of the fit"
        if result.out_of_fold
        else f"{counted(summary.timed_runs, 'timed run')} in {result.table}"
    )
    return (
        f"On {where}, the {'calibrated' if result.is_calibrated else 'predicted'} speed is off by "
        f"{percent(summary.speed_error_median)} at the median and "
        f"{percent(summary.speed_error_p90)} at the "
        "90th percentile."
    )


def _facts(summary: Summary) -> list[Fact]:
    sized, failed, ran = (
        counted(runs, "run") for runs in (summary.memory_runs, summary.oom_runs, summary.ok_runs)
    )
    figures = [
        ("Dense models", summary.dense_error_median, "median error in speed"),
        ("Mixtures of experts", summary.moe_error_median, "median error in speed"),
        ("Inside P10-P90", summary.inside_range, "of the timed runs; a true range holds 80%"),
        ("Peak memory", summary.memory_error_median, f"median error on {sized}"),
        ("Out of memory", summary.oom_called_share, f"foreseen, of {failed}"),
        ("Fitted in memory", summary.ok_called_share, f"foreseen, of {ran}"),
    ]
    return [Fact(label, percent(v), remark) for label, v, remark in figures if v is not None]


def _cells(run: ScoredRun) -> dict[str, str]:
    predicted, measured = run.predicted, run.measured
    speed, memory = measured.tokens_per_s_per_gpu, measured.peak_memory_gib
    is_wrong = measured.outcome == ("oom" if predicted.fits else "ok")
    return {
        "Run": run.id,
        "Speed": three_digits(predicted.tokens_per_s_per_gpu),
        "P10-P90": f"{three_digits(predicted.p10)}-{three_digits(predicted.p90)}",
        "Measured": three_digits(speed) if speed else "",
        "Error": percent(run.speed_error, "+.1%"),
        "Peak GiB": three_digits(predicted.peak_memory_gib),
        "Seen GiB": three_digits(memory) if memory else "",
        "Fits": spelt(predicted.fits) + (", wrongly" if is_wrong else ""),
    }
