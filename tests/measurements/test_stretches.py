"""Lines read a column at a time give what they give one by one."""

import json
import random
from dataclasses import asdict
from datetime import timedelta

import pytest
from log_samples import TIMEOUT, dump, iteration, saved, stamp

from sixnd.measurements import stretches
from sixnd.measurements.declared import Declared
from sixnd.measurements.reading import read_measurements


def megatron(step, at_s, step_s, rng):
    line = iteration(step, at_s, step_s, total=9000, batch=256 if step < 300 else 512)
    line = line.replace("iterations:   0", f"iterations:   {int(rng.random() < 0.1)}")
    return line + f"saving checkpoint at iteration {step} to /run\n" * (step % 170 == 0)


def torchtitan(step, at_s, step_s, rng):
    return "".join(
        f"[rank{rank}]:[titan] {stamp(at_s)},{100 + rank} - root - INFO - step: {step:2}  loss: "
        f"3.4  memory: {rng.uniform(60, 70):.2f}GiB(80%)  tps: {4e4 / step_s:,.0f}  mfu: 41.2%\n"
        for rank in range(3)
    )


def llama_factory(step, at_s, step_s, rng):
    entry = {"current_steps": step, "total_steps": 9000, "loss": 1.5, "epoch": 0.1}
    entry |= {"elapsed_time": str(timedelta(seconds=int(86_000 + at_s)))}
    line = json.dumps(entry | {"total_tokens": 4000 * step + rng.randrange(900)}) + "\n"
    return line + line.replace('"loss"', '"eval_loss"') * (step % 170 == 0)


def old_swift(step, at_s, step_s, rng):
    entry = {"loss": 1.5, "global_step": step, "train_speed(iter/s)": round(step / at_s, 6)}
    return json.dumps(entry) + "\n"


def nanotron(step, at_s, step_s, rng):
    return (
        f"iteration: {step} / 9000 | consumed_tokens: {step / 10:.3g}M | time_per_iteration_ms: "
        f"{step_s:.3g}K | tokens_per_sec: {100 / step_s:.3g}K | tokens_per_sec_per_gpu: "
        f"{12.5 / step_s:.3g}K | global_batch_size: 100K | lm_loss: 2.9\n"
    )


def eventful_log(line_of, seed):
    rng, step, at_s, lines = random.Random(seed), 0, 0.0, [dump()] * (line_of is megatron)
    for _ in range(700):
        step_s = rng.gauss(4, 0.2)
        step, at_s = step + 1, at_s + step_s
        line, event = line_of(step, at_s, step_s, rng), rng.random()
        if event < 0.003:
            step, at_s, line = max(0, step - 30), at_s + 500, f"{line}{TIMEOUT}\n"
        elif event < 0.006:
            line = line[: rng.randrange(len(line))]
        elif event < 0.009:
            line = line.replace(".", "..")
        lines.append(line + "something else\n" * (event > 0.99))
    return "".join(lines)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("line_of", [megatron, torchtitan, llama_factory, old_swift, nanotron])
def test_stretches_change_nothing(tmp_path, monkeypatch, line_of, seed):
    log, singly = saved(tmp_path, eventful_log(line_of, seed)), []
    add_step = Declared.add_step
    monkeypatch.setattr(Declared, "add_step", lambda *a: singly.append(1) or add_step(*a))
    monkeypatch.setattr(stretches, "BATCH_LINES", 100)
    (together,) = read_measurements(log)
    calls = len(singly)
    monkeypatch.setattr(stretches, "MAX_LINE_LENGTH", 0)
    (one_by_one,) = read_measurements(log)
    assert calls < 0.85 * (len(singly) - calls)
    assert asdict(together) == asdict(one_by_one)
