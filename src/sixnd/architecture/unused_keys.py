"""Keys of a config.json that change the shape in some family, and do nothing in this one."""

import re
from collections.abc import Iterator
from typing import Any

from sixnd.architecture.blocks import Architecture
from sixnd.architecture.breakdown import parts_of
from sixnd.architecture.config import Config, shown
from sixnd.messages import Message, flag, joined

# The ways in which configs and launchers spell each input.
_SPELLINGS = {
    "layers": r"((n|num)_)?(hidden_)?layers?|depth",
    "hidden": r"hidden(_size|_dim)?|d_model|n_embe?d|dim",
    "heads": r"((n|num)_)?(attention_)?heads?",
    "kv_heads": r"((n|num)_)?(kv|key_value)_heads|num_query_groups|multi_query_group_num",
    "ffn": r"(moe_|expert_)?(intermediate|ffn|ffn_hidden|mlp)(_size|_dim)?|n_inner|d_ff",
    "vocab": r"(n_|padded_)?vocab(_size)?",
    "experts": r"(moe_)?((n|num)_)?(local_|routed_|moe_)?experts",
    "top_k": r"(num_)?experts_per_tok(en)?|(moe|moe_router)_top_?k|top_k_experts",
}
_OTHER_SHAPE_KEYS = re.compile(
    r"\w*(shared_experts?|intermediate_size\w*|lora_rank|head_dim|nextn_predict_layers)"
    r"|head_size|kv_channels|sliding_window|first_k_dense_replace"
    r"|mamba_(d_state|d_conv|expand|n_heads|num_heads)"
    r"|(attention|qkv|mlp|use)_bias|(use_)?qk_(layer)?norm|multi_query"
)


def unused_keys(config: Config, model: Architecture) -> tuple[str, ...]:
    """A note that names them. A key that only repeats what the model has is passed over."""
    unused = {
        key: name
        for key, value in config.unread.items()
        if value and isinstance(key, str) and (name := _meaning(key)) is not None
        if value not in list(_agreeing(model, name or key))
    }
    if not unused:
        return ()
    keys = ", ".join(key if len(key) < 60 else shown(key) for key in unused)
    verb = "is" if len(unused) == 1 else "are"
    note = f"The config's {keys} {verb} ignored: {config.family} has no such setting."
    inputs = [flag(name) for name in dict.fromkeys(unused.values()) if name]
    return (Message("{} Give {} instead.", note, joined(inputs, ", ")) if inputs else note,)


def _meaning(key: str) -> str | None:
    """The input that a key stands for; empty for another key about the shape."""
    names = (name for name, spellings in _SPELLINGS.items() if re.fullmatch(spellings, key))
    return next(names, "" if _OTHER_SHAPE_KEYS.fullmatch(key) else None)


def _agreeing(model: Architecture, name: str) -> Iterator[Any]:
    sizes = {"ffn": "width", "top_k": "active_experts", "sliding_window": "window"}
    sizes |= dict.fromkeys(("head_dim", "head_size", "kv_channels", "qk_head_dim"), "qk_dim")
    yield {"layers": len(model.blocks), "hidden": model.hidden}.get(name)
    yield from (part.sizes.get(sizes.get(name, name)) for part in parts_of(model))
