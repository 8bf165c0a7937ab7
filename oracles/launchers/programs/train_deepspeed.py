"""A training script that does what a DeepSpeed export lists under "_sixnd", and no more.

torchrun ... train_deepspeed.py CONFIG MODEL_FOLDER
"""

import json
import sys
from functools import partial
from itertools import count
from pathlib import Path

import deepspeed
import torch
import torch._dynamo  # it cannot be imported under zero.Init, where transformers would
import transformers
from deepspeed.moe.utils import configure_moe_param_groups
from deepspeed.runtime.sequence_parallel.ulysses_sp import UlyssesSPAttentionHF
from torch.nn.functional import cross_entropy

config = json.loads(Path(sys.argv[1]).read_text())
duties = " ".join(config["_sixnd"]["the_training_script_must"])
seq_len, micro_batch = config["_sixnd"]["seq_len"], config["train_micro_batch_size_per_gpu"]
shape = transformers.AutoConfig.from_pretrained(sys.argv[2], use_cache=False)


def batches():
    """Sequences that count to 100 over and over, which a model learns in a few steps."""
    for index in count():
        tokens = ((torch.arange(seq_len + 1) + 7 * index) % 100).repeat(micro_batch, 1)
        yield tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()


def loss_of(logits, labels):
    return cross_entropy(logits.flatten(0, 1).float(), labels.flatten())


def built():
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(shape, attn_implementation="sdpa")


class Stage(torch.nn.Module):
    """A layer that takes and gives one tensor."""

    def __init__(self, layer, rotary):
        super().__init__()
        self.layer, self.rotary = layer, rotary

    def forward(self, hidden):
        positions = self.rotary(hidden, torch.arange(seq_len)[None])
        return self.layer(hidden, position_embeddings=positions)


def pipelined(model):
    body = model.model
    blocks = [Stage(layer, body.rotary_emb) for layer in body.layers]
    layers = [body.embed_tokens, *blocks, body.norm, model.lm_head]
    stages = config["pipeline"]["stages"]
    return deepspeed.PipelineModule(layers, stages, loss_fn=loss_of, partition_method="type:Stage")


def optimizer_of(parameters):
    if "configure_moe_param_groups" in duties:
        parameters = configure_moe_param_groups(parameters)
    return torch.optim.AdamW(parameters, lr=1e-3)


def train_batch(engine, data):
    parts = engine.sequence_parallel_size
    part = engine.global_rank % parts
    for _ in range(engine.gradient_accumulation_steps()):
        whole = (*next(data), torch.arange(seq_len).repeat(micro_batch, 1))
        tokens, labels, positions = (each.chunk(parts, 1)[part] for each in whole)
        loss = loss_of(engine(input_ids=tokens, position_ids=positions).logits, labels)
        engine.backward(loss)
        engine.step()
    return loss


def degrees_of(engine):
    """From what the engine built, where it can leave a setting without effect."""
    modules = list(engine.modules())
    projection = next(each for name, each in engine.named_modules() if name.endswith("q_proj"))
    rows = getattr(projection.weight, "ds_shape", projection.weight.shape)[0]
    return {
        "dp": engine._config.world_size,
        "tp": shape.hidden_size // rows,
        "pp": getattr(engine, "num_stages", 1),
        "cp": engine.sequence_parallel_size,
        "ep": max(getattr(module, "ep_size", 1) for module in modules),
        "zero": engine.zero_optimization_stage(),
    }


deepspeed.init_distributed("gloo")
if "zero.Init" in duties:
    with deepspeed.zero.Init(
        config_dict_or_path=None if "without this config" in duties else config
    ):
        model = built()
else:
    model = built()
mpu = None
if "register_with_transformers" in duties:
    mpu = UlyssesSPAttentionHF.register_with_transformers(
        model, "sdpa", config["sequence_parallel_size"], micro_batch, seq_len
    )
if "_init_tp_mesh_device" in duties:
    mpu = deepspeed.utils.groups
    mpu._init_tp_mesh_device(config["tensor_parallel"]["autotp_size"])
if "PipelineModule" in duties:
    model = pipelined(model)
elif "recomputation" in duties:
    model.gradient_checkpointing_enable()

engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer_of, config=config, mpu=mpu)
data = batches()
step = engine.train_batch if "PipelineModule" in duties else partial(train_batch, engine)
losses = [step(data).item() for _ in range(config["_sixnd"]["steps"])]
if engine.global_rank == 0:
    seen = {"losses": losses, "steps": engine.global_steps} | degrees_of(engine)
    Path("result.json").write_text(json.dumps(seen))
deepspeed.comm.barrier()
deepspeed.comm.destroy_process_group()
