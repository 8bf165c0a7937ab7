"""After a fit: rewrites the digest that plans use, and the figures and plot of docs/accuracy.md."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from sixnd.evidence.published import DIGEST_FILE, published
from sixnd.evidence.runs import shipped_runs
from sixnd.evidence.spread import ALLOWANCES
from sixnd.files import write_atomically
from sixnd.validation.coverage import calibration_trial, coverage
from sixnd.validation.folds import folds_of
from sixnd.validation.held_out import fold_constants, stored_held_out
from sixnd.validation.scores import (
    first_ranked_losses,
    is_megatron_moe,
    is_tuned_dense_recipe,
    memory_errors,
    score,
    searched_over_measured,
    speed_errors,
)
from sixnd.validation.validate import validate
from sixnd.views.results.validate import grouped
from tools import campaigns
from tools.digest import digest_text

PAGE = Path(__file__).parents[1] / "docs" / "accuracy.md"
MARKED = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- /\2 -->)", re.S)
RUNS = shipped_runs()
WEAK_FROM, LEAST_RUNS = 0.12, 8
SIDE, MARGIN = 340, 58  # of a panel of the plot, in pixels
DENSE, EXPERTS = "#1f6fb2", "#d9730d"


def table(columns, rows, align=""):
    rule = ["---" if side == "l" else "---:" for side in (align or "l").ljust(len(columns), "r")]
    return "\n".join(f"| {' | '.join(line)} |" for line in (columns, rule, *rows))


def aleph_losses():
    losses = first_ranked_losses(RUNS, stored_held_out("five_fold"))
    return np.array([loss for job, loss in losses.items() if job.startswith("aleph")])


def search_ratios(is_wanted):
    """Each recipe is searched with the constants of the fold that left it out."""
    by_fold = defaultdict(list)
    for run, fold in zip(RUNS, folds_of(RUNS, "five_fold"), strict=True):
        if is_wanted(run):
            by_fold[fold].append(run)
    constants = fold_constants("five_fold")
    return np.concatenate([searched_over_measured(r, constants[f]) for f, r in by_fold.items()])


def targets():
    five, family = (score(RUNS, stored_held_out(split)) for split in ("five_fold", "family_out"))
    losses, ratios, trial = (
        aleph_losses(),
        search_ratios(is_tuned_dense_recipe),
        calibration_trial(),
    )
    searched, with_experts = np.median(ratios), search_ratios(is_megatron_moe)

    def row(name, value, low, high):
        target = f"{low:.0%} to {high:.0%}"
        if not low or high == 1:
            target = f"at least {low:.0%}" if low else f"at most {high:.0%}"
        return [name, f"{value:.1%}", target, "met" if low <= value <= high else "**missed**"]

    rows = [
        row(f"Speed, median error on {five.timed_runs} runs", five.speed_error_median, 0, 0.07),
        row("Speed, 90th percentile", five.speed_error_p90, 0, 0.22),
        row("Speed of dense models, median", five.dense_error_median, 0, 0.06),
        row("Speed of mixtures of experts, median", five.moe_error_median, 0, 0.11),
        row("Speed with each family left out in turn, median", family.speed_error_median, 0, 0.12),
        row("Runs inside P10-P90", coverage("five_fold"), 0.75, 0.85),
        row("The same with each family left out in turn", coverage("family_out"), 0.75, 0.85),
        row(
            f"Peak memory, median error on {five.memory_runs} runs",
            five.memory_error_median,
            0,
            0.06,
        ),
        row(f"Of {five.oom_runs} runs out of memory, called so", five.oom_called_share, 0.9, 1),
        row(
            f"Of {five.ok_runs} runs that fitted without activation offload, called so",
            five.ok_called_share,
            0.97,
            1,
        ),
        row(
            f"The layout ranked first, behind the fastest measured: worst of {len(losses)} jobs "
            f"({(losses <= 0.05).sum()} are within 5%)",
            losses.max(),
            0,
            0.05,
        ),
        [
            f"The search's best over the speed of {len(ratios)} tuned dense recipes, median",
            f"{searched:.2f}",
            "0.95 to 1.15",
            "met" if 0.95 <= searched <= 1.15 else "**missed**",
        ],
        [
            f"The same for {len(with_experts)} Megatron runs of mixtures of experts, "
            "median and 90th percentile",
            " and ".join(f"{ratio:.2f}" for ratio in np.quantile(with_experts, [0.5, 0.9])),
            "none",
            "",
        ],
        row("Speed after calibration on one run, median error", np.median(trial.errors), 0, 0.04),
    ]
    missed = sum("missed" in each[-1] for each in rows)
    count = sum(bool(each[-1]) for each in rows)
    verdict = (
        f"**{missed} of these {count} targets are missed.**" if missed else "All of these are met."
    )
    return f"{table(['Figure', 'Measured', 'Target', ''], rows, 'lrrl')}\n\n{verdict}"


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
    five, family = (speed_errors(RUNS, stored_held_out(s)) for s in ("five_fold", "family_out"))
    chosen = {
        name: np.isfinite(five) & np.array([bool(test(run.job, run.layout)) for run in RUNS])
        for name, test in tests.items()
    }
    rows = [
        [
            name,
            f"{which.sum()}",
            *(f"{error:.1%}" for error in np.quantile(abs(five[which]), [0.5, 0.9])),
            f"{np.median(five[which]):+.1%}",
            f"{np.median(abs(family[which])):.1%}",
        ]
        for name, which in sorted(chosen.items(), key=lambda one: -np.median(abs(five[one[1]])))
    ]
    columns = ["Kind of run", "Timed runs", "Median error", "90th percentile", "Bias"]
    return table([*columns, "Median, family left out"], rows)


def weak_families():
    errors = speed_errors(RUNS, stored_held_out("family_out"))
    families = np.array([run.family for run in RUNS])
    own = {name: errors[(families == name) & np.isfinite(errors)] for name in set(families)}
    medians = {name: np.median(abs(each)) for name, each in own.items() if len(each) >= LEAST_RUNS}
    weak = [
        f"`{name}` {median:.0%} (bias {np.median(own[name]):+.0%})"
        for name, median in sorted(medians.items(), key=lambda one: -one[1])
        if median > WEAK_FROM
    ]
    return (
        f"Of the {len(medians)} families with {LEAST_RUNS} timed runs or more, {len(weak)} are off "
        f"by over {WEAK_FROM:.0%} at the median when left out of the fit: {', '.join(weak)}."
    )


def wrong_calls():
    forecasts = stored_held_out("five_fold")
    wrong = defaultdict(lambda: defaultdict(int))
    for run, fits in zip(RUNS, forecasts.fits, strict=True):
        if run.outcome == ("oom" if fits else "ok") and not run.job.software.activation_offload:
            wrong[run.outcome][run.family] += 1

    def listed(outcome):
        counts = sorted(wrong[outcome].items(), key=lambda one: (-one[1], one[0]))
        return ", ".join(f"{count} in `{family}`" for family, count in counts) or "none"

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
    write_atomically(DIGEST_FILE, digest_text())
    result = validate()
    by_gpu, by_framework = grouped("GPU", result.by_gpu), grouped("Framework", result.by_framework)
    figures = {
        "targets": targets(),
        "gpus": table(by_gpu.columns, by_gpu.rows),
        "frameworks": table(by_framework.columns, by_framework.rows),
        "kinds": kinds(),
        "families": weak_families(),
        "memory": wrong_calls(),
        "spread": spread(),
        "allowances": allowances(),
        "calibration": calibration(),
        "campaigns": campaigns.report(),
    }
    text = MARKED.sub(lambda m: f"{m[1]}{figures[m[2]]}\n{m[3]}", PAGE.read_text("utf-8"))
    write_atomically(PAGE, text)
    write_atomically(PAGE.with_suffix(".svg"), plot(result))
    print(figures["targets"])


if __name__ == "__main__":
    main()
