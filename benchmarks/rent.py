"""`sixnd rent` over the whole catalogue, in CPU time, against importing its libraries."""

import os
import subprocess
import sys
from statistics import median

from start_up import BASELINE

ROUNDS = 5
JOBS = {
    "QLoRA of an 8B model": (
        "--model llama-3.1-8b --method qlora --examples 20k --epochs 2 --mean-len 500 --days 1"
    ),
    "70B on 15T tokens": "--model llama-3.1-70b --tokens 15T --days 60",
}


def cpu_seconds(arguments):
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime


def main():
    for name, flags in JOBS.items():
        command = ["-m", "sixnd", "rent", *flags.split()]
        pairs = [(cpu_seconds(BASELINE), cpu_seconds(command)) for _ in range(ROUNDS)]
        base_s, rent_s = map(median, zip(*pairs, strict=True))
        print(f"{name}: {rent_s / base_s:.1f} x ({rent_s:.2f} s against {base_s:.2f} s)")


if __name__ == "__main__":
    main()
