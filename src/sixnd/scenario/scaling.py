"""Inputs about the scaling law and what it weighs."""

from typing import Annotated

from sixnd.scenario.fields import Inputs, Number, Reference
from sixnd.units import COUNT


class ScalingInputs(Inputs):
    """What decides the best model size for a given compute."""

    law: Annotated[
        str,
        Reference(
            "Scaling law",
            "besiroglu, hoffmann, kaplan, llama3, or a file from `sixnd scale fit`",
            "Besiroglu et al. 2024",
        ),
    ] = "besiroglu"
    unique_tokens: Annotated[
        float | None,
        Number(
            "Unique tokens",
            "Size of the data set; tokens beyond it are repeats",
            unit=COUNT,
            low=1e4,
            high=1e18,
        ),
    ] = None
    inference_tokens: Annotated[
        float | None,
        Number(
            "Inference tokens",
            "Tokens the model will process in its lifetime of serving",
            unit=COUNT,
            low=1e4,
            high=1e20,
        ),
    ] = None
