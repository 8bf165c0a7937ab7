"""Time and memory of `sixnd track` on large logs: python benchmarks/logs.py [MEGABYTES...]

Each log is written to a temporary folder and read by a new process, whose start-up counts. The
targets are for Megatron-LM logs in which nearly every line is a step; a miss exits with 1.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

MIN_MB_PER_S = 40
MAX_MEMORY_MB = 200
MAX_TIME_PER_BYTE_GROWTH = 1.5
STEP_S = 3.7
STEPS_IN_A_LAUNCH = 5000
STEPS_LOST = 200
OTHER_KINDS_MB = 30
DUMP = Path(__file__).parents[1] / "examples" / "logs" / "restarted.log"

# Each step's number, and what it writes.
Writer = Callable[[], Iterator[tuple[int, bytes]]]


def megatron(other_lines: str = "") -> Iterator[tuple[int, bytes]]:
    """With a line for every step, and regular restarts."""
    dump = DUMP.read_text().partition("[default0]:[before the start")[0]
    rng, clock, step = random.Random(0), datetime(2025, 1, 1), 0
    while True:
        step, clock = max(0, step - STEPS_LOST), clock + timedelta(minutes=10)
        start = f"{dump}  successfully loaded checkpoint from /run at iteration {step}\n"
        for _ in range(STEPS_IN_A_LAUNCH):
            step_s = rng.gauss(STEP_S, 0.02)
            step, clock = step + 1, clock + timedelta(seconds=step_s)
            line = (
                f"[default7]: [{clock:%Y-%m-%d %H:%M:%S}] iteration {step:8d}/99000000 | "
                f"consumed samples: {256 * step:12d} | elapsed time per iteration (ms): "
                f"{1000 * step_s:.1f} | throughput per GPU (TFLOP/s/GPU): {1687 / step_s:.1f} "
                "| learning rate: 3.000000E-05 | global batch size:   256 | lm loss: "
                "2.561538E+00 | loss scale: 1.0 | grad norm: 0.862 | number of skipped "
                "iterations:   0 | number of nan iterations:   0 |\n"
            )
            yield step, (start + line + other_lines).encode()
            start = ""


def noisy_megatron() -> Iterator[tuple[int, bytes]]:
    return megatron("node01:412:977 [3] NCCL INFO Channel 07/0 : 3[3] -> 4[4] via P2P/CUMEM\n" * 40)


def llama_factory() -> Iterator[tuple[int, bytes]]:
    for step in count(1):
        entry = {"current_steps": step, "total_steps": 99_000_000, "loss": 1.64, "epoch": 0.08}
        entry["elapsed_time"] = str(timedelta(seconds=int(step * STEP_S)))
        yield step, json.dumps(entry | {"total_tokens": 41_000 * step}).encode() + b"\n"


def trainer_bar() -> Iterator[tuple[int, bytes]]:
    for step in count(1):
        minutes, seconds = divmod(int(step * STEP_S), 60)
        elapsed = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        yield step, f"\r  1%|▏         | {step}/99000000 [{elapsed}<99:00:00,  3.70s/it]".encode()


def events() -> Iterator[tuple[int, bytes]]:
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    for step in count(1):
        records = b""
        for tag in ("lm loss", "learning-rate", "grad-norm", "loss-scale"):
            event = Event(wall_time=1.76e9 + step * STEP_S, step=step)
            event.summary.value.add(tag=tag, simple_value=1.5)
            data = event.SerializeToString()
            for part in (len(data).to_bytes(8, "little"), data):
                records += part + masked_crc32c(part).to_bytes(4, "little")
        yield step, records


OTHER_KINDS: dict[str, Writer] = {
    "Megatron-LM, 40 other lines to a step": noisy_megatron,
    "LLaMA-Factory": llama_factory,
    "The Trainer's bar": trainer_bar,
    "TensorBoard events": events,
}


def measure(title: str, writer: Writer, megabytes: float) -> tuple[float, float]:
    """The megabytes a second of CPU time, and the peak megabytes, of tracking such a log."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "train.log"
        with path.open("wb") as log:
            last_step = next(
                step for step, data in writer() if log.write(data) and log.tell() >= megabytes * 1e6
            )
        command = [sys.executable, "-m", "sixnd", "track", str(path), "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            measured = json.load(process.stdout)["measured"]
            usage = os.wait4(process.pid, 0)[2]
    assert measured["last_step"] == last_step
    assert abs(measured["step_time_s"] / STEP_S - 1) < 1e-3
    cpu_s = usage.ru_utime + usage.ru_stime
    peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    rate = megabytes / cpu_s
    print(f"{title:40} {megabytes:8.0f} {cpu_s:8.1f} {rate:8.1f} {peak_mb:8.0f}", flush=True)
    return rate, peak_mb


def main() -> int:
    print(f"{'':40} {'log MB':>8} {'CPU s':>8} {'MB/s':>8} {'peak MB':>8}")
    sizes = map(float, sys.argv[1:] or (100, 1000))
    rates, peaks = zip(*(measure("Megatron-LM", megatron, size) for size in sizes), strict=True)
    for title, writer in () if sys.argv[1:] else OTHER_KINDS.items():
        measure(title, writer, OTHER_KINDS_MB)
    growth = rates[0] / rates[-1]
    print(f"lowest rate: {min(rates):.1f} MB/s (target {MIN_MB_PER_S})")
    print(f"time per byte, last over first: {growth:.2f} (target {MAX_TIME_PER_BYTE_GROWTH})")
    print(f"peak memory: {max(peaks):.0f} MB (target {MAX_MEMORY_MB})")
    is_slow = min(rates) < MIN_MB_PER_S or growth > MAX_TIME_PER_BYTE_GROWTH
    return int(is_slow or max(peaks) > MAX_MEMORY_MB)


if __name__ == "__main__":
    sys.exit(main())
