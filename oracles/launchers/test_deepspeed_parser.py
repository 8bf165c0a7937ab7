"""Configs of real size pass DeepSpeed's own parser and checks."""

import json

import pytest

from oracles.launchers.plans import DENSE, MLA, MOE, SMALL_MLA, named, planned, sampled
from sixnd.launchers.exporting import export

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("frameworks")]


def check_with_deepspeed(result, monkeypatch):
    import deepspeed.comm
    import torch
    from deepspeed.module_inject.auto_ep_config import validate_autoep_config
    from deepspeed.runtime.config import DeepSpeedConfig
    from deepspeed.runtime.engine import DeepSpeedEngine

    layout, written = result.chosen_layout, json.loads(export("deepspeed", result).text)
    tp = written.get("tensor_parallel", {}).get("autotp_size", 1)
    pp = written.get("pipeline", {}).get("stages", 1)
    monkeypatch.setattr(deepspeed.comm, "get_rank", lambda: 0)
    monkeypatch.setattr(deepspeed.comm, "get_world_size", lambda: layout.gpus // (tp * pp))
    config = DeepSpeedConfig(written)
    offload = config.zero_config.offload_optimizer
    validate_autoep_config(
        config.expert_parallel_config,
        layout.gpus,
        pp,
        tp,
        written.get("sequence_parallel_size", 1),
        zero_stage=config.zero_optimization_stage,
        offload_optimizer_device=offload and offload.device,
    )
    # The engine's own check of the number formats, on a stand-in that has only the config.
    engine = DeepSpeedEngine.__new__(DeepSpeedEngine)
    vars(engine).update(_config=config, pipeline_parallelism=pp > 1, global_rank=1)
    engine._do_optimizer_sanity_check(torch.optim.AdamW([torch.zeros(1)]))
    assert (config.world_size, config.train_batch_size) == (layout.dp, layout.global_batch)
    assert config.zero_optimization_stage == layout.zero
    assert config.expert_parallel_config.autoep_size == layout.ep
    assert max(config.tensor_parallel_config.autotp_size, 1) == layout.tp


@pytest.mark.parametrize(
    "inputs",
    [
        DENSE,
        MOE,
        MLA,
        MOE | {"dispatcher": "deepep", "ep": 32},
        DENSE | {"grad_bytes": 4},
        {"model": "llama-3.2-1b", "gpus": 8, "zero": 0},
        DENSE | {"precision": "fp16", "zero": 3, "cp": 2, "compile": True},
        DENSE | {"optimizer_offload": True, "gpus": 16},
    ],
    ids=named,
)
def test_deepspeed_accepts(inputs, monkeypatch):
    check_with_deepspeed(planned("deepspeed", inputs), monkeypatch)


@pytest.mark.parametrize("job", [DENSE | {"gpus": 384}, MOE, SMALL_MLA], ids=named)
def test_deepspeed_accepts_searched_layouts(job, monkeypatch):
    for result in sampled("deepspeed", job):
        check_with_deepspeed(result, monkeypatch)
