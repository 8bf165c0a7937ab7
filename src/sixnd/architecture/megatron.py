"""The model that Megatron-LM's arguments describe."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sixnd.architecture import layers
from sixnd.architecture.blocks import (
    Architecture,
    Attention,
    Block,
    Experts,
    Latent,
    Mlp,
    Recurrence,
    Style,
)
from sixnd.architecture.config import MAX_LAYERS
from sixnd.errors import InputError

MODEL_TYPE = "megatron"  # of a config whose other keys are Megatron's arguments
SAME_COUNT_WITHIN = 0.02  # the printed count has the padded vocabulary
_LATENT_SIZES = ("kv_lora_rank", "qk_pos_emb_head_dim", "qk_head_dim", "v_head_dim")
_DELTA_SIZES = (
    *("linear_num_value_heads", "linear_value_head_dim"),
    *("linear_num_key_heads", "linear_key_head_dim"),
)
_DELTA_NETS = ("gated_delta_net", "gdn")
OF_INPUTS = {
    "layers": "num_layers",
    "hidden": "hidden_size",
    "heads": "num_attention_heads",
    "kv_heads": "num_query_groups",
    "ffn": "ffn_hidden_size",
    "vocab": "vocab_size",
    "experts": "num_experts",
    "top_k": "moe_router_topk",
}


class Arguments:
    """The dump's values as printed. An absent one, None and False all read as unset."""

    def __init__(self, printed: Mapping[str, str]) -> None:
        self._printed = printed
        self.asked: set[str] = set()

    def text(self, name: str) -> str:
        self.asked.add(name)
        text = self._printed.get(name, "")
        return "" if text in ("None", "False") else text

    def size(self, name: str) -> int | None:
        text = self.text(name)
        return int(text) or None if re.fullmatch(r"[0-9]{1,12}", text) else None

    def share(self, name: str) -> float:
        text = self.text(name)
        return float(text) if re.fullmatch(r"0?\.[0-9]{1,12}", text) else 0.0

    def switch(self, name: str) -> bool | None:
        self.asked.add(name)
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

    def could_have(self, params: int) -> bool:
        counts = (self.model.params, self.model.params + self.model.mtp_params)
        agrees = any(abs(count / params - 1) <= SAME_COUNT_WITHIN for count in counts)
        return agrees or not self.model.vocab


def arguments_read(printed: Mapping[str, str]) -> set[str]:
    """The names of those that the model depends on."""
    args = Arguments(printed)
    shape_of(args)
    return args.asked


def megatron_model(values: Mapping[str, Any], name: str, sizes: Mapping[str, int]) -> Architecture:
    """The model of a config that holds arguments, with `sizes` in place of its own."""
    changes: dict[str, Any] = {OF_INPUTS[each]: size for each, size in sizes.items()}
    changes |= {"group_query_attention": True} if "kv_heads" in sizes else {}
    if "ffn" in sizes and "moe_ffn_hidden_size" in values:
        changes["moe_ffn_hidden_size"] = changes.pop("ffn_hidden_size")
    shape = shape_of(Arguments({key: str(each) for key, each in {**values, **changes}.items()}))
    if not (shape and shape.architecture):
        raise InputError(
            f"{name}: Megatron's arguments lack a size, exceed {MAX_LAYERS:,} layers, or have a "
            "kind of layer that sixnd does not know.",
            "model",
        )
    return replace(shape.architecture, name=name)


def shape_of(args: Arguments) -> LoggedShape | None:
    """None if a size is missing, or a kind of layer is unknown."""
    depth, hidden = args.size("num_layers"), args.size("hidden_size")
    heads = args.size("num_attention_heads")
    if not (depth and hidden and heads) or depth > MAX_LAYERS:
        return None
    # A dump from before these options existed, or an excerpt, is judged by its activation.
    gated = bool(args.switch("swiglu") or args.switch("quick_geglu"))
    bias = (
        not gated if args.switch("add_bias_linear") is None else bool(args.text("add_bias_linear"))
    )
    is_rms = args.text("normalization") == "RMSNorm" if args.text("normalization") else gated
    positions = args.text("position_embedding_type") or ("rope" if gated else "learned_absolute")
    learned = positions == "learned_absolute" and not args.text("use_rotary_position_embeddings")
    norm = hidden * (1 if is_rms else 2)

    def mlp(width: int, inputs: int = hidden) -> Mlp:
        return layers.mlp(inputs, width, gated=gated, bias=bias)

    width = args.size("ffn_hidden_size") or 4 * hidden
    attention = _attention(args, hidden, heads, bias)
    mixers: dict[str, Attention | Recurrence] = {
        "*": attention,
        "+": attention,
        **_recurrences(args, hidden),
    }
    feed_forwards: dict[str, Mlp | Experts] = {
        "-": mlp(width),
        **_experts(args, hidden, width, mlp),
    }
    kinds = _layer_kinds(args, depth)
    if not kinds or not set("".join(kinds)) <= {*mixers, *feed_forwards}:
        return None
    by_kind = {
        kind: Block(mixers.get(kind[0]), feed_forwards.get(kind[-1]), len(kind) * norm)
        for kind in set(kinds)
    }
    blocks = tuple(by_kind[kind] for kind in kinds)
    blocks = _windowed(args, blocks)
    predictors = min(args.size("mtp_num_layers") or 0, depth)
    predictor = Block(attention, blocks[-1].feed_forward, 2 * norm)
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
            mtp_blocks=(predictor,) * predictors,
            style=Style(
                norm="rms" if is_rms else "layer",
                activation="relu2" if args.switch("squared_relu") else "silu" if gated else "gelu",
                positions="learned" if learned else "none" if positions == "none" else "rope",
                attention_dropout=args.share("attention_dropout"),
                hidden_dropout=args.share("hidden_dropout"),
            ),
            source="Megatron-LM's argument dump",
        )
    )


