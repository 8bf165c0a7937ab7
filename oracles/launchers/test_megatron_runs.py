"""Megatron trains tiny exports on two CPU ranks, and `sixnd track` reads the planned run back."""

import re

import pytest

import sixnd
from oracles.launchers.starting import (
    BATCH,
    MEGATRON_ARGUMENTS,
    MOE,
    SEQ_LEN,
    STEPS,
    TINY,
    exported,
    run,
    tracked,
)

PHASES = TINY | {
    "phases": [
        {"name": "main run", "zero": 1},
        {"name": "long", "seq_len": 2 * SEQ_LEN, "pp": 2, "vp": 2, "recompute": "full", "zero": 1},
    ]
}


def trained(script, name):
    return run(["bash", script, *MEGATRON_ARGUMENTS], script.with_name(name))


def losses_in(log):
    return [float(loss) for loss in re.findall(r"lm loss: (\S+)", log.read_text())]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Of two phases, one after the other in one folder."""
    folder = tmp_path_factory.mktemp("phases")
    return [trained(exported(folder, "megatron", PHASES, phase=n), f"{n}.log") for n in "12"]


def test_the_log_describes_the_plan(logs):
    planned, seen = sixnd.plan(PHASES, phase="1"), tracked(logs[0])
    assert (seen.parameters, seen.gpus, seen.layout) == (planned.work.params, 2, "tp1 pp1 cp1 dp2")
    assert (seen.global_batch_size, seen.sequence_length) == (BATCH, SEQ_LEN)
    assert (seen.last_step, seen.total_steps, seen.restarts) == (STEPS, STEPS, 0)
    assert seen.tokens_seen == planned.work.tokens and seen.step_time_s > 0


def test_a_later_phase_starts_from_the_weights_of_the_earlier_one(logs):
    first, second = map(losses_in, logs)
    assert first[-1] < 0.7 * first[0]
    assert second[0] == pytest.approx(first[-1], rel=0.1)
    seen = tracked(logs[1])
    assert (seen.last_step, seen.sequence_length) == (STEPS // 2, 2 * SEQ_LEN)
    assert "pp2" in seen.layout
    steps = sorted(logs[0].parent.glob("checkpoints/*/latest_checkpointed_iteration.txt"))
    assert [int(file.read_text()) for file in steps] == [STEPS, STEPS // 2]


def test_experts_train_under_ep(tmp_path):
    inputs = TINY | {"model": MOE, "ep": 2, "zero": 1, "dispatcher": "alltoall"}
    script = exported(tmp_path, "megatron", **inputs, checkpoint_mode="blocking")
    # These two kernels are Transformer Engine's, and have no flag that turns them off again.
    script.write_text(re.sub(r"--moe-(permute|router)-fusion", "", script.read_text()))
    log = trained(script, "train.log")
    seen, losses = tracked(log), losses_in(log)
    assert (seen.parameters, seen.last_step) == (sixnd.plan(**inputs).work.params, STEPS)
    assert "ep2" in seen.layout and losses[-1] < 0.8 * losses[0]
