"""A whole `sixnd` command, against the time that its libraries take to import."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

ROUNDS = 9
CASES = os.path.relpath(Path(__file__).parents[1] / "tests/configs/cases")
DOES_NOT_FIT = 3
BASELINE = ["-c", "import numpy, pydantic, rich.table"]
COMMANDS = {
    "given speed": "plan --model llama-3.1-70b --tokens 15T --gpu h100 --days 60 --mfu 40%",
    "DeepSeek-V3 deadline": "plan --model deepseek-v3 --tokens 14.8T --gpu h100 --days 60",
    "the same, --confidence 90%": (
        "plan --model deepseek-v3 --tokens 14.8T --gpu h100 --days 60 --confidence 90%"
    ),
    "check, Axolotl": f"check {CASES}/axolotl-qlora/qlora.yml --gpu rtx-4090",
    "check, too large": f"check {CASES}/factory-defaults/sft.yaml --gpu l4 --gpus 2",
    "check, Megatron": f"check {CASES}/megatron-slurm-moe/moe.sbatch --gpu h100",
}


def measure(arguments):
    """Seconds and peak megabytes of one run."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, DOES_NOT_FIT):
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - started, usage.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def main():
    for name, flags in COMMANDS.items():
        # In turns, so that both meet the same load on the machine.
        pairs = [
            (measure(BASELINE), measure(["-m", "sixnd", *flags.split()])) for _ in range(ROUNDS)
        ]
        base_s, plan_s = (median(pair[side][0] for pair in pairs) for side in (0, 1))
        peak_mb = max(plan[1] for _, plan in pairs)
        print(
            f"{name}: {plan_s / base_s:.1f} x ({plan_s:.2f} s against {base_s:.2f} s), "
            f"{peak_mb:.0f} MB"
        )


if __name__ == "__main__":
    main()
