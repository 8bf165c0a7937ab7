"""How far a layout that fits can grow before it does not."""

from bisect import bisect_left
from dataclasses import replace

from sixnd.job.job import Job, Layout
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.layouts import Layouts
from sixnd.step.predict import peak_bytes

MAX_MICRO_BATCH = 256
_LENGTHS = [quarters << shift for shift in range(5, 19) for quarters in (4, 5, 6, 7)]


def max_micro_batch(job: Job, layout: Layout, constants: Constants) -> int:
    sizes = range(layout.micro_batch, max(MAX_MICRO_BATCH, layout.micro_batch) + 1)
    in_a_step = layout.dp * layout.micro_batches
    layouts = Layouts.of(
        replace(layout, micro_batch=size, global_batch=size * in_a_step) for size in sizes
    )
    fitting = int((peak_bytes(job, layouts, constants) <= job.machine.usable_bytes).sum())
    return sizes[max(fitting, 1) - 1]


def max_seq_len(job: Job, layout: Layout, constants: Constants) -> int:
    """Among round lengths, four to a doubling."""
    lengths = [job.seq_len, *(length for length in _LENGTHS if length > job.seq_len)]

    def overflows(seq_len: int) -> bool:
        peak = peak_bytes(replace(job, seq_len=seq_len), Layouts.of([layout]), constants)
        return bool(peak.item() > job.machine.usable_bytes)

    return lengths[bisect_left(lengths, True, lo=1, key=overflows) - 1]
