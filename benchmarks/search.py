"""Layouts per second on one core, against llm-analysis on the same model and layouts."""

import logging
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np

from sixnd.planner.problem import Problem
from sixnd.scenario.inputs import Scenario
from sixnd.search.candidates import candidates
from sixnd.search.search import search
from sixnd.step.predict import predict

ROUNDS = 5
AT_ONCE = 100_000
DENSE = {"model": "llama-2-70b", "gpus": 512, "global_batch": 1024}
MIXTURE = {"model": "deepseek-v3", "gpus": 2048, "global_batch": 15360}
RIVAL = ["llm-analysis==0.2.2", "fire==0.7.1", "termcolor==3.1.0"]


def import_rival():
    """It constraints an old huggingface_hub, which this use never imports, so it goes in alone."""
    folder = Path(sys.prefix, "llm-analysis")
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, f"--target={folder}", *RIVAL], check=True)
    sys.path.append(str(folder))
    logging.disable()
    from llm_analysis import analysis, config

    return analysis, config


def problem(inputs):
    setting = Problem.of(Scenario.of(inputs | {"gpu": "h100", "seq_len": 4096}))
    workload = setting.workload()
    return workload.job, inputs["gpus"], workload.batch, setting.constraints, setting.constants


def per_second(count, work):
    """By CPU time, the best of a few rounds."""

    def seconds():
        started = time.process_time()
        work()
        return time.process_time() - started

    return count / min(seconds() for _ in range(ROUNDS))


def rival_rate(job, layouts):
    analysis, config = import_rival()
    model = config.get_model_config_by_name("upstage_Llama-2-70b-instruct-v2")
    gpu = config.get_gpu_config_by_name("h100-sxm-80gb")

    def evaluate(layout):
        degrees = config.ParallelismConfig(layout.tp, layout.pp, layout.dp)
        return analysis.LLMAnalysis(model, gpu, parallelism_config=degrees).training(
            batch_size_per_gpu=layout.micro_batch,
            global_batch_size=layout.global_batch,
            seq_len=job.seq_len,
            activation_recomputation=analysis.ActivationRecomputation.FULL,
            ds_zero=analysis.DSZeRO(layout.zero),
        )

    # It has no VP or CP, and raises for a layout that does not fit; only its answers are timed.
    answered = []
    for index in np.flatnonzero((layouts.vp == 1) & (layouts.cp == 1)):
        with suppress(AssertionError):
            evaluate(layouts[index])
            answered.append(layouts[index])
    return per_second(len(answered), lambda: [evaluate(layout) for layout in answered])


def main():
    job, *rest, _ = problem(DENSE)
    theirs = rival_rate(job, candidates(job, *rest))
    print(f"llm-analysis, {DENSE['model']}: {theirs:,.0f} layouts/s")
    for inputs in (DENSE, MIXTURE):
        report(inputs, theirs)


def report(inputs, theirs):
    job, gpus, batch, constraints, constants = problem(inputs)
    legal = candidates(job, gpus, batch, constraints, wide=True)
    repeated = legal.take(np.arange(AT_ONCE) % len(legal))
    searched = search(job, gpus, batch, constraints, constants).searched
    rates = {
        f"speed and memory of {AT_ONCE:,} layouts at once": per_second(
            AT_ONCE, lambda: predict(job, repeated, constants)
        ),
        f"speed and memory of one cluster's {len(legal):,}": per_second(
            len(legal), lambda: predict(job, legal, constants)
        ),
        f"a whole search of {searched:,}, with its pruning": per_second(
            searched, lambda: search(job, gpus, batch, constraints, constants)
        ),
    }
    for name, rate in rates.items():
        print(f"sixnd, {inputs['model']}, {name}: {rate:,.0f} layouts/s, {rate / theirs:,.0f} x")


if __name__ == "__main__":
    main()
