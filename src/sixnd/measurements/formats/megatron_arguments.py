"""The model and the layout in Megatron-LM's argument dump."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from sixnd.architecture import layers
from sixnd.architecture.blocks import Architecture, Attention, Block, Latent, Style
from sixnd.measurements.speed import product

MAX_LAYERS = 10_000
_SIZES = {
    "world_size": "gpus",
    "seq_length": "seq_len",
    "global_batch_size": "global_batch",
    "micro_batch_size": "micro_batch",
    "tensor_model_parallel_size": "tp",
    "pipeline_model_parallel_size": "pp",
    "virtual_pipeline_model_parallel_size": "vp",
    "context_parallel_size": "cp",
    "expert_model_parallel_size": "ep",
    "train_samples": "total_samples",
}
_LATENT_SIZES = ("kv_lora_rank", "qk_pos_emb_head_dim", "qk_head_dim", "v_head_dim")


class Arguments:
    """The dump's values as printed. An absent one, None and False all read as unset."""

    def __init__(self, printed: Mapping[str, str]) -> None:
        self._printed = printed

    def text(self, name: str) -> str:
        text = self._printed.get(name, "")
        return "" if text in ("None", "False") else text

    def size(self, name: str) -> int | None:
        text = self.text(name)
        return int(text) or None if re.fullmatch(r"[0-9]{1,12}", text) else None

    def switch(self, name: str) -> bool | None:
        return {"True": True, "False": False}.get(self._printed.get(name, ""))


@dataclass(frozen=True)
class LoggedShape:
    """A model whose vocabulary the dump may have left to the tokenizer."""

    model: Architecture

    @property
    def architecture(self) -> Architecture | None:
        return self.model if self.model.vocab else None

    @property
    def outline(self) -> tuple[int, int]:
        return self.model.hidden, len(self.model.blocks)

    def with_vocab(self, vocab: int) -> "LoggedShape":
        return self if self.model.vocab else LoggedShape(replace(self.model, vocab=vocab))

    def with_params(self, params: int) -> "LoggedShape":
        """With the vocabulary that gives exactly this count, if there is one."""
        per_token = self.model.hidden * (1 if self.model.tied_embeddings else 2)
        vocab, left_over = divmod(params - self.model.params, per_token)
        return self.with_vocab(vocab) if vocab > 0 and not left_over else self


def facts_of(printed: Mapping[str, str]) -> dict[str, Any]:
    return dict(_facts(tuple(printed.items())))


@lru_cache(maxsize=4)  # every launch repeats the dump
def _facts(printed: tuple[tuple[str, str], ...]) -> dict[str, Any]:
    args = Arguments(dict(printed))
    facts: dict[str, Any] = {name: args.size(printed) for printed, name in _SIZES.items()}
    if facts["tp"] and facts["pp"]:
        facts |= {name: facts[name] or 1 for name in ("vp", "cp", "ep")}
        replica = facts["tp"] * facts["pp"] * facts["cp"]
        replicas = args.size("data_parallel_size")
        facts["gpus"] = facts["gpus"] or product(replica, replicas)
        if (facts["gpus"] or 0) % (replica * (replicas or 1)):
            facts["gpus"] = None
        facts |= _layout(args)
    facts |= _recipe(args)
    if args.size("num_experts"):
        facts |= _expert_settings(args)
        facts["etp"] = args.size("expert_tensor_parallel_size") or facts["tp"]
    facts["shape"] = _shape(args)
    return {name: fact for name, fact in facts.items() if fact is not None}


def _layout(args: Arguments) -> dict[str, Any]:
    zero = 1 if args.switch("use_distributed_optimizer") else 0
    if any(map(args.switch, ("use_torch_fsdp2", "use_custom_fsdp", "use_megatron_fsdp"))):
        strategies = {"no_shard": 0, "optim": 1, "optim_grads": 2}
        is_torch = args.switch("use_torch_fsdp2")
        zero = 3 if is_torch else strategies.get(args.text("data_parallel_sharding_strategy"), 3)
    elif args.switch("deepspeed"):
        zero = min(args.size("zero_stage") or 0, 3)
    granularity = args.text("recompute_granularity")
    recompute = granularity if granularity in ("full", "selective") else "none"
    if args.text("checkpoint_activations") or args.text("activations_checkpoint_method"):
        recompute = "full"
    if recompute == "full" and args.text("recompute_method") == "block":
        chunks = args.size("pipeline_model_parallel_size") or 1
        chunks *= args.size("virtual_pipeline_model_parallel_size") or 1
        share = (args.size("recompute_num_layers") or 1) * chunks / (args.size("num_layers") or 1)
        recompute = "full" if share > 0.75 else "half" if share >= 0.25 else "none"
    return {
        "zero": zero,
        "recompute": recompute,
        "sequence_parallel": bool(args.switch("sequence_parallel")),
    }


