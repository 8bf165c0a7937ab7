"""Restarts, their causes, and the files of one run given together."""

import itertools

import pytest
from log_samples import (
    OUT_OF_MEMORY,
    SAMPLES,
    TIME_LIMIT,
    TIMEOUT,
    XID,
    dump,
    iteration,
    iterations,
    saved,
    stamp,
    text_of,
)

from sixnd.errors import InputError
from sixnd.measurements.reading import read_measurements

FIRST = dump() + iterations(10, 80)
SECOND = dump(1000, resumed=50) + iterations(60, 100, at_s=1000)


def run_of(folder, *texts):
    files = [saved(folder, text, f"{number}.log") for number, text in enumerate(texts)]
    (run,) = read_measurements(*files)
    return run


def test_a_restart(tmp_path):
    run = run_of(tmp_path, FIRST + SECOND)
    assert (run.launches, run.repeated_steps, run.failures) == (2, 30, 1)
    assert run.speed.step_time_s == 4
    assert run.goodput == pytest.approx(90 * 4 / (1200 - 40))
    assert (run.elapsed_s, run.running_s) == (1200, 320 + 200)


@pytest.mark.parametrize(
    "files",
    [
        (FIRST, SECOND),
        (FIRST, SECOND, SECOND + "a copy\n"),
        (dump() + dump(1000, resumed=50), iterations(10, 80) + iterations(60, 100, at_s=1000)),
        (dump(), iterations(10, 80), SECOND, "a node that prints nothing\n"),
    ],
    ids=["by launch", "with a copy", "by node", "by launch and node"],
)
def test_files_in_any_order_are_one_run(tmp_path, files):
    for order in itertools.permutations(files):
        run = run_of(tmp_path, *order)
        assert (run.launches, run.repeated_steps, run.last_step) == (2, 30, 100)
        assert run.speed.tokens_per_s_per_gpu == 256 * 8192 / 4 / 64
        assert run.elapsed_s == 1200


def test_a_rotated_log_is_one_launch(tmp_path):
    rest = "".join(iteration(step, 4 * step, 4) for step in (90, 100))
    run = run_of(tmp_path, rest, FIRST)
    assert (run.launches, run.last_step, run.goodput, run.running_s) == (1, 100, 1, 400)


def test_each_ranks_file_is_the_same_launch(tmp_path):
    lines = text_of("torchtitan_0.2.2_all_ranks_resumed.log").splitlines(keepends=True)
    lines = [line for line in lines if "WARNING" not in line]
    run = run_of(tmp_path, *("".join(lines[rank::4]) for rank in range(4)))
    assert (run.launches, run.steps_logged, run.peaks["peak_reserved_gib"]) == (1, 6, 175.62)


def test_a_late_rank_is_no_restart(tmp_path):
    text = text_of("torchtitan_0.2.2_all_ranks_resumed.log")
    late = next(line for line in text.splitlines(keepends=True) if "step: 403" in line)
    assert run_of(tmp_path, text + late).launches == 1


def test_the_speed_is_that_of_the_latest_layout(tmp_path):
    smaller = dump(1000, resumed=80, world_size=32) + iterations(90, 120, at_s=1000, step_s=8)
    run = run_of(tmp_path, FIRST + smaller)
    assert (run.settings["gpus"], run.speed.step_time_s, run.failures) == (32, 8, 0)
    assert run.goodput == pytest.approx((70 * 4 + 40 * 8) / (1320 - 40))
    assert (run.elapsed_s + run.resized_s) * 32 == 1000 * 64 + 320 * 32


def test_a_launch_that_dies_at_its_start(tmp_path):
    died = dump(500, resumed=50) + OUT_OF_MEMORY + "\n"
    for files in ((FIRST + died + SECOND,), (SECOND, died, FIRST)):
        run = run_of(tmp_path, *files)
        assert (run.launches, run.repeated_steps) == (3, 30)
        assert [end.fault and end.fault.cause for end in run.ends] == [None, "out_of_memory"]


def test_thousands_of_launches_are_all_counted(tmp_path):
    text = "".join(
        iterations(10 + 20 * n, 40 + 20 * n, at_s=1000 * n, total=10**6) for n in range(1000)
    )
    run = run_of(tmp_path, text)
    assert (run.launches, run.repeated_steps, len(run.ends)) == (1000, 999 * 20, 100)
    assert run.ends[-1].launch == 999
    assert run.running_s == 1000 * 120


def test_different_runs_are_refused(tmp_path):
    other_model = dump(5000, num_layers=80) + iterations(10, 50, at_s=5000)
    for other in (other_model, text_of("torchtitan_2024_wps_ansi.log")):
        with pytest.raises(InputError, match="not of the same run"):
            run_of(tmp_path, FIRST, other)


def test_an_export_completes_a_log(tmp_path):
    memory = "Wall time,Step,Value\n1772323300,10,10737418240\n1772323340,20,10737418240\n"
    export = saved(tmp_path, memory, "run-a-tag-mem-max-allocated-bytes.csv")
    (run,) = read_measurements(export, saved(tmp_path, FIRST))
    assert (run.program, run.peaks) == ("Megatron-LM", {"peak_allocated_gib": 10})
    with pytest.raises(InputError, match="not of the same run"):
        read_measurements(export, SAMPLES / "bridge_2025_mib.log")


