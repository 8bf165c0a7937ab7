"""Inputs that give a model by its sizes, or change those of another."""

from typing import Annotated

from sixnd.architecture.config import MAX_EXPERTS, MAX_LAYERS, MAX_WIDTH
from sixnd.scenario.fields import Inputs, Number
from sixnd.units import TOKEN_LENGTH, WHOLE, Unit


def _size(label: str, help_: str, high: int = MAX_WIDTH, unit: Unit = WHOLE) -> Number:
    return Number(label, help_, unit=unit, low=1, high=high)


class ShapeInputs(Inputs):
    """With a model, changes to it. Without one, a model like Llama 3. A width of 8k is 8,192."""

    layers: Annotated[
        int | None, _size("Layers", "Depth of a new model, or of a changed one", MAX_LAYERS)
    ] = None
    hidden: Annotated[
        int | None, _size("Hidden size", "Width of the residual stream", unit=TOKEN_LENGTH)
    ] = None
    heads: Annotated[int | None, _size("Heads", "Attention heads")] = None
    kv_heads: Annotated[int | None, _size("KV heads", "Key-value heads")] = None
    ffn: Annotated[
        int | None, _size("MLP width", "Width of the MLP, or of each expert", unit=TOKEN_LENGTH)
    ] = None
    vocab: Annotated[int | None, _size("Vocabulary", "Rows of the embedding")] = None
    experts: Annotated[
        int | None,
        _size("Experts", "Routed experts in a layer; a dense model's MLP becomes one", MAX_EXPERTS),
    ] = None
    top_k: Annotated[
        int | None, _size("Experts per token", "Routed experts that a token uses", MAX_EXPERTS)
    ] = None

    @property
    def shape(self) -> dict[str, int]:
        """The sizes that were given."""
        return {name: size for name in SHAPE if (size := getattr(self, name)) is not None}


SHAPE = tuple(ShapeInputs.model_fields)
MODEL_AND_SIZES = ("model", "params", "active_params", *SHAPE)
