"""Stands in for Megatron-LM's script of this name, which is in no wheel."""

import cuda_on_cpu  # noqa: F401

# isort: split
import os
import sys
import time

import torch
from megatron.core.enums import ModelType
from megatron.core.optimizer.distrib_optimizer import DistributedOptimizer
from megatron.training import argument_utils, get_args, global_vars, initialize, training
from megatron.training.arguments import parse_and_validate_args

# A run under Slurm meets its deadline exactly once, however busy the machine is.
IS_REQUEUED = "SLURM_RESTART_COUNT" in os.environ
PAUSE_S = 0 if IS_REQUEUED else float(os.environ.get("PAUSE_S", 0))


class Counting(torch.utils.data.Dataset):
    """Sequences that count to 100 over and over, which a model learns in a few steps."""

    def __init__(self, sequences):
        self.sequences = sequences

    def __len__(self):
        return self.sequences

    def __getitem__(self, index):
        return (torch.arange(get_args().seq_length + 1) + 7 * index) % 100


def datasets(sequences, vp_stage=None):
    return Counting(sequences[0]), None, None


def forward_step(batches, model):
    time.sleep(PAUSE_S)
    tokens = next(batches)
    inputs, labels = tokens[:, :-1], tokens[:, 1:]
    positions = torch.arange(inputs.shape[1]).expand_as(inputs)

    def loss_of(losses):
        return losses.mean(), {"lm loss": losses.mean().detach()}

    return model(inputs, positions, None, labels=labels), loss_of


def state_dict(self, original=DistributedOptimizer.state_dict):
    """To resume, Megatron describes the state before any step, when torch's AdamW has none."""
    for group in self.optimizer.param_groups:
        for weight in group["params"]:
            moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
            self.optimizer.state.setdefault(weight, moments | {"step": torch.tensor(0.0)})
    return original(self)


if __name__ == "__main__":  # the checkpoint worker imports this file again
    sys.argv += ["--exit-duration-in-mins", "60"] * IS_REQUEUED
    datasets.is_distributed = True
    DistributedOptimizer.state_dict = state_dict
    initialize._compile_dependencies = lambda *_, **__: None
    training.set_jit_fusion_options = training.warmup_training_kernels = lambda *_, **__: None
    config = argument_utils.pretrain_cfg_container_from_args(parse_and_validate_args())
    global_vars.set_run_config(config)
    training.pretrain(config, datasets, ModelType.encoder_or_decoder, forward_step)
