"""An architecture reduced to the sums that its costs are linear in.

Unless a name says otherwise, a figure is for one token in one block, averaged over the blocks, so
that a block is priced once and multiplied. Widths count elements.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from sixnd.architecture.blocks import Attention, Block, Layer, Matrix, Mlp, Recurrence
from sixnd.architecture.flops import attention_flops, scan_flops
from sixnd.architecture.targets import adapted, targets_in
from sixnd.job.adapters import adapter_params, trainable_params
from sixnd.job.job import Job
from sixnd.step.inputs.arrays import Values

Sums = defaultdict[str, float]


@dataclass(frozen=True, kw_only=True)
class Matmuls:
    """Matrix products. `split` marks what tensor parallelism divides, `whole` what it does not."""

    count: Values = 0.0
    params: Values = 0.0
    split_width: Values = 0.0  # inputs and outputs together
    whole_width: Values = 0.0
    split_inputs: Values = 0.0
    whole_inputs: Values = 0.0


@dataclass(frozen=True, kw_only=True)
class Weights:
    """The parameters of a block."""

    split: Values = 0.0
    whole: Values = 0.0
    routed: Values = 0.0
    adapters: Values = 0.0
    routed_adapters: Values = 0.0


@dataclass(frozen=True, kw_only=True)
class Shape:
    seq_len: Values
    example_len: Values
    hidden: Values
    vocab: Values
    layers: Values
    mtp_layers: Values
    tied: Values
    other_params: Values  # beside the embedding table
    dropout: Values
    leading_layers: Values  # the dense blocks that some mixtures of experts start with
    leading: Weights
    body: Weights
    dense: Matmuls
    expert: Matmuls  # of one routed expert
    head: Matmuls

    matrices: Values = 0.0  # outside the routed experts
    largest_matrix: Values = 0.0
    trained_matrices: Values = 0.0  # those among them that are trained, or have adapters
    trained_inputs: Values = 0.0  # summed over those
    shared_inputs: Values = 0.0  # the same, counting once what several of them read
    trained_mlp_width: Values = 0.0  # the inputs of the down projections among them
    trained_attention_width: Values = 0.0  # and of attention's output projections
    trained_outputs: Values = 0.0
    sublayers: Values = 0.0  # each has a norm and a residual addition
    rms_norms: Values = 0.0
    extra_norm_width: Values = 0.0  # of the norms of queries and keys, and of sublayers' outputs
    tp_exchanges: Values = 0.0  # sublayers that tensor parallelism gathers for and scatters from
    attentions: Values = 0.0
    windowed: Values = 0.0  # those whose window is shorter than the sequence
    heads: Values = 0.0
    attention_flops: Values = 0.0  # forward and backward, under the mask
    mean_keys: Values = 0.0
    head_dim: Values = 0.0
    query_width: Values = 0.0  # queries and the attention's output
    key_width: Values = 0.0  # keys and values
    kv_heads: Values = 0.0
    rotary_width: Values = 0.0
    latent_params: Values = 0.0  # of the up-projections of latent attention
    latent_width: Values = 0.0  # what they expand to
    scan_flops: Values = 0.0
    scan_width: Values = 0.0
    mlp_width: Values = 0.0
    gate_width: Values = 0.0
    moe: Values = 0.0  # the share of blocks with experts
    experts: Values = 0.0  # in such a block
    active_experts: Values = 0.0
    expert_width: Values = 0.0  # over the active experts
    expert_gate_width: Values = 0.0
    expert_bias_width: Values = 0.0
    dispatch_width: Values = 0.0  # of a token on its way to one expert


def shape_of(job: Job) -> Shape:
    model = job.architecture
    trainable_params(job)  # refuses adapters on matrices that the model lacks
    blocks = _distinct(model.blocks)
    leading = list(takewhile(lambda block: not block.experts, model.blocks)) if model.is_moe else []
    body = _distinct(model.blocks[len(leading) :])
    sums = _mean((_block_sums(block, job), share) for block, share in blocks)
    for name in ("mean_keys", "head_dim", "kv_heads"):
        sums[name] = sums[name] / sums["attentions"] if sums["attentions"] else 1.0
    for name in ("experts", "active_experts", "dispatch_width"):
        sums[name] = sums[name] / sums["moe"] if sums["moe"] else 1.0
    dense = ((_dense_matmuls(block), share) for block, share in blocks)
    expert = ((_matmuls(b.experts.expert.matrices), share) for b, share in blocks if b.experts)
    tables = model.embedding_params * (1 if model.tied_embeddings else 2)
    return Shape(
        seq_len=float(job.seq_len),
        example_len=float(job.example_len),
        hidden=float(model.hidden),
        vocab=float(model.vocab),
        layers=float(len(model.blocks)),
        mtp_layers=float(len(model.mtp_blocks)),
        tied=float(model.tied_embeddings and not job.software.unties_head),
        other_params=float(model.params - tables - sum(block.params for block in model.blocks)),
        dropout=float(model.style.hidden_dropout > 0 and job.software.attention == "unfused"),
        leading_layers=float(len(leading)),
        leading=Weights(**_mean((_weights(b, job), share) for b, share in _distinct(leading))),
        body=Weights(**_mean((_weights(block, job), share) for block, share in body)),
        dense=Matmuls(**_mean(dense)),
        expert=Matmuls(**_mean(expert)),
        head=Matmuls(**_matmuls([Matrix("head", model.hidden, model.vocab, "outputs")])),
        **sums,
    )


def _distinct(blocks: Sequence[Block]) -> list[tuple[Block, float]]:
    """Each different block, with its share of them all."""
    by_id = {id(block): block for block in blocks}
    return [(by_id[key], count / len(blocks)) for key, count in Counter(map(id, blocks)).items()]


def _mean(parts: Iterable[tuple[Sums, float]]) -> Sums:
    mean: Sums = defaultdict(float)
    for sums, share in parts:
        for name, value in sums.items():
            mean[name] += share * value
    return mean


def _matmuls(matrices: Iterable[Matrix]) -> Sums:
    sums: Sums = defaultdict(float)
    fused_inputs = set()
    for matrix in matrices:
        # Projections of one input (q, k and v; gate and up) run as one product.
        is_fused = matrix.split == "outputs" and matrix.inputs in fused_inputs
        fused_inputs |= {matrix.inputs} if matrix.split == "outputs" else set()
        inputs = 0 if is_fused else matrix.inputs
        # A matrix that is not split meets only this rank's part of the sequence: the same saving.
        input_side = "whole" if matrix.split == "outputs" else "split"
        output_side = "whole" if matrix.split == "inputs" else "split"
        sums["count"] += not is_fused
        sums["params"] += matrix.size
        sums[f"{input_side}_inputs"] += inputs
        sums[f"{input_side}_width"] += inputs
        sums[f"{output_side}_width"] += matrix.outputs
    return sums


def _dense_matmuls(block: Block) -> Sums:
    return _mean((_matmuls(layer.matrices), 1.0) for layer in block.dense_layers)


def _weights(block: Block, job: Job) -> Sums:
    matrices = [matrix for layer in block.dense_layers for matrix in layer.matrices]
    split = sum(matrix.size for matrix in matrices if matrix.split != "none")
    sums: Sums = defaultdict(
        float, split=split, whole=block.dense_params - split, routed=block.routed_params
    )
    if job.method.trains_adapters:
        sums["adapters"], sums["routed_adapters"] = adapter_params(block, job.software)
    return sums


def _adapted_matrices(layer: Layer, job: Job) -> list[Matrix]:
    modules = adapted(layer, targets_in(job.software.lora_targets))
    names = {name for module in modules for name in module.holds}
    return [matrix for matrix in layer.matrices if matrix.name in names]


def _block_sums(block: Block, job: Job) -> Sums:
    model = job.architecture
    sums: Sums = defaultdict(float)
    sums["sublayers"] = bool(block.mixer) + bool(block.feed_forward)
    sums["rms_norms"] = sums["sublayers"] * (model.style.norm == "rms")
    if model.style.norm_placement == "both":
        sums["extra_norm_width"] = sums["rms_norms"] * model.hidden
    for layer in block.dense_layers:
        is_adapted = job.method.trains_adapters
        trained = _adapted_matrices(layer, job) if is_adapted else layer.matrices
        trained = [] if is_adapted and layer is block.experts else trained
        joined = _matmuls(trained)
        sums["matrices"] += len(layer.matrices)
        sums["largest_matrix"] = max([sums["largest_matrix"], *(m.size for m in layer.matrices)])
        sums["trained_matrices"] += len(trained)
        sums["trained_inputs"] += sum(matrix.inputs for matrix in trained)
        sums["shared_inputs"] += joined["split_inputs"] + joined["whole_inputs"]
        sums["trained_outputs"] += sum(matrix.outputs for matrix in trained)
        sums["tp_exchanges"] += layer is not block.experts
        last_inputs = sum(matrix.inputs for matrix in trained if matrix.split == "inputs")
        if isinstance(layer, Attention):
            sums |= _attention_sums(layer, job) | {"trained_attention_width": last_inputs}
            normed_heads = bool(layer.qk_norm) * (layer.heads + layer.kv_heads)
            sums["extra_norm_width"] += normed_heads * layer.qk_dim
        elif isinstance(layer, Recurrence):
            sums["scan_flops"] = scan_flops(layer)
            sums["scan_width"] = sum(m.outputs for m in layer.matrices if m.split == "outputs")
        elif isinstance(layer, Mlp):
            sums["mlp_width"] += layer.width
            sums["trained_mlp_width"] += last_inputs
            sums["gate_width"] += layer.width * layer.gated
    if experts := block.experts:
        width = experts.active * experts.expert.width
        sums |= {
            "moe": 1,
            "experts": experts.count,
            "active_experts": experts.active,
            "expert_width": width,
            "expert_gate_width": width * experts.expert.gated,
            "expert_bias_width": experts.active * experts.expert.other_params,
            "dispatch_width": experts.latent_width or model.hidden,
        }
    return sums


def _attention_sums(layer: Attention, job: Job) -> dict[str, float]:
    kv_heads = layer.heads if layer.latent else layer.kv_heads
    key_width = kv_heads * (layer.qk_dim + layer.v_dim)
    rotary_width = (layer.heads + kv_heads) * layer.qk_dim
    ups = [matrix for matrix in layer.matrices if matrix.name in ("q_up", "kv_up")]
    return {
        "attentions": 1,
        "windowed": (layer.window or job.seq_len) < job.seq_len,
        "heads": layer.heads,
        "attention_flops": attention_flops(layer, job.seq_len),
        "mean_keys": layer.mean_keys(job.seq_len),
        "head_dim": (layer.qk_dim + layer.v_dim) / 2,
        "query_width": layer.heads * (layer.qk_dim + layer.v_dim),
        "key_width": key_width,
        "kv_heads": kv_heads,
        "rotary_width": rotary_width * (job.architecture.style.positions == "rope"),
        "latent_params": sum(matrix.size for matrix in ups),
        "latent_width": key_width + layer.heads * layer.qk_dim if layer.latent else 0,
    }