def _layer_kinds(args: Arguments, depth: int) -> list[str] | None:
    """Each layer in the symbols of a hybrid pattern: a mixer, a feed-forward, or one of each."""
    variant = args.text("experimental_attention_variant") or args.text("linear_attention_type")
    if variant and variant not in _DELTA_NETS:
        return None
    if pattern := args.text("hybrid_layer_pattern") or args.text("hybrid_override_pattern"):
        return list(pattern.partition("/")[0].replace("|", ""))  # "/" starts the predictors'
    if args.switch("is_hybrid_model") or "mamba" in args.text("spec"):
        return None
    is_linear = is_routed = [False] * depth
    if variant:
        is_linear = _by_layer(args.text("linear_attention_freq"), depth, lambda n, k: (n + 1) % k)
    if args.size("num_experts"):
        is_routed = _by_layer(args.text("moe_layer_freq") or "1", depth, lambda n, k: not n % k)
    if len(is_linear) != depth or len(is_routed) != depth:
        return None
    return ["*G"[a] + "-E"[b] for a, b in zip(is_linear, is_routed, strict=True)]


def _windowed(args: Arguments, blocks: tuple[Block, ...]) -> tuple[Block, ...]:
    """The window is given as the keys to the left of a query, and those to its right."""
    left = re.match(r"\(?([0-9]{1,9}),", args.text("window_size"))
    if not left:
        return blocks
    frequency = args.text("window_attn_skip_freq")
    slides = _by_layer(frequency, len(blocks), lambda n, k: (n + 1) % k)
    sliding = {
        block: replace(block, mixer=replace(block.mixer, window=int(left[1]) + 1))
        for block in set(blocks)
        if isinstance(block.mixer, Attention)
    }
    return tuple(
        block if slides[layer : layer + 1] == [False] else sliding.get(block, block)
        for layer, block in enumerate(blocks)
    )


def _by_layer(frequency: str, depth: int, rule: Callable[[int, int], int]) -> list[bool]:
    """A frequency is a period, which `rule` applies to a layer's number, or a list of 0 and 1."""
    if re.fullmatch(r"[0-9]{1,6}", frequency):
        return [bool(rule(layer, int(frequency) or 1)) for layer in range(depth)]
    return [digit == "1" for digit in re.findall(r"[01]", frequency)]


def _attention(args: Arguments, hidden: int, heads: int, bias: bool) -> Attention:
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
        output_gate=bool(args.switch("attention_output_gate")),
        sinks=args.text("softmax_type") == "learnable",
    )


def _recurrences(args: Arguments, hidden: int) -> dict[str, Recurrence]:
    """With the defaults of Megatron Core 0.21 for sizes that an older dump lacks."""
    head_dim = args.size("mamba_head_dim") or 64
    mamba = layers.mamba2(
        hidden,
        args.size("mamba_num_heads") or max(1, 2 * hidden // head_dim),
        head_dim,
        groups=args.size("mamba_num_groups") or 8,
        state_dim=args.size("mamba_state_dim") or 128,
        conv_kernel=4,
        conv_bias=True,
        bias=False,
    )
    heads, value_dim, key_heads, key_dim = (
        args.size(name) or default
        for name, default in zip(_DELTA_SIZES, (32, 128, 16, 128), strict=True)
    )
    kernel = args.size("linear_conv_kernel_dim") or 4
    delta = layers.gated_delta(
        hidden, heads, value_dim, key_heads=key_heads, key_dim=key_dim, conv_kernel=kernel
    )
    return {"M": mamba, "G": delta}


def _experts(
    args: Arguments, hidden: int, width: int, mlp: Callable[[int, int], Mlp]
) -> dict[str, Experts]:
    if not (count := args.size("num_experts")):
        return {}
    shared, latent = args.size("moe_shared_expert_intermediate_size"), args.size("moe_latent_size")
    experts = layers.experts(
        hidden,
        count,
        min(args.size("moe_router_topk") or 2, count),
        mlp(args.size("moe_ffn_hidden_size") or width, latent or hidden),
        shared=mlp(shared, hidden) if shared else None,
        shared_gate=bool(shared and args.switch("moe_shared_expert_gate")),
        latent_width=latent,
    )
    return {"E": layers.extended(experts, other_params=count * experts.expert.bias)}  # the router's
