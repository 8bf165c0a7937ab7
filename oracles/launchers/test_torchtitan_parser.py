"""Recipes pass TorchTitan's own loader and checks, and build the planned model."""

import importlib
import sys
from fnmatch import fnmatch
from types import SimpleNamespace

import pytest

from oracles.launchers.plans import DENSE, MLA, MOE, SMALL_MLA, named, planned, sampled
from sixnd.launchers.exporting import export
from sixnd.launchers.torchtitan_limits import FLAVORS

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("frameworks")]


def check_with_torchtitan(result, folder, monkeypatch):
    from torchtitan.config.loader import ConfigLoader
    from torchtitan.distributed import cuda_graph
    from torchtitan.distributed.parallelism_context import DistributedTopology, ParallelismContext

    (folder / "sixnd_recipe.py").write_text(export("torchtitan", result).text)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(cuda_graph, "cuda_graphs_supported", lambda: True)
    sys.modules.pop("sixnd_recipe", None)
    config = ConfigLoader().load(["--module", "sixnd_recipe", "--config", "recipe"])
    layout, degrees, training = result.chosen_layout, config.parallelism, config.training
    mesh = ParallelismContext.from_config(degrees, DistributedTopology(layout.gpus), dump_folder="")
    assert (mesh.dp_replicate * mesh.dp_shard, mesh.tp, mesh.cp) == (
        layout.dp,
        layout.tp,
        layout.cp,
    )
    assert (mesh.pp, mesh.ep) == (layout.pp, layout.ep)
    assert config.checkpointer.keep_latest_k == result.scenario.checkpoints_kept
    # The trainer checks these only once it has a GPU.
    in_one_pass = training.num_tokens_per_microbatch_per_dp_rank * degrees.num_pp_microbatches
    assert training.num_tokens_per_train_step % (in_one_pass * layout.dp) == 0
    assert training.num_tokens_per_train_step == layout.global_batch * result.job.seq_len
    if stages := degrees.pipeline_parallel_module_fqns_per_model_part:
        layers = [f"layers.{index}" for index in range(len(config.model.layers))]
        assert [name for stage in stages for name in stage] == [
            "tok_embeddings",
            *layers,
            "norm",
            "lm_head",
        ]
        assert len(stages) == layout.pp * layout.vp and all(stages)
    return config


@pytest.mark.parametrize(
    "inputs",
    [
        DENSE,
        MOE,
        MLA,
        SMALL_MLA | {"cp": 2, "pp": 2, "seq_len": 8192},
        MOE | {"gpu": "gb200", "ep": 32},
        DENSE | {"pp": 4, "vp": 2, "pipeline_schedule": "zero-bubble", "cuda_graphs": True},
        DENSE | {"tp": 8, "tp_overlap": True, "compile": False, "loss_kernel": "plain"},
        DENSE | {"optimizer_offload": True, "gpus": 16},
        {"model": "gpt-oss-120b", "gpus": 128, "cp": 2},
        {"model": "llama-3.2-1b", "gpus": 8, "zero": 0},
    ],
    ids=named,
)
def test_torchtitan_accepts(inputs, tmp_path, monkeypatch):
    check_with_torchtitan(planned("torchtitan", inputs), tmp_path, monkeypatch)


@pytest.mark.parametrize("job", [DENSE | {"gpus": 384}, MOE, SMALL_MLA], ids=named)
def test_torchtitan_accepts_searched_layouts(job, tmp_path, monkeypatch):
    for result in sampled("torchtitan", job):
        check_with_torchtitan(result, tmp_path, monkeypatch)


@pytest.mark.parametrize("precision", ["mxfp8", "nvfp4"])
def test_torchtitan_accepts_the_converters(precision, tmp_path, monkeypatch):
    """Building a converter takes torchao and a Blackwell GPU, so only its config is checked."""
    from torchtitan.config.transform import QuantizationConverter

    converted = []
    monkeypatch.setattr(
        QuantizationConverter.Config,
        "build",
        lambda self: converted.append(self) or SimpleNamespace(convert=lambda model: model),
    )
    check_with_torchtitan(
        planned("torchtitan", MOE | {"gpu": "b200", "precision": precision}), tmp_path, monkeypatch
    )
    assert [type(each).__qualname__[:5].lower() for each in converted] == [precision] * 2


def test_torchtitan_recomputes_the_widest_matmul_of_a_dense_model(tmp_path, monkeypatch):
    import torch

    result = planned("torchtitan", {"model": "llama-3.1-8b", "gpus": 8, "recompute": "selective"})
    config = check_with_torchtitan(result, tmp_path, monkeypatch)
    with torch.device("meta"):
        block = config.model.build().layers["0"]
    (pattern,) = config.activation_remat.recompute_regions
    matched = [name for name, _ in block.named_modules() if fnmatch(f"{name}.linear", pattern)]
    assert matched == ["feed_forward.w13"]


def test_torchtitan_trains_only_adapters(tmp_path, monkeypatch):
    import torch

    result = planned("torchtitan", {"model": "llama-3.1-8b", "gpus": 8, "method": "lora"})
    with torch.device("meta"):
        model = check_with_torchtitan(result, tmp_path, monkeypatch).model.build()
    trained = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
    # Fused projections share their first adapter matrix, so they have somewhat fewer.
    assert 0.8 < trained / result.work.trainable_params <= 1


@pytest.mark.parametrize("flavor", FLAVORS, ids=lambda flavor: f"{flavor.package} {flavor.name}")
def test_flavors_are_torchtitans(flavor):
    import torch
    from torchtitan.config.parallelism import ParallelismConfig

    package = importlib.import_module(f"torchtitan.models.{flavor.package}")
    config = package.build_model_config(flavor.name, parallelism=ParallelismConfig())
    with torch.device("meta"):
        params = sum(weight.numel() for weight in config.build().parameters())
    assert flavor[2:] == (len(config.layers), params, config.max_context_length)
