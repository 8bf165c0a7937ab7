"""Time and memory of `sixnd track` on large logs: python benchmarks/logs.py [MEGABYTES...]

Each log is written to a temporary folder and read by a new process. Nearly every line is a
progress line, which is the slowest case. Exits with 1 if a target is missed.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

MAX_MEMORY_MB = 200
MAX_TIME_PER_BYTE_GROWTH = 1.5
STEP_S = 3.7
STEPS_IN_A_LAUNCH = 5000
STEPS_LOST = 200
DUMP = Path(__file__).parents[1] / "examples" / "logs" / "restarted.log"


def write_log(path: Path, size_bytes: float) -> int:
    """A Megatron-LM log with a line for every step and regular restarts. Returns its last step."""
    dump = DUMP.read_text().partition("[default0]:[before the start")[0]
    rng, clock, step = random.Random(0), datetime(2025, 1, 1), 0
    with path.open("w") as log:
        while log.tell() < size_bytes:
            step, clock = max(0, step - STEPS_LOST), clock + timedelta(minutes=10)
            log.write(f"{dump}  successfully loaded checkpoint from /run at iteration {step}\n")
            for _ in range(STEPS_IN_A_LAUNCH):
                step_s = rng.gauss(STEP_S, 0.02)
                step, clock = step + 1, clock + timedelta(seconds=step_s)
                log.write(
                    f"[default7]: [{clock:%Y-%m-%d %H:%M:%S}] iteration {step:8d}/99000000 | "
                    f"consumed samples: {256 * step:12d} | elapsed time per iteration (ms): "
                    f"{1000 * step_s:.1f} | throughput per GPU (TFLOP/s/GPU): {1687 / step_s:.1f} "
                    "| learning rate: 3.000000E-05 | global batch size:   256 | lm loss: "
                    "2.561538E+00 | loss scale: 1.0 | grad norm: 0.862 | number of skipped "
                    "iterations:   0 | number of nan iterations:   0 |\n"
                )
    return step


def measure(megabytes: float) -> tuple[float, float, float]:
    """The log's megabytes, and the CPU seconds and peak megabytes of tracking it."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "train.log"
        last_step = write_log(log, megabytes * 1e6)
        command = [sys.executable, "-m", "sixnd", "track", str(log), "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            measured = json.load(process.stdout)["measured"]
            usage = os.wait4(process.pid, 0)[2]
        assert measured["last_step"] == last_step
        assert abs(measured["step_time_s"] / STEP_S - 1) < 1e-3
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return log.stat().st_size / 1e6, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6


def main() -> int:
    print(f"{'log MB':>8} {'CPU s':>8} {'MB/s':>8} {'peak MB':>8}")
    results = []
    for megabytes in map(float, sys.argv[1:] or (100, 1000)):
        size_mb, cpu_s, peak_mb = measure(megabytes)
        results.append((cpu_s / size_mb, peak_mb))
        print(f"{size_mb:8.0f} {cpu_s:8.1f} {size_mb / cpu_s:8.1f} {peak_mb:8.0f}", flush=True)
    growth, peak_mb = results[-1][0] / results[0][0], max(peak for _, peak in results)
    print(f"time per byte, last over first: {growth:.2f} (target {MAX_TIME_PER_BYTE_GROWTH})")
    print(f"peak memory: {peak_mb:.0f} MB (target {MAX_MEMORY_MB})")
    return int(growth > MAX_TIME_PER_BYTE_GROWTH or peak_mb > MAX_MEMORY_MB)


if __name__ == "__main__":
    sys.exit(main())