@pytest.mark.parametrize(
    ("lines", "cause", "rank", "xid"),
    [
        ([f"12: {XID}"], "gpu_fault", 12, 79),
        (["NVRM: Xid (PCI:0000:3b:00.0): 48, An uncorrectable error"], "gpu_fault", None, 48),
        ([TIMEOUT, TIMEOUT.replace("Rank 5", "Rank 0")], "nccl_timeout", 5, None),
        ([f"[rank21]:[E301 00:15:20.1 NCCL.cpp:6] {TIMEOUT}"], "nccl_timeout", 21, None),
        ([f"[default3]:[rank11]: {OUT_OF_MEMORY}", TIMEOUT], "out_of_memory", 11, None),
        ([" 3: RuntimeError: CUDA out of memory. Tried to"], "out_of_memory", 3, None),
        ([TIMEOUT, XID], "gpu_fault", None, 79),
        ([XID.replace("79", "45"), XID.replace("79", "74")], "gpu_fault", None, 74),
        ([TIME_LIMIT, TIMEOUT], "time_limit", None, None),
        ([f" 0: {TIME_LIMIT}"], "time_limit", 0, None),
        ([f"gpu01: 14: {OUT_OF_MEMORY}"], "out_of_memory", 14, None),
    ],
)
def test_why_a_launch_ended(tmp_path, lines, cause, rank, xid):
    ended = FIRST + "\n".join(lines)
    for text in (ended, f"{ended}\n{SECOND}"):
        run = run_of(tmp_path, text)
        (end,) = run.ends
        assert (end.launch, end.last_step) == (1, 80)
        assert (end.fault.cause, end.fault.rank, end.fault.xid) == (cause, rank, xid)
        assert run.failures == (cause != "time_limit")


def test_a_fault_that_training_survives_ends_nothing(tmp_path):
    later = "".join(iteration(step, 4 * step, 4) for step in (90, 100, 110))
    run = run_of(tmp_path, f"{FIRST}{XID.replace('79', '63')}\n{later}")
    assert (run.launches, run.ends, [fault.xid for fault in run.other_faults]) == (1, (), [63])


def test_a_kernel_log_explains_a_timeout(tmp_path):
    log = f"{FIRST}{TIMEOUT}\n{SECOND}"
    old = XID.replace("79", "63")
    dated = f"{stamp(-90000)} node7 kernel: {old}\n{stamp(330)} node7 kernel: {XID}\n"
    run = run_of(tmp_path, log, dated)
    assert (run.ends[0].fault.xid, run.ends[0].fault.host) == (79, "node7")
    assert [fault.xid for fault in run.other_faults] == [63]
    assert run_of(tmp_path, FIRST, f"[Sun Mar  1 00:05:30 2026] {XID}\n").ends[0].fault.xid == 79
    assert run_of(tmp_path, log, f"[ 8123.4] {XID}\n").ends[0].fault.xid == 79


def test_an_undated_xid_does_not_end_a_live_run(tmp_path):
    run = run_of(tmp_path, FIRST, f"[ 8123.4] {XID}\n")
    assert (run.ends, run.failures, len(run.other_faults)) == ((), 0, 1)


def test_an_error_file_belongs_to_its_namesake(tmp_path):
    files = {"1.out": FIRST, "2.out": SECOND, "2.err": f"7: {OUT_OF_MEMORY}\n"}
    (run,) = read_measurements(*(saved(tmp_path, text, name) for name, text in files.items()))
    assert [(end.launch, end.fault and end.fault.rank) for end in run.ends] == [(1, None), (2, 7)]


def test_steps_are_lost_as_soon_as_the_checkpoint_is_loaded(tmp_path):
    loaded = FIRST + dump(500, resumed=50)
    assert run_of(tmp_path, loaded).repeated_steps == 30
    further_back = loaded + dump(1000, resumed=20) + iterations(30, 40, at_s=1000)
    assert [end.lost_steps for end in run_of(tmp_path, further_back).ends] == [30, 30]


@pytest.mark.parametrize("first_line", [51, 60])
def test_an_extra_first_line_does_not_move_the_resume(tmp_path, first_line):
    first = iteration(1, 4, 9) + iterations(10, 80)
    second = iteration(first_line, 1000, 9) + iterations(70, 90, at_s=1000)
    assert run_of(tmp_path, first + second).repeated_steps == 30


def test_torchtitan_started_twice(tmp_path):
    text = text_of("torchtitan_2026_fp8_no_mfu.log")
    died = "".join(text.splitlines(keepends=True)[:6]).replace(" 10:00:", " 09:00:")
    assert run_of(tmp_path, died + text).launches == 2


def test_a_journal_without_years(tmp_path):
    third = dump(9000, resumed=90) + iterations(100, 120, at_s=9000)
    journal = f"Jan 07 00:20:30 node2 kernel: {XID}\nMar 01 00:20:30 node2 kernel: {XID}\n"
    run = run_of(tmp_path, FIRST + SECOND + third, journal)
    assert [end.fault and end.fault.xid for end in run.ends] == [None, 79]
    assert len(run.other_faults) == 1
