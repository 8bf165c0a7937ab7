"""What a step holds, by the settings that a log and its user give."""

from collections.abc import Mapping
from math import prod
from typing import Any

from sixnd.frameworks.registry import FRAMEWORKS

Settings = Mapping[str, Any]


def unpacked_mean_len(settings: Settings) -> float | None:
    """The mean length of a sample, where each is one example."""
    framework = FRAMEWORKS.get(settings.get("framework", ""))
    packs = framework and framework.releases[0].defaults.get("packed", True)
    if not (mean_len := settings.get("mean_len")) or settings.get("packed", packs):
        return None
    return float(min(mean_len, settings.get("seq_len") or mean_len))


def sequences_per_sample(settings: Settings) -> int:
    """A batch counts pairs in DPO."""
    return 2 if settings.get("objective") == "dpo" else 1


def tokens_per_sample(settings: Settings) -> float | None:
    length = unpacked_mean_len(settings) or settings.get("seq_len")
    return length and length * sequences_per_sample(settings)


def accumulated_batch(settings: Settings, grad_accum: int | None) -> int | None:
    if not (grad_accum and (gpus := settings.get("gpus"))):
        return None
    replicas = max(1, gpus // prod(settings.get(name, 1) for name in ("tp", "pp", "cp")))
    return int(replicas * settings.get("micro_batch", 1) * grad_accum)
