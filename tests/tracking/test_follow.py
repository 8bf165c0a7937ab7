"""`track --follow`, on a clock that the test winds."""

import json
import os
from datetime import timedelta

import pytest
from log_samples import CASES, REPORTS, TIMEOUT, dump, iteration, iterations, report_text, saved

import sixnd
from sixnd.measurements import following
from sixnd.tracking.follower import follow_files
from sixnd.views.results.track import live_line

BEGAN_S = 1.8e9


class Followed:
    def __init__(self, path, name=None, **inputs):
        self.path, self.now_s = path, BEGAN_S
        os.utime(path, (BEGAN_S, BEGAN_S))
        self.reports = follow_files(
            [name or path], None, None, None, inputs, now=lambda: self.now_s, sleep=self._sleep
        )

    def _sleep(self, seconds):
        self.now_s += seconds
        assert self.now_s < BEGAN_S + 3600, "nothing more was reported"

    def after(self, text=""):
        if text:
            with self.path.open("ab") as file:
                file.write(text if isinstance(text, bytes) else text.encode())
        return next(self.reports)


def steps(first, last, step_s=4, at_s=0):
    return "".join(iteration(n, at_s + step_s * n, step_s) for n in range(first, last + 1, 10))


@pytest.fixture
def run(tmp_path):
    followed = Followed(saved(tmp_path, dump() + steps(10, 100)), price_per_gpu_hour=2, goodput=1)
    followed.first = followed.after()
    yield followed
    followed.reports.close()


def test_only_what_is_new_is_read(run, monkeypatch):
    read, chunks = [], following.chunks
    monkeypatch.setattr(following, "chunks", lambda *a: (read.append(c) or c for c in chunks(*a)))
    more = steps(110, 130)
    assert run.after(more[:-40]).measured.last_step == 120
    report = run.after(more[-40:])
    assert b"".join(read) == more.encode()
    assert report.measured == sixnd.track(run.path, price_per_gpu_hour=2).measured
    assert (report.live.state, report.forecast.finish) == ("running", run.first.forecast.finish)


def test_a_stall_costs_time_and_money(run):
    stalled = run.after()
    assert (stalled.live.state, stalled.live.quiet_s) == ("stalled", 3 * 40 + 1)
    later = run.after()
    assert later.measured.spent_usd == pytest.approx((400 + 181) / 3600 * 64 * 2)
    assert later.forecast.finish - run.first.forecast.finish == timedelta(seconds=181)
    assert live_line(later).startswith("Stalled: no new step for 3.02 min | step 100 of 1,000")
    assert run.after(steps(110, 110, at_s=200)).live.state == "running"


def test_the_wait_for_a_restart_costs_too(run):
    stalled = run.after()
    stopped = run.after("RuntimeError: CUDA out of memory.\n")
    assert stopped.live.state == "stopped"
    assert stalled.measured.spent_usd < stopped.measured.spent_usd
    assert run.after().measured.spent_usd == pytest.approx((400 + 182) / 3600 * 64 * 2)


def test_a_slowdown(run):
    report = run.after(steps(110, 140, step_s=6, at_s=-200))
    assert (report.live.state, report.live.slowdown) == ("slowed", 1.5)
    assert report.live.finish_if_slowed - report.measured.last_seen == timedelta(seconds=860 * 6)


def test_a_restart_at_a_lower_speed(run):
    assert "Stopped by an NCCL timeout" in live_line(run.after(TIMEOUT + "\n"))
    assert run.after(dump(1000, resumed=50)).live.state == "waiting"
    report = run.after(iterations(60, 140, at_s=1000, step_s=8))
    assert (report.live.state, report.measured.restarts) == ("slowed", 1)


def renamed(path, text):
    with path.open("a") as file:
        file.write(steps(110, 110))
    path.rename(path.with_suffix(".1"))
    path.write_text(text)


def copied_anew(path, text):
    whole = path.read_text() + text
    path.unlink()
    path.write_text(whole)


@pytest.mark.parametrize(
    ("rotate", "logged"),
    [(renamed, 30), (lambda path, text: path.write_text(text), 29), (copied_anew, 29)],
)
def test_rotation(run, rotate, logged):
    rotate(run.path, steps(120, 300))
    measured = run.after().measured
    assert (measured.last_step, measured.steps_logged, measured.restarts) == (300, logged, 0)


def test_a_pattern_takes_in_the_next_jobs_file(tmp_path):
    run = Followed(saved(tmp_path, dump() + steps(10, 100), "1.out"), tmp_path / "*.out")
    run.after()
    saved(tmp_path, dump(1000, resumed=50) + iterations(60, 1000, at_s=1000), "2.out")
    report = run.after()
    assert (report.live.state, report.measured.restarts) == ("complete", 1)
    assert list(run.reports) == []


TRACKED = [case["run"].split()[1] for case in CASES.values() if case["run"].startswith("track")]


@pytest.mark.parametrize("name", TRACKED)
def test_a_file_that_grows_by_bytes_ends_as_if_read_whole(tmp_path, name):
    data, path = (REPORTS / name).read_bytes(), saved(tmp_path, b"")
    files = following.GrowingFiles([str(path)])
    for at in range(0, len(data), 611):
        with path.open("ab") as file:
            file.write(data[at : at + 611])
        assert files.poll()
        found = files.measurements()
    files.close()
    assert tuple(found) == sixnd.measurements.reading.read_measurements(path)


def test_a_log_without_dates_gets_a_finish(tmp_path):
    run = Followed(saved(tmp_path, ""))
    assert live_line(run.after()) == "Waiting for the first step"
    assert run.after(report_text("factory/trainer_log.jsonl")).forecast.finish.year == 2027
    run.reports.close()


def test_the_command(cli, tmp_path):
    log = saved(tmp_path, dump() + steps(10, 1000))
    assert "Complete | step 1,000 of 1,000" in cli(["track", log, "--follow"]).out
    (line,) = cli(["track", log, "--follow", "--json"]).out.splitlines()
    assert json.loads(line)["live"]["state"] == "complete"
    assert "needs a file on disk" in cli("track - --follow").err
    assert "No such file" in cli(["track", tmp_path / "absent", "--follow"]).err


def test_an_evaluation_before_the_training_is_not_the_run(tmp_path):
    def bars(last, total):
        return "".join(f"\r 1%|#| {n}/{total} [00:{2 * n:02}<10:00, 2.00s/it]" for n in range(last))

    run = Followed(saved(tmp_path, bars(21, 20)))
    assert run.after().live.state == "running"
    assert run.after("\n{'eval_runtime': 41.3, 'epoch': 0}\n").live.state == "waiting"
    assert run.after(bars(6, 900)).measured.last_step == 5
    run.reports.close()
