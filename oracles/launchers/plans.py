"""Plans of real size, for the frameworks' parsers."""

import random

from sixnd.planner.commands.layouts import layouts
from sixnd.planner.commands.plan import plan
from sixnd.scenario.layout import LayoutConstraints

DENSE = {"model": "llama-3.1-70b", "gpus": 256}
MOE = {"model": "qwen3-235b-a22b", "gpus": 512}
MLA = {"model": "deepseek-v3", "gpus": 2048}
SMALL_MLA = {"model": "deepseek-v2-lite", "gpus": 64}
HYBRID = {"model": "nemotron-3-nano-30b-a3b", "gpus": 64}


def planned(framework, inputs):
    return plan(**{"tokens": "1T", "gpu": "h100", "framework": framework} | inputs)


def sampled(framework, job, count=12):
    """Plans for a seeded sample of all the layouts that the search found to fit."""
    found = layouts(
        **{"gpu": "h200", "framework": framework, "tokens": "1T"} | job, top=10_000
    ).layouts
    for layout in random.Random(0).sample(found, count):
        pins = {
            name: getattr(layout, name)
            for name in [*LayoutConstraints.model_fields, "global_batch"]
        }
        yield planned(framework, job | pins | {"gpu": "h200"})


def named(inputs):
    return " ".join(
        f"{value}" if key == "model" else f"{key}={value}" for key, value in inputs.items()
    )
