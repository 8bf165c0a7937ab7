"""After a fit: rewrites the figures and plot of docs/accuracy.md."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from sixnd.evidence.published import published
from sixnd.evidence.runs import shipped_runs
from sixnd.evidence.spread import ALLOWANCES
from sixnd.files import write_atomically
from sixnd.step.inputs.constants import constant_entries
from sixnd.validation.held_out import held_out_fits
from sixnd.validation.scores import memory_errors, speed_errors
from sixnd.validation.validate import validate
from sixnd.views.results.validate import grouped
from tools import campaigns
from tools.scoring import (
    calibration_trial,
    first_ranked_losses,
    held_out,
    is_tuned_recipe,
    searched_over_measured,
)

PAGE = Path(__file__).parents[1] / "docs" / "accuracy.md"
MARKED = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- /\2 -->)", re.S)
RUNS = shipped_runs()
SIDE, MARGIN = 340, 58  # of a panel of the plot, in pixels
DENSE, EXPERTS = "#1f6fb2", "#d9730d"


def table(columns, rows, align=""):
    rule = ["---" if side == "l" else "---:" for side in (align or "l").ljust(len(columns), "r")]
    return "\n".join(f"| {' | '.join(line)} |" for line in (columns, rule, *rows))


def headline_figures(summary):
    losses, without_nvidia = (
        first_ranked_losses(RUNS, held_out()),
        held_out_fits()["NVIDIA"].constants,
    )
    rows = {
        f"Speed, median error on {summary.timed_runs} runs": summary.speed_error_median,
        "Speed, 90th percentile": summary.speed_error_p90,
        "Speed of dense models, median": summary.dense_error_median,
        "Speed of mixtures of experts, median": summary.moe_error_median,
        "Runs inside P10-P90": summary.inside_range,
        f"Peak memory, median error on {summary.memory_runs} runs": summary.memory_error_median,
        f"Of {summary.oom_runs} runs out of memory, called so": summary.oom_called_share,
        f"Of {summary.ok_runs} runs that fitted, called so": summary.ok_called_share,
        f"Of {len(losses)} jobs timed in several layouts, those whose first-ranked layout is "
        "within 5% of the fastest": (losses <= 0.05).mean(),
        "Speed after calibration on one run, median error": np.median(calibration_trial().errors),
    }
    for name, is_moe in (("dense models", False), ("mixtures of experts", True)):
        tuned = [r for r in RUNS if is_tuned_recipe(r) and r.job.architecture.is_moe == is_moe]
        label = (
            f"The search's best speed over that of {len(tuned)} tuned recipes for {name}, median"
        )
        rows[label] = np.median(searched_over_measured(tuned, without_nvidia))
    return table(["Figure", "Measured"], [[name, f"{value:.1%}"] for name, value in rows.items()])


def teams():
    errors, of_team = speed_errors(RUNS, held_out()), np.array([run.team for run in RUNS])
    own = {team: errors[(of_team == team) & np.isfinite(errors)] for team in sorted(set(of_team))}
    rows = [
        [team, f"{len(each)}", f"{np.median(abs(each)):.1%}", f"{np.median(each):+.1%}"]
        for team, each in sorted(own.items(), key=lambda one: -len(one[1]))
        if len(each) >= 8
    ]
    return table(["Publisher", "Timed runs", "Median error", "Bias"], rows)


def constants():
    entries = constant_entries().values()
    unsourced = sum(entry["source"].startswith("unsourced") for entry in entries)
    return f"{unsourced} of the {len(entries)} fitted constants start from an unsourced prior."


def kinds():
    """Kinds of run, chosen by their inputs, with the error of each."""
    tests = {
        "Mixtures of experts, real routing": lambda job, layout: (
            job.architecture.is_moe and job.software.routing == "real"
        ),
        "Mixtures of experts, forced routing": lambda job, layout: (
            job.architecture.is_moe and job.software.routing == "balanced"
        ),
        "AMD": lambda job, layout: job.machine.gpu.vendor == "AMD",
        "TPU": lambda job, layout: job.machine.gpu.vendor == "Google",
        "NVFP4": lambda job, layout: job.software.precision == "nvfp4",
        "FP8 and MXFP8": lambda job, layout: "fp8" in job.software.precision,
        "Sequences of 32k tokens and more": lambda job, layout: job.seq_len >= 2**15,
        "Under a billion parameters": lambda job, layout: job.architecture.params < 1e9,
        "8 GPUs or fewer": lambda job, layout: layout.gpus <= 8,
        "Over 2,048 GPUs": lambda job, layout: layout.gpus > 2048,
        "ZeRO-3 on 256 GPUs or more": lambda job, layout: layout.zero == 3 and layout.gpus >= 256,
        "Activation offload": lambda job, layout: job.software.activation_offload,
    }
    errors = speed_errors(RUNS, held_out())
    chosen = {
        name: np.isfinite(errors) & np.array([bool(test(run.job, run.layout)) for run in RUNS])
        for name, test in tests.items()
    }
    rows = [
        [
            name,
            f"{which.sum()}",
            *(f"{error:.1%}" for error in np.quantile(abs(errors[which]), [0.5, 0.9])),
            f"{np.median(errors[which]):+.1%}",
        ]
        for name, which in sorted(chosen.items(), key=lambda one: -np.median(abs(errors[one[1]])))
    ]
    columns = ["Kind of run", "Timed runs", "Median error", "90th percentile", "Bias"]
    return table(columns, rows)


def wrong_calls():
    forecasts = held_out()
    wrong = defaultdict(lambda: defaultdict(int))
    for run, fits in zip(RUNS, forecasts.fits, strict=True):
        if run.outcome == ("oom" if fits else "ok") and not run.job.software.activation_offload:
            wrong[run.outcome][run.team] += 1

    def listed(outcome):
        counts = sorted(wrong[outcome].items(), key=lambda one: (-one[1], one[0]))
        return ", ".join(f"{count} by {team}" for team, count in counts) or "none"

    worst = np.nanquantile(abs(memory_errors(RUNS, forecasts)), 0.9)
    return (
        f"Peak memory is off by {worst:.0%} at the 90th percentile. Runs that were called as "
        f"fitting and ran out of memory: {listed('oom')}. Runs that were called too large and "
        f"fitted: {listed('ok')}."
    )


def spread():
    fitted = published().spread
    rows = []
    for like_runs in (30, 10, 3, 0):
        widths = (fitted.widening(np.array([moe, (1 + like_runs) ** -0.5])) for moe in (0, 1))
        ends = ((np.expm1(fitted.low * each), np.expm1(fitted.high * each)) for each in widths)
        rows.append([f"{like_runs}", *(f"{low:+.0%} to {high:+.0%}" for low, high in ends)])
    return table(["Like runs", "Dense", "Mixture of experts"], rows)


def allowances():
    names = {"gpu": "GPU", "topology": "its kind of", "method": "LoRA", "schedule": "pipeline"}
    rows = [[each.reason.format(**names), f"{each.width:.0%}"] for each in ALLOWANCES]
    return table(["Where", "Allowance"], rows)


def calibration():
    trial = calibration_trial()
    subsets = {
        f"All, in {trial.series} series": np.ones(len(trial.errors), bool),
        "Same layout and sequence length": trial.same_layout,
        "Another layout or length": ~trial.same_layout,
    }
    rows = [
        [
            name,
            f"{which.sum()}",
            f"{np.median(trial.errors_before[which]):.1%}",
            *(f"{error:.1%}" for error in np.quantile(trial.errors[which], [0.5, 0.9])),
            f"{trial.inside[which].mean():.0%}",
        ]
        for name, which in subsets.items()
    ]
    columns = ["Median before", "Median after", "90th percentile after", "In the narrowed range"]
    return table(["Runs predicted", "Count", *columns], rows)


def panel(left, title, points, top, step, show):
    """Measured across and predicted up, with lines at equality and 10% to either side."""

    def at(measured, predicted):
        return left + SIDE * measured / top, MARGIN + SIDE * (1 - predicted / top)

    def line(start, end, style):
        (x1, y1), (x2, y2) = at(*start), at(*end)
        return f'<line x1="{x1:.0f}" y1="{y1:.0f}" x2="{x2:.0f}" y2="{y2:.0f}" {style}/>'

    def text(x, y, words, anchor="middle", more=""):
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {more}>{words}</text>'

    top = step * np.ceil(top / step)
    parts = [text(left, MARGIN - 32, title, "start", 'font-weight="bold" font-size="14"')]
    parts.append(text(left - 40, MARGIN - 12, "Predicted", "start"))
    parts.append(text(left + SIDE / 2, MARGIN + SIDE + 36, "Measured"))
    for tick in np.arange(0, top + step / 2, step):
        x, y = at(tick, tick)
        parts += [line(*ends, 'stroke="#e4e4e4"') for ends in _grid(tick, top)]
        parts += [text(x, MARGIN + SIDE + 17, show(tick)), text(left - 6, y + 4, show(tick), "end")]
    for end in ((top / 1.1, top), (top, 0.9 * top)):
        parts.append(line((0, 0), end, 'stroke="#999" stroke-dasharray="4 4"'))
    parts.append(line((0, 0), (top, top), 'stroke="#444"'))
    for measured, predicted, is_moe in points:
        x, y = at(measured, predicted)
        fill = f'fill="{EXPERTS if is_moe else DENSE}" fill-opacity="0.55"'
        parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.4" {fill}/>')
    for row, (words, colour) in enumerate((("Dense", DENSE), ("Mixture of experts", EXPERTS))):
        x, y = left + SIDE - 128, MARGIN + SIDE - 34 + 18 * row
        parts += [f'<circle cx="{x}" cy="{y}" r="4" fill="{colour}"/>']
        parts += [text(x + 10, y + 4, words, "start")]
    return parts


def _grid(tick, top):
    return ((tick, 0), (tick, top)), ((0, tick), (top, tick))


def plot(result):
    """Speed is drawn as MFU: tokens/s spans five orders of magnitude, which would hide errors."""
    mfus = published().columns["mfu"]
    speeds = [
        (mfu, mfu * (1 + run.speed_error), run.is_moe)
        for run, mfu in zip(result.points, mfus, strict=True)
    ]
    memories = [
        (run.measured.peak_memory_gib, run.predicted.peak_memory_gib, run.is_moe)
        for run in result.runs
        if run.measured.peak_memory_gib
    ]
    width, height = 2 * (SIDE + MARGIN) + 40, SIDE + 2 * MARGIN - 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#222">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        *panel(MARGIN, "Speed, as MFU", speeds, np.max(speeds), 0.25, "{:.0%}".format),
        *panel(
            2 * MARGIN + SIDE + 16,
            "Peak memory, GiB",
            memories,
            np.max(memories),
            50,
            "{:g}".format,
        ),
        "</svg>\n",
    ]
    return "\n".join(parts)


def main():
    result = validate()
    by_gpu, by_framework = grouped("GPU", result.by_gpu), grouped("Framework", result.by_framework)
    figures = {
        "figures": headline_figures(result.summary),
        "gpus": table(by_gpu.columns, by_gpu.rows),
        "frameworks": table(by_framework.columns, by_framework.rows),
        "kinds": kinds(),
        "teams": teams(),
        "memory": wrong_calls(),
        "spread": spread(),
        "allowances": allowances(),
        "calibration": calibration(),
        "constants": constants(),
        "campaigns": campaigns.report(),
    }
    text = MARKED.sub(lambda m: f"{m[1]}{figures[m[2]]}\n{m[3]}", PAGE.read_text("utf-8"))
    write_atomically(PAGE, text)
    write_atomically(PAGE.with_suffix(".svg"), plot(result))
    print(figures["figures"])


if __name__ == "__main__":
    main()
