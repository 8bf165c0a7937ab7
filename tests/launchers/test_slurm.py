"""The batch script against stand-ins for Slurm. oracles/launchers runs it under the real one."""

import re

import pytest
from launch_files import RUN, flags_in, text_of
from launch_scripts import Sandbox, torchrun_call

from sixnd.launchers.exporting import export

OWN = {"framework": "fsdp"}
STEPS = 953_675  # 1T tokens in batches of 256 x 4,096


def requeues(sandbox):
    return [words for words, _ in sandbox.calls("scontrol") if words[0] == "requeue"]


def saves(step):
    return f"mkdir -p checkpoints; echo {step} >checkpoints/latest_checkpointed_iteration.txt"


def launches(sandbox, most, **environment):
    """Start the script again for as long as it asks to be, and count the starts."""
    for restarts in range(most):
        sandbox.run(text_of("slurm"), SLURM_RESTART_COUNT=str(restarts), **environment)
        if len(requeues(sandbox)) == restarts:
            break
    return restarts + 1


def test_the_nodes_meet_on_the_first_and_the_job_ends_with_the_run(tmp_path):
    sandbox = Sandbox(tmp_path, torchrun=saves(STEPS))
    assert sandbox.run(text_of("slurm")).returncode == 0
    ((words, _),) = sandbox.calls("torchrun")
    assert flags_in(words)["--rdzv-endpoint"].startswith("gpu01:29500")
    assert not requeues(sandbox)


def test_megatron_stops_by_its_own_clock_and_is_requeued_though_it_exits_well(tmp_path):
    """A signal would kill the worker that writes its checkpoints."""
    script, sandbox = text_of("slurm"), Sandbox(tmp_path, torchrun=saves(500))
    sandbox.run(script)
    flags = flags_in(sandbox.calls("torchrun")[0][0])
    lead_s = int(re.search(r"(\d+) s before the job's time limit", script)[1])
    assert int(flags["--exit-duration-in-mins"]) == 60 - lead_s // 60
    assert "--async-save" in flags and "--exit-signal-handler" not in flags
    assert "--signal" not in script
    assert requeues(sandbox) == [["requeue", "42"]]


def test_a_script_of_ones_own_may_save_before_the_job_is_requeued(tmp_path):
    sandbox = Sandbox(
        tmp_path,
        srun="kill -USR1 $PPID; until [[ -e told ]]; do sleep 0.02; done; sleep 0.1; touch saved",
        scancel="touch told",
        scontrol="if [[ $1 == show ]]; then echo gpu01; else [[ -e saved ]] && touch in_time; fi",
    )
    sandbox.run(text_of("slurm", **OWN), "train.py")
    assert sandbox.calls("scancel")[0][0] == ["--signal=TERM", "42"]
    assert (tmp_path / "in_time").exists()


@pytest.mark.parametrize(("seconds", "expected"), [("0", 1), ("5000", 3)])
def test_a_job_that_always_fails_is_given_up(seconds, expected, tmp_path):
    assert launches(Sandbox(tmp_path, torchrun="exit 7"), 6, SECONDS=seconds) == expected


def test_a_job_that_fails_after_each_new_save_goes_on(tmp_path):
    sandbox = Sandbox(tmp_path, torchrun=saves("$((SLURM_RESTART_COUNT + 1))") + "; exit 7")
    assert launches(sandbox, 5) == len(requeues(sandbox)) == 5


def test_a_model_that_megatron_lacks_runs_the_users_script(tmp_path):
    result = export("slurm", **RUN | {"model": "gemma-3-27b"})
    assert any("No training command is included" in note for note in result.notes)
    assert Sandbox(tmp_path).run(result.text).returncode != 0
    assert torchrun_call(result.text, tmp_path, "train.py", "-x")[0][-2:] == ["train.py", "-x"]


def test_an_expert_group_stays_in_one_rack():
    pins = {"model": "qwen3-235b-a22b", "gpus": 256, "ep": 32, "etp": 1, "pp": 8, "zero": 1}
    result = export("slurm", **RUN | pins | {"gpu": "gb200"})
    assert "#SBATCH --segment=8\n" in result.text  # 32 GPUs, four to a node
    assert "24.05" in result.written_for
    assert any("only 16 of a rack's 18 nodes" in note for note in result.notes)
    assert "--segment" not in text_of("slurm", **pins)


def test_an_mi250x_is_launched_as_its_two_dies():
    result = export("slurm", **RUN | {"gpu": "mi250x", "gpus": 128, "gpus_per_node": 4})
    assert {"#SBATCH --nodes=32", "#SBATCH --gpus-per-node=8"} <= set(result.text.splitlines())
    assert "--nproc-per-node 8" in result.text
    assert "--gpu mi250x-gcd: 256 GPUs" in result.notes[0]


def test_a_script_of_ones_own_is_told_what_the_speed_assumes():
    notes = " ".join(export("slurm", **RUN | OWN, loss_kernel="chunked").notes)
    assert "torch.compile" in notes and "a chunked loss" in notes
    assert "With eager layers and a plain loss, this layout would" in notes
