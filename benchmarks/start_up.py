"""A whole `sixnd plan` command, against the time that its libraries take to import."""

import os
import subprocess
import sys
import time
from statistics import median

ROUNDS = 9
BASELINE = ["-c", "import numpy, pydantic, rich.table"]
COMMANDS = {
    "given speed": "--model llama-3.1-70b --tokens 15T --gpu h100 --days 60 --mfu 40%",
    "DeepSeek-V3 deadline": "--model deepseek-v3 --tokens 14.8T --gpu h100 --days 60",
    "the same, --confidence 90%": (
        "--model deepseek-v3 --tokens 14.8T --gpu h100 --days 60 --confidence 90%"
    ),
}


def measure(arguments):
    """Seconds and peak megabytes of one run."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - started, usage.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def main():
    for name, flags in COMMANDS.items():
        # In turns, so that both meet the same load on the machine.
        pairs = [
            (measure(BASELINE), measure(["-m", "sixnd", "plan", *flags.split()]))
            for _ in range(ROUNDS)
        ]
        base_s, plan_s = (median(pair[side][0] for pair in pairs) for side in (0, 1))
        peak_mb = max(plan[1] for _, plan in pairs)
        print(
            f"{name}: {plan_s / base_s:.1f} x ({plan_s:.2f} s against {base_s:.2f} s), "
            f"{peak_mb:.0f} MB"
        )


if __name__ == "__main__":
    main()
