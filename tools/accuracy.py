"""After a fit: rewrites the figures and plot of docs/accuracy.md."""

import re
from pathlib import Path

import numpy as np

from sixnd.evidence.published import published
from sixnd.evidence.runs import shipped_runs
from sixnd.evidence.spread import ALLOWANCES
from sixnd.files import write_atomically
from sixnd.reliability.campaign import campaign_model
from sixnd.step.inputs.constants import constant_entries
from sixnd.validation.held_out import held_out_fits
from sixnd.validation.scores import speed_errors
from sixnd.validation.validate import validate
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
KINDS = ("pre-training", "fine-tuning", "fine-tuning, trust C")
SIDE, MARGIN = 340, 58  # of a panel of the plot, in pixels
DENSE, EXPERTS = "#1f6fb2", "#d9730d"


def table(columns, rows, align=""):
    rule = ["---" if side == "l" else "---:" for side in (align or "l").ljust(len(columns), "r")]
    return "\n".join(f"| {' | '.join(line)} |" for line in (columns, rule, *rows))


def campaigns(result):
    groups = {
        "With a predicted speed": result.whole,
        "Given their steady speed": result.given_speed,
    }
    rows = [
        [
            name,
            f"{scores.campaigns}",
            f"{scores.error_median:.1%}",
            f"{scores.bias:+.1%}",
            f"{scores.inside_range:.0%}",
            f"{scores.p90_over_p10:.2f}",
        ]
        for name, scores in groups.items()
    ]
    columns = ["GPU-hours", "Campaigns", "Median error", "Bias", "In P10-P90", "P90 / P10"]
    steps, pace = campaign_model().steps, campaign_model().pace
    return (
        f"{table(columns, rows)}\n\nA large, long campaign steps at {steps.median:.0%} of its best "
        f"layout's predicted speed (P10: {steps.median * steps.p10:.0%}).\nIt keeps "
        f"{pace.median:.0%} of that pace, failures apart (P10-P90: {pace.median * pace.p10:.0%} "
        f"to {pace.median * pace.p90:.0%})."
    )


def figures_by_kind(result):
    kinds = {name: result.by_kind[name] for name in KINDS}
    figures = {
        "Timed runs": "{timed_runs}",
        "Speed, median error": "{speed_error_median:.1%}",
        "Speed, 90th percentile": "{speed_error_p90:.1%}",
        "Speed of mixtures of experts, median error": "{moe_error_median:.1%}",
        "Inside P10-P90": "{inside_range:.0%}",
        "Peak memory, median error": "{memory_error_median:.1%} on {memory_runs}",
        "Runs that fitted, called so": "{ok_called_share:.1%} of {ok_runs}",
        "Runs out of memory, called so": "{oom_called_share:.0%} of {oom_runs}",
    }

    def cell(form, summary):
        is_unknown = "moe" in form and summary.moe_error_median is None
        return "" if is_unknown else form.format(**vars(summary))

    rows = [
        [label, *(cell(form, each) for each in kinds.values())] for label, form in figures.items()
    ]
    entries = constant_entries().values()
    unsourced = sum(entry["source"].startswith("unsourced") for entry in entries)
    priors = f"{unsourced} of the {len(entries)} fitted constants start from an unsourced prior."
    return f"{table(['', *kinds], rows)}\n\n{priors}"


def search():
    losses = first_ranked_losses(RUNS, held_out())
    without_nvidia = held_out_fits()["NVIDIA"].constants
    rows = {
        f"Of {len(losses)} jobs timed in several layouts, those whose first-ranked layout is "
        "within 5% of the fastest": (losses <= 0.05).mean(),
    }
    for name, is_moe in (("dense models", False), ("mixtures of experts", True)):
        tuned = [r for r in RUNS if is_tuned_recipe(r) and r.job.architecture.is_moe == is_moe]
        label = f"Its best speed over that of {len(tuned)} recipes for {name}, median"
        rows[label] = np.median(searched_over_measured(tuned, without_nvidia))
    return table(["The search", ""], [[name, f"{value:.0%}"] for name, value in rows.items()])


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
        "Networks under 200 Gbit/s a GPU": lambda job, layout: (
            job.machine.nic_gbps < 200 and layout.gpus > job.machine.domain_size
        ),
        "DeepSpeed": lambda job, layout: job.software.backend == "deepspeed",
        "Sequences of 32k tokens and more": lambda job, layout: job.seq_len >= 2**15,
        "Under a billion parameters": lambda job, layout: job.architecture.params < 1e9,
        "Over 2,048 GPUs": lambda job, layout: layout.gpus > 2048,
        "Optimizer offload": lambda job, layout: job.software.optimizer_offload,
    }
    errors = speed_errors(RUNS, held_out())
    chosen = {
        name: np.isfinite(errors)
        & np.array([test(run.job, run.layout) and run.trust != "C" for run in RUNS], bool)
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


def allowances():
    names = {"gpu": "GPU", "topology": "its kind of", "schedule": "pipeline"}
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
    figures = {
        "campaigns": campaigns(result.campaigns),
        "figures": figures_by_kind(result),
        "search": search(),
        "kinds": kinds(),
        "allowances": allowances(),
        "calibration": calibration(),
    }
    text = MARKED.sub(lambda m: f"{m[1]}{figures[m[2]]}\n{m[3]}", PAGE.read_text("utf-8"))
    write_atomically(PAGE, text)
    write_atomically(PAGE.with_suffix(".svg"), plot(result))
    print(figures["campaigns"], figures["figures"], sep="\n\n")


if __name__ == "__main__":
    main()
