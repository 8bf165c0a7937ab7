"""Configs of real size pass TRL's, Accelerate's and Axolotl's own parsers, with no unknown key."""

import json
import sys
from functools import cache

import pytest

import sixnd
from oracles.launchers.plans import named
from oracles.launchers.starting import PROGRAMS, run

TUNE = {"model": "qwen3-4b", "gpu": "h200", "gpus": 8, "examples": "50k", "objective": "sft"}
BOTH = [
    {},
    {"method": "lora", "gpus": 1, "lora_targets": "qv", "train_embeddings": True},
    {"method": "qlora", "gpus": 1, "optimizer": "paged-adamw-8bit", "double_quant": True},
    {"method": "qlora", "model": "llama-3.1-70b", "gpu": "a100-sxm-40gb"},
    {"method": "lora", "frozen_dtype": "int8", "gpus": 2},
    {"method": "lora", "model": "openai/gpt-oss-20b", "gpus": 1},
    {"method": "lora", "model": "qwen3-0.6b", "gpu": "t4", "gpus": 1},
    {"method": "qlora", "objective": "dpo", "zero": 3},
    {"objective": "dpo"},
    {"zero": 2, "optimizer": "adamw-8bit", "fused_layers": True, "compile": True},
    {"zero": 3, "backend": "fsdp", "param_offload": True},
    {"zero": 3, "param_offload": True, "activation_offload": True, "gpus": 2},
    {"zero": 1, "packed": True, "seq_len": 8192, "loss_kernel": "chunked", "grad_bytes": 4},
    {"zero": 3, "gpus": 32, "shard_size": 8},
    {"model": "qwen3-0.6b", "precision": "fp32", "attention": "unfused", "optimizer": "sgd"},
]
JOBS = {
    "trl": BOTH,
    "axolotl": [
        *BOTH,
        {"objective": "pretrain", "examples": None, "tokens": "1B", "packed": True},
        {"precision": "fp8", "optimizer": "muon", "loss_kernel": "fused"},
        {"tp": 2, "cp": 2, "seq_len": 16384},
        {"method": "lora", "lora_targets": "q:4,v", "weight_dtype": "bf16", "gpus": 1},
    ],
}


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    """One process for each tool, as they are slow to import and patch one another."""

    @cache
    def by(target):
        plans = {}
        for inputs in JOBS[target]:
            result, folder = sixnd.export(target, **TUNE | inputs), tmp_path_factory.mktemp(target)
            for file in (result, *result.companions):
                (folder / file.file_name).write_text(file.text)
            (folder / "gpus").write_text(str(result.plan.cluster.gpus))
            plans[folder] = result.plan
        run([sys.executable, PROGRAMS / "parse_configs.py", target, *plans], folder / "log")
        return [(plans[each], json.loads((each / "parsed.json").read_text())) for each in plans]

    return by


@pytest.mark.parametrize(
    ("target", "index"),
    [
        pytest.param(target, index, id=f"{target} {named(inputs)}")
        for target, jobs in JOBS.items()
        for index, inputs in enumerate(jobs)
    ],
)
def test_the_tool_reads_the_planned_job(target, index, parsed):
    plan, seen = parsed(target)[index]
    layout, job = plan.layout, plan.job
    replicas = layout.dp * layout.cp // layout.shard_size if layout.zero else 1
    assert seen == {
        "micro_batch": layout.micro_batch,
        "grad_accum": layout.micro_batches,
        "seq_len": job.seq_len,
        "recomputes": layout.recompute == "full",
        "zero": layout.zero,
        "rank": job.software.lora_rank if job.method.trains_adapters else None,
        "nf4": job.software.frozen_dtype == "nf4",
        "groups": [replicas, layout.shard_size] if replicas > 1 else None,
    }
