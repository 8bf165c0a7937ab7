"""Ranked layouts, where a step's time goes, and what fills the memory of each stage."""

from collections.abc import Callable, Sequence

from sixnd.planner.results.layouts import RankedLayout, RankedLayouts
from sixnd.step.predict import MEMORY_PARTS, TIME_PARTS, Prediction
from sixnd.units import COUNT, GIB, GPU_BYTES, SECONDS, SHARE, three_digits
from sixnd.views.render.document import Document, Headline, Paragraph, Section, Table, notes_section
from sixnd.views.render.wording import LEAST_SHARE_SHOWN

_MAX_STAGES_SHOWN = 6
_BAR_WIDTH = 30


def describe(result: RankedLayouts) -> Document:
    step, usable_bytes = result.step, result.usable_memory_bytes
    if step is None:
        return []
    if not result.layouts:
        return [memory_by_stage(step, usable_bytes)]
    best = result.layouts[0]
    headline = (
        f"{result.best}: {COUNT.show(best.tokens_per_s_per_gpu)} tokens/s per GPU "
        f"(P10-P90: {COUNT.show(best.tokens_per_s_per_gpu_p10)}-"
        f"{COUNT.show(best.tokens_per_s_per_gpu_p90)}), {SHARE.show(best.mfu)} MFU, "
        f"with {SHARE.show(best.headroom)} of memory free."
    )
    job = (
        f"{result.model} on {result.gpus:,} x {result.gpu_name}, {result.framework}, "
        f"{result.precision.upper()}, {best.global_batch:,} sequences of {result.seq_len:,} tokens."
    )
    if result.searched > 1:
        job += f" {result.searched:,} layouts searched."
    return [
        Section("", [Headline(headline), Paragraph(job, quiet=True)]),
        *([ranked_table(result.layouts)] if len(result.layouts) > 1 else []),
        step_time(step),
        memory_by_stage(step, usable_bytes),
        *notes_section(result.notes),
    ]


def ranked_table(layouts: Sequence[RankedLayout]) -> Section:
    """A setting gets a column only where some layout uses it."""
    best = layouts[0]
    settings: dict[str, Callable[[RankedLayout], str]] = {
        "TP": lambda each: str(each.tp),
        "PP": lambda each: str(each.pp),
        "VP": lambda each: str(each.vp),
        "CP": lambda each: str(each.cp),
        "EP": lambda each: str(each.ep),
        "ETP": lambda each: str(each.etp),
        "ZeRO": _sharding,
        "Micro": lambda each: str(each.micro_batch),
        "Recompute": lambda each: each.recompute,
        "Batch": lambda each: f"{each.global_batch:,}",
    }
    plain = {"Recompute": "none", "ZeRO": "-", "Micro": "", "Batch": f"{best.global_batch:,}"}
    columns = {
        title: shown
        for title, shown in settings.items()
        if any(shown(each) != plain.get(title, "1") for each in layouts)
    }
    columns["Tokens/s"] = lambda each: COUNT.show(each.tokens_per_s_per_gpu)
    columns["Free"] = lambda each: f"{each.headroom:.0%}"
    rows = [[*(shown(each) for shown in columns.values()), each.lost_because] for each in layouts]
    table = Table([*columns, "Why it lost"], rows, align="r" * len(columns) + "l", marked_row=0)
    key = "Tokens/s is per GPU; Free is memory. Losses are shares of the first layout's step."
    if any("/" in _sharding(each) for each in layouts):
        key += " ZeRO 3/8 shards in groups of 8."
    return Section("Layouts", [table, Paragraph(key, quiet=True)])


def step_time(step: Prediction) -> Section:
    rows = [
        [
            TIME_PARTS[part],
            SECONDS.show(seconds),
            f"{seconds / step.step_s:.1%}",
            _bar(seconds / step.step_s),
        ]
        for part, seconds in step.parts_s.items()
        if seconds >= LEAST_SHARE_SHOWN * step.step_s
    ]
    rows.append(["Step", SECONDS.show(step.step_s), "100%", ""])
    return Section("Step time", [Table(["Part", "Time", "Share", ""], rows, "lrrl", len(rows) - 1)])


def memory_by_stage(step: Prediction, usable_bytes: float) -> Section:
    """A column for each pipeline stage; of a long pipeline, the ends and the fullest."""
    count = len(step.stages)
    shown = (
        range(count)
        if count <= _MAX_STAGES_SHOWN
        else {0, 1, step.worst_stage, count - 2, count - 1}
    )
    stages = [step.stages[index] for index in sorted(shown)]
    rows = [
        [label, *(_gib(stage.parts_bytes[part]) for stage in stages)]
        for part, label in MEMORY_PARTS.items()
        if any(stage.parts_bytes[part] for stage in stages)
    ]
    rows.append(["Peak", *(_gib(stage.total_bytes) for stage in stages)])
    titles = [f"Stage {stage.stage}" for stage in stages] if count > 1 else ["Each GPU"]
    spare_bytes = usable_bytes - step.peak_bytes
    subject = f"Stage {step.worst_stage} is the fullest: it" if count > 1 else "Each GPU"
    peak, usable, gap = map(GPU_BYTES.show, (step.peak_bytes, usable_bytes, abs(spare_bytes)))
    outcome = f"which leaves {gap}" if spare_bytes >= 0 else f"{gap} too much"
    sentence = f"{subject} needs {peak} of {usable}, {outcome}."
    if count > 1:
        sentence += f" Layers by stage: {', '.join(map(str, step.layers_per_stage))}."
    if step.host_bytes:
        sentence += f" Its host holds {GPU_BYTES.show(step.host_bytes)} more for each GPU."
    table = Table(["GiB", *titles], rows, marked_row=len(rows) - 1)
    return Section("Memory", [table, Paragraph(sentence)])


def _sharding(layout: RankedLayout) -> str:
    if layout.dp * layout.cp == 1:
        return "-"
    is_partial = layout.zero and layout.shard_size < layout.dp * layout.cp
    return f"{layout.zero}/{layout.shard_size}" if is_partial else str(layout.zero)


def _bar(share: float) -> str:
    return "\N{FULL BLOCK}" * round(share * _BAR_WIDTH)


def _gib(size_bytes: float) -> str:
    return f"{size_bytes / GIB:.1f}" if size_bytes < 100 * GIB else three_digits(size_bytes / GIB)
