"""Times small real fine-tuning steps on this machine's GPU, and writes them as a table of runs.

    python benchmarks/on_gpu.py runs.csv
    sixnd validate runs.csv
    sixnd plan --model qwen2.5-7b --method lora --gpus 1 --calibration runs.csv

It needs the packages of `make test-oracles`, with torch built for the GPU. Weights are random, so
no model is downloaded.
"""

import argparse
import csv
import gc
import json
import time
from datetime import date
from importlib.metadata import version
from itertools import product
from pathlib import Path
from statistics import median

import torch
from training_step import LORA, QLORA, USUAL, TrainingStep, models_for

from sixnd.errors import InputError
from sixnd.evidence.runs import MODELS
from sixnd.hardware.find import find_accelerator
from sixnd.units import GIB

SHAPES = ("qwen2.5-0.5b", "llama3.2-1b", "qwen2.5-3b")
SETTINGS = (
    {},
    {"recompute": "none"},
    {"loss_kernel": "chunked"},
    LORA,
    LORA | {"recompute": "none"},
    LORA | {"objective": "dpo", "loss_kernel": "chunked"},
    QLORA,
    QLORA | {"upcast": "all"},
)
WARM_UP_STEPS, TIMED_STEPS = 2, 5
MEASURED = ("outcome", "tokens_per_s_per_gpu", "peak_memory_gib")


def rows_for(gpu, models, micro_batches, seq_len):
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "peft"))
    for model, settings, micro_batch in product(models, SETTINGS, micro_batches):
        sizes = {"seq_len": seq_len, "micro_batch": micro_batch, "global_batch": micro_batch}
        row = {"model": model, "gpu": gpu.id, "gpus": 1} | sizes | USUAL | settings
        if "bf16" in gpu.lacks:  # FP16 gradients are unscaled into FP32 weights
            row |= {"precision": "fp16", "weight_dtype": "fp32"}
        yield row | {"memory_kind": "allocated", "source": f"{versions}; {date.today()}"}


def measure(config, row, device):
    """The cells of `MEASURED`. A CPU has no counter of its peak."""
    on_gpu, seconds = device == "cuda", []
    try:
        step = TrainingStep(models_for(config, row, device), row, device)
        for index in range(WARM_UP_STEPS + TIMED_STEPS):
            if on_gpu and index == WARM_UP_STEPS:
                torch.cuda.reset_peak_memory_stats()
            started = time.perf_counter()
            step()
            torch.get_device_module(device).synchronize()
            seconds.append(time.perf_counter() - started)
    except torch.OutOfMemoryError:
        return {"outcome": "oom"}
    return {
        "outcome": "ok",
        "tokens_per_s_per_gpu": round(step.tokens_per_step / median(seconds[WARM_UP_STEPS:]), 1),
        "peak_memory_gib": round(torch.cuda.max_memory_allocated() / GIB, 3) if on_gpu else None,
    }


def arguments_in(argv):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("table", type=Path, help="the CSV file to write; shapes go in models/")
    parser.add_argument("--gpu", help="sixnd's name for the GPU, if the driver's is not known")
    parser.add_argument(
        "--model",
        nargs="+",
        type=Path,
        default=[MODELS / f"{name}.json" for name in SHAPES],
        help="configs, each in a file named for its model",
    )
    parser.add_argument("--micro-batch", nargs="+", type=int, default=[1, 4])
    parser.add_argument("--seq-len", type=int, default=1024)
    parser.add_argument("--cpu", action="store_true", help="try it out without a GPU")
    arguments = parser.parse_args(argv)
    if not (arguments.cpu or torch.cuda.is_available()):
        parser.error("torch finds no GPU. To try the script without one, give --cpu and --gpu.")
    if arguments.cpu and not arguments.gpu:
        parser.error("--cpu needs --gpu, since every row of a table names one.")
    if arguments.table.exists():
        parser.error(f"{arguments.table} exists. Remove it, or name another file.")
    if min(arguments.micro_batch) < 1 or arguments.seq_len < 2:
        parser.error("--micro-batch must be at least 1, and --seq-len at least 2.")
    try:
        arguments.gpu = find_accelerator(arguments.gpu or torch.cuda.get_device_name())
        arguments.configs = {path.stem: json.loads(path.read_bytes()) for path in arguments.model}
    except (InputError, OSError, json.JSONDecodeError) as error:
        parser.error(str(error))
    return arguments


def main(argv=None):
    arguments = arguments_in(argv)
    device, configs = "cpu" if arguments.cpu else "cuda", arguments.configs
    notes = "timed on a CPU, so it says nothing of this GPU" if arguments.cpu else ""
    rows = list(rows_for(arguments.gpu, configs, arguments.micro_batch, arguments.seq_len))
    (folder := arguments.table.parent / "models").mkdir(parents=True, exist_ok=True)
    for name, config in configs.items():
        (folder / f"{name}.json").write_text(json.dumps(config, indent=1))
    # By lines, so that an interrupted run leaves a table.
    with arguments.table.open("w", buffering=1, newline="") as file:
        table = csv.DictWriter(file, [*rows[0], *MEASURED, "notes"])
        table.writeheader()
        for number, row in enumerate(rows, 1):
            measured = measure(configs[row["model"]], row, device)
            table.writerow(row | measured | {"notes": notes})
            print(f"{number}/{len(rows)} {row['model']} {row['method']}: {measured}")
            gc.collect()
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
