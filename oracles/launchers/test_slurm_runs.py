"""Exports run unedited under a real Slurm. The jobs mostly wait, so all start together."""

import os
import re
import shutil

import pytest

from oracles.launchers.slurm_cluster import running_cluster
from oracles.launchers.starting import (
    MEGATRON_ARGUMENTS,
    PROGRAMS,
    STEPS,
    TINY,
    exported,
    tracked,
)

ONE_GPU = TINY | {"gpus": 1}


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("Slurm's namespaces need root")
    if not shutil.which("slurmctld", path="/usr/sbin"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Slurm's daemons")
    with running_cluster(tmp_path_factory.mktemp("slurm")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def ended(slurm, tmp_path_factory):
    """Submit the jobs, and give a function that waits for one: its record, log and folder."""
    jobs = {}

    def submit(name, framework, *arguments, **how):
        script = exported(tmp_path_factory.mktemp(name), "slurm", **ONE_GPU, framework=framework)
        port = str(29500 + len(jobs))
        jobs[name] = slurm.submit(script, *arguments, MASTER_PORT=port, **how), script.parent

    # The script leaves 3 of 5 minutes for the save. At 8 s a step, that is too short to finish.
    submit("megatron", "megatron", *MEGATRON_ARGUMENTS, options=["--time=5"], PAUSE_S="2")
    # Slurm looks at the clock twice a minute, and may signal a minute early: here after 45 to 75 s.
    signal = ["--time=5", "--signal=B:USR1@195"]
    submit("own", "fsdp", PROGRAMS / "saves_on_sigterm.py", options=signal)
    # Bash counts on from an inherited SECONDS, so to the script these failures come late.
    submit("late", "fsdp", "--no-python", "false", SECONDS="1000")
    submit("early", "megatron", "--no-such-flag")

    def wait(name):
        job, folder = jobs[name]
        facts = slurm.ended(job)
        (log,) = folder.glob(f"*-{job}.log")
        print(log.read_text()[-6000:])  # shown if the test fails
        return facts, log, folder

    return wait


def test_a_mistake_ends_the_job_at_once(ended):
    facts, log, _ = ended("early")
    assert (facts["JobState"], facts["Restarts"]) == ("FAILED", "0")
    assert "unrecognized arguments: --no-such-flag" in log.read_text()


def test_a_job_that_always_fails_is_given_up_after_three_launches(ended):
    facts, log, folder = ended("late")
    assert (facts["JobState"], facts["Restarts"]) == ("FAILED", "2")
    assert "3 launches left no newer checkpoint" in log.read_text()
    assert not list(folder.glob("launches-*"))


def test_a_script_of_ones_own_saves_on_the_signal_and_is_requeued(ended):
    facts, log, _ = ended("own")
    assert facts["JobState"] == "COMPLETED"
    assert int(facts["Restarts"]) >= 1  # a busy machine may still be starting at the first signal
    assert "resumed from the last step" in log.read_text()


def test_megatron_saves_before_the_time_limit_and_loses_no_step(ended):
    facts, log, folder = ended("megatron")
    assert (facts["JobState"], facts["Restarts"]) == ("COMPLETED", "1")
    (stopped_at,) = re.findall(
        r"successfully loaded checkpoint .* at iteration (\d+)", log.read_text()
    )
    assert 0 < int(stopped_at) < STEPS
    assert (folder / "checkpoints/latest_checkpointed_iteration.txt").read_text() == str(STEPS)
    run = tracked(log)
    assert (run.last_step, run.restarts, run.repeated_steps, run.failures) == (STEPS, 1, 0, 0)
