"""Checking an export gives back the plan's job and memory."""

import random
from types import SimpleNamespace

import pytest

import sixnd
from sixnd.launchers.settings import assumed

PRETRAINING = {
    "model": ["llama-3.1-8b", "llama-3.2-1b", "qwen3-14b", "qwen3-30b-a3b", "deepseek-v2-lite"],
    "gpu": ["h100", "a100-sxm-80gb", "b200"],
    "gpus": [8, 16, 64],
    "tokens": ["10B"],
    "seq_len": [2048, 8192],
    "global_batch": [256, 1024],
    "tp": [None, 1, 2],
    "pp": [None, 1, 2, 4],
    "cp": [None, None, 2],
    "zero": [None, None, 1, 3],
    "recompute": [None, "selective", "full"],
    "precision": [None, None, "fp8"],
    "optimizer_offload": [None, None, None, True],
}
TUNING = {
    "model": ["llama-3.1-8b", "qwen3-4b", "gemma-3-1b", "mistral-7b", "qwen3-30b-a3b"],
    "gpu": ["h100", "l40s", "rtx-4090", "t4"],
    "gpus": [1, 2, 8, 16],
    "tokens": ["20M"],
    "seq_len": [512, 4096],
    "method": ["full", "lora", "qlora"],
    "objective": ["sft", "sft", "dpo"],
    "lora_rank": [8, 64],
    "lora_targets": ["all", "qv", "attention"],
    "optimizer": [None, None, "adamw-8bit", "paged-adamw-8bit"],
    "zero": [None, None, 2, 3],
    "backend": [None, None, "deepspeed"],
    "fused_layers": [None, True],
    "train_embeddings": [None, None, True],
}
ROUNDS = 3
TARGETS = {
    "megatron": PRETRAINING
    | {
        "model": [
            *PRETRAINING["model"],
            "gpt-oss-20b",
            "qwen3-next-80b-a3b",
            "nemotron-3-nano",
            "mixtral-8x7b",
        ]
    },
    "slurm": PRETRAINING,
    "torchtitan": PRETRAINING,
    "deepspeed": PRETRAINING,
    "trl": TUNING,
    "axolotl": TUNING,
}


def exported(target, seed):
    """The first of the seed's jobs that the target can run."""
    draw = random.Random(f"{target} {seed}")
    while True:
        inputs = {name: draw.choice(values) for name, values in TARGETS[target].items()}
        try:
            return sixnd.export(target, **inputs)
        except sixnd.SixndError:
            continue


def job_of(plan):
    settings = assumed(SimpleNamespace(job=plan.job, layout=plan.chosen_layout))
    settings.pop("lora_targets", None)  # spelt another way, and counted below
    sizes = ("method", "params", "trainable_params", "seq_len", "global_batch", "steps")
    return settings | vars(plan.chosen_layout) | {name: getattr(plan.work, name) for name in sizes}


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("target", TARGETS)
def test_an_export_reads_back_as_its_plan(target, seed):
    export = exported(target, seed)
    files = {each.file_name: each.text for each in (export, *export.companions)}
    plan = sixnd.check(files).plan
    assert plan.cluster.gpu == export.plan.cluster.gpu
    assert job_of(plan) == job_of(export.plan)
    assert plan.memory.peak_bytes == pytest.approx(export.plan.memory.peak_bytes)