def _recipe(args: Arguments) -> dict[str, Any]:
    precision = "fp16" if args.switch("fp16") else "bf16" if args.switch("bf16") else None
    scaling = args.text("fp8_recipe")
    if args.text("fp4"):
        precision = "nvfp4"
    elif args.text("fp8") or args.text("fp8_hybrid") or args.text("fp8_e4m3"):
        precision = "mxfp8" if scaling == "mxfp8" else "fp8"
    is_fused = args.switch("use_flash_attn") or args.switch("use_flash_attn_v2")
    if args.text("transformer_impl") == "transformer_engine":
        is_fused = "unfused" not in args.text("attention_backend")
    fp32_gradients = args.switch("accumulate_allreduce_grads_in_fp32")
    return {
        "framework": "deepspeed" if args.switch("deepspeed") else "megatron",
        "precision": precision,
        "fp8_recipe": "blockwise" if precision == "fp8" and scaling == "blockwise" else None,
        "attention": "flash" if is_fused else None,
        "tp_overlap": args.switch("tp_comm_overlap"),
        "cuda_graphs": args.switch("enable_cuda_graph") or None,
        "grad_bytes": None if fp32_gradients is None else 4 if fp32_gradients else 2,
        "loss_kernel": "fused" if args.switch("cross_entropy_loss_fusion") else None,
        "optimizer_offload": args.switch("optimizer_cpu_offload") or None,
    }


def _expert_settings(args: Arguments) -> dict[str, Any]:
    dispatchers = {"flex": "deepep", "alltoall": "alltoall"}
    return {
        "routing": "balanced" if args.switch("moe_router_force_load_balancing") else "real",
        "dispatcher": dispatchers.get(args.text("moe_token_dispatcher_type")),
        "ep_overlap": args.switch("overlap_moe_expert_parallel_comm"),
    }


def _shape(args: Arguments) -> LoggedShape | None:
    depth, hidden = args.size("num_layers"), args.size("hidden_size")
    heads = args.size("num_attention_heads")
    is_hybrid = args.text("hybrid_override_pattern") or args.text("linear_attention_type")
    if not (depth and hidden and heads) or depth > MAX_LAYERS or is_hybrid:
        return None
    # A dump from before these options existed, or an excerpt, is judged by its activation.
    gated = bool(args.switch("swiglu"))
    bias = (
        not gated if args.switch("add_bias_linear") is None else bool(args.text("add_bias_linear"))
    )
    is_rms = args.text("normalization") == "RMSNorm" if args.text("normalization") else gated
    positions = args.text("position_embedding_type") or ("rope" if gated else "learned_absolute")
    learned = positions == "learned_absolute" and not args.text("use_rotary_position_embeddings")
    norm = hidden * (1 if is_rms else 2)

    mixer = _mixer(args, hidden, heads, bias)
    width = args.size("ffn_hidden_size") or 4 * hidden
    dense = Block(mixer, layers.mlp(hidden, width, gated=gated, bias=bias), 2 * norm)
    blocks = (dense,) * depth
    if count := args.size("num_experts"):
        is_routed = _routed_layers(args.text("moe_layer_freq"), depth)
        if is_routed is None:
            return None
        shared = args.size("moe_shared_expert_intermediate_size")
        experts = layers.experts(
            hidden,
            count,
            min(args.size("moe_router_topk") or 2, count),
            layers.mlp(hidden, args.size("moe_ffn_hidden_size") or width, gated=gated, bias=bias),
            shared=layers.mlp(hidden, shared, gated=gated, bias=bias) if shared else None,
        )
        routed = Block(mixer, experts, 2 * norm)
        blocks = tuple(routed if has_experts else dense for has_experts in is_routed)
    context = args.size("max_position_embeddings") or args.size("seq_length") or 0
    return LoggedShape(
        Architecture(
            name="the logged model",
            family="megatron",
            hidden=hidden,
            vocab=args.size("vocab_size") or args.size("padded_vocab_size") or 0,
            blocks=blocks,
            tied_embeddings=not args.switch("untie_embeddings_and_output_weights"),
            learned_positions=context if learned else 0,
            other_params=norm,
            mtp_blocks=blocks[-1:] * min(args.size("mtp_num_layers") or 0, depth),
            style=Style(
                norm="rms" if is_rms else "layer",
                activation="silu" if gated else "gelu",
                positions="learned" if learned else "rope",
            ),
            source="Megatron-LM's argument dump",
        )
    )


def _mixer(args: Arguments, hidden: int, heads: int, bias: bool) -> Attention:
    kv_rank, rope_dim, plain_dim, v_dim = map(args.size, _LATENT_SIZES)
    if args.switch("multi_latent_attention") and kv_rank and rope_dim and plain_dim and v_dim:
        latent = Latent(args.size("q_lora_rank"), kv_rank, rope_dim)
        return layers.latent_attention(hidden, heads, latent, plain_dim=plain_dim, v_dim=v_dim)
    groups = args.size("num_query_groups") if args.switch("group_query_attention") else None
    return layers.attention(
        hidden,
        heads,
        groups or args.size("num_key_value_heads") or heads,
        args.size("kv_channels") or max(1, hidden // heads),
        qkv_bias=bias or bool(args.switch("add_qkv_bias")),
        output_bias=bias,
        qk_norm="head" if args.switch("qk_layernorm") else None,
    )


def _routed_layers(pattern: str, depth: int) -> list[bool] | None:
    """`moe_layer_freq` is a period, or a list with a 1 for each layer that has experts."""
    if re.fullmatch(r"[0-9]{0,6}", pattern):
        return [layer % (int(pattern or 1) or 1) == 0 for layer in range(depth)]
    listed = [digit == "1" for digit in re.findall(r"[01]", pattern)]
    return listed if len(listed) == depth else None
