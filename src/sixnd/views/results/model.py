"""One model's shape, parameters and FLOPs; the presets."""

from collections.abc import Iterator, Mapping

from sixnd.architecture.breakdown import Part
from sixnd.architecture.summary import ModelSummary, PresetList
from sixnd.units import BYTES, COUNT, GPU_BYTES, three_digits
from sixnd.views.render.document import (
    Document,
    Fact,
    Facts,
    Headline,
    Paragraph,
    Section,
    Table,
    notes_section,
)

_MLP = "width {width:,}, {matrices} matrices"
_STATE = "{heads:,} heads of {head_dim:,}, state {state_dim:,}"
_LABELS_AND_SHAPES = {
    "embedding": ("Embedding", "{vocab:,} x {width:,}"),
    "head": ("Output head", "{width:,} x {vocab:,}"),
    "mamba1": ("Mamba", "{heads:,} channels, state {state_dim:,}"),
    "mamba2": ("Mamba-2", _STATE),
    "gated_delta": ("Linear attention", _STATE),
    "mlp": ("MLP", _MLP),
    "experts": ("Experts", "{active_experts:,} of {experts:,}, " + _MLP),
    "shared_expert": ("Shared expert", _MLP),
    "other": ("Other", "norms and any further tables"),
}
_ATTENTION_DETAILS = {
    "kv_rank": "latent {:,}",
    "window": "window {:,}",
    "chunk": "chunks of {:,}",
    "compression": "pooled {:,}:1",
    "top_keys": "top {:,}",
    "index_width": "indexer",
}


def describe(result: ModelSummary | PresetList) -> Document:
    if isinstance(result, PresetList):
        return _presets(result)
    return [
        Section("", [Headline(_headline(result)), Facts(_facts(result))]),
        Section("Parts", [_parts(result)]),
        Section(f"GFLOPs per token, at {result.seq_len:,} tokens a sequence", [_flops(result)]),
        *notes_section(result.notes),
    ]


def _headline(model: ModelSummary) -> str:
    is_sparse = model.active_params < model.params
    active = f", {COUNT.show(model.active_params)} of them active," if is_sparse else ""
    return (
        f"{model.name} has {COUNT.show(model.params)} parameters{active} and takes "
        f"{_gflops(model.flops_per_token)} GFLOPs a token to train."
    )


def _facts(model: ModelSummary) -> list[Fact]:
    tied = "embedding and head are tied" if model.tied_embeddings else ""
    facts = [Fact("Parameters", f"{model.params:,}", tied)]
    if model.active_params < model.params:
        facts.append(Fact("Active", f"{model.active_params:,}", "with the embedding"))
    facts.append(Fact("N of 6ND", f"{model.flop_params:,}", "weights a token is multiplied by"))
    if model.mtp_params:
        remark = f"{model.mtp_layers} deep; trained too, but not in the counts above"
        facts.append(Fact("Multi-token prediction", f"{model.mtp_params:,}", remark))
    weights = model.bf16_weight_bytes
    facts.append(Fact("Weights in BF16", BYTES.show(weights), GPU_BYTES.show(weights)))
    facts += _from_its_files(model)
    context = f", up to {model.max_seq_len:,} positions" if model.max_seq_len else ""
    facts.append(Fact("Layers", f"{model.layers:,}", f"hidden size {model.hidden:,}{context}"))
    return [*facts, Fact("Family", model.family, model.source)]


def _from_its_files(model: ModelSummary) -> Iterator[Fact]:
    settings = model.settings
    if dtype := settings.get("frozen_dtype"):
        scales = ", with quantised scales" if settings.get("double_quant") else ""
        yield Fact("Stored as", dtype, f"the matrices of its layers{scales}")
    if method := settings.get("method"):
        tables = "; embedding and head are trained too" if settings["train_embeddings"] else ""
        about = f"{method} of rank {settings['lora_rank']:,} on {settings['lora_targets']}{tables}"
        yield Fact("Adapters", f"{model.adapter_params:,}", about)


def _parts(model: ModelSummary) -> Table:
    width = 5 if model.active_params < model.params else 4
    rows = [
        (
            *_label_and_shape(part),
            "" if part.kind in ("embedding", "head", "other") else f"{part.count:,}",
            COUNT.show(part.params),
            COUNT.show(part.active_params),
        )[:width]
        for part in model.parts
    ]
    return Table(("Part", "Shape", "Layers", "Parameters", "Active")[:width], rows, align="ll")


def _label_and_shape(part: Part) -> tuple[str, str]:
    if part.kind == "attention":
        return "Attention", _attention_shape(part.sizes)
    label, shape = _LABELS_AND_SHAPES[part.kind]
    return label, shape.format_map(part.sizes)


def _attention_shape(sizes: Mapping[str, int]) -> str:
    head = "/".join(dict.fromkeys(f"{sizes[name]:,}" for name in ("qk_dim", "v_dim")))
    details = [f"{sizes['heads']:,} heads of {head}"]
    if sizes["kv_heads"] != sizes["heads"]:
        details.append(f"{sizes['kv_heads']:,} KV")
    details += [
        text.format(sizes[name]) for name, text in _ATTENTION_DETAILS.items() if name in sizes
    ]
    return ", ".join(details)


def _flops(model: ModelSummary) -> Table:
    flops = model.flops_per_token_by_convention
    with_mtp = ("With MTP", flops.with_mtp, "causal and multi-token prediction")
    rows = [
        ("6N", flops.six_n, "weights alone; what sixnd's MFU counts"),
        ("Causal", flops.causal, "6N and attention to the keys a query may see"),
        *([with_mtp] if model.mtp_params else []),
        ("Full", flops.full, "6N and the whole square of attention"),
        ("PaLM", flops.palm, "as full, with norms and biases"),
        ("TorchTitan", flops.torchtitan, "as PaLM, narrowed by any window"),
        ("Megatron", flops.megatron, "half the square whatever the window; no router"),
    ]
    cells = [(name, _gflops(value), counts) for name, value, counts in rows]
    return Table(("Convention", "GFLOPs", "Counts"), cells, align="lrl", marked_row=1)


def _presets(result: PresetList) -> Document:
    rows = [
        (
            model.name,
            model.family,
            COUNT.show(model.params),
            COUNT.show(model.active_params),
            f"{model.layers:,}",
            f"{model.hidden:,}",
            f"{model.seq_len:,}",
            _gflops(model.flops_per_token),
        )
        for model in result.presets
    ]
    columns = (
        "Preset",
        "Family",
        "Total",
        "Active",
        "Layers",
        "Hidden",
        "Sequence",
        "GFLOPs/token",
    )
    hint = "`sixnd model NAME` shows one. A config.json, its folder or a Hub id works as well."
    return [Section("", [Table(columns, rows, align="ll"), Paragraph(hint, quiet=True)])]


def _gflops(flops: float) -> str:
    return three_digits(flops / 1e9)
