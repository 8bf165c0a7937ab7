"""What the step model is asked about: a job, the software that runs it, and its layout."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sixnd.architecture.blocks import Architecture
from sixnd.hardware.machine import Machine
from sixnd.job.framework import DEGREES, Framework, Release
from sixnd.job.methods import Method
from sixnd.job.optimizers import Optimizer
from sixnd.job.software import Software


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that the layouts of one search share. `scenario.resolve` makes it."""

    architecture: Architecture
    machine: Machine
    seq_len: int
    framework: Framework
    release: Release
    method: Method
    optimizer: Optimizer
    software: Software
    given: tuple[tuple[str, Any], ...]  # the software inputs that are not defaults
    pins: tuple[tuple[str, Any], ...] = ()  # the layout inputs from which some defaults followed

    @property
    def is_fine_tune(self) -> bool:
        return self.software.objective != "pretrain"

    @property
    def sequences_per_example(self) -> int:
        """A batch counts pairs in DPO."""
        return 2 if self.software.objective == "dpo" else 1

    @property
    def example_len(self) -> float:
        """The mean length of an example, once cut to `seq_len`."""
        return min(self.software.mean_len or self.seq_len, self.seq_len)

    @property
    def tokens_per_sample(self) -> float:
        """Real tokens, without padding, in each unit that a batch counts."""
        length = self.seq_len if self.software.packed else self.example_len
        return self.sequences_per_example * length


@dataclass(frozen=True, kw_only=True)
class Layout:
    """One way to spread a job over a cluster."""

    gpus: int
    global_batch: int
    micro_batch: int = 1
    tp: int = 1
    pp: int = 1
    vp: int = 1
    cp: int = 1
    ep: int = 1
    etp: int = 1
    zero: int = 0
    shard_size: int  # ranks that share one copy of what `zero` shards; at most dp x cp
    recompute: str = "none"
    sequence_parallel: bool = False

    @property
    def dp(self) -> int:
        return self.gpus // (self.tp * self.pp * self.cp)

    @property
    def micro_batches(self) -> int:
        return self.global_batch // (self.dp * self.micro_batch)


def name_layout(layout: Layout) -> str:
    """A layout in a line, without what it does not use."""
    degrees = [
        f"{name.upper()} {getattr(layout, name)}" for name in DEGREES if getattr(layout, name) > 1
    ]
    words = [*degrees, f"DP {layout.dp:,}"]
    replicas = layout.dp * layout.cp
    if layout.zero and replicas > 1:
        groups = f" in groups of {layout.shard_size:,}" if layout.shard_size < replicas else ""
        words.append(f"ZeRO-{layout.zero}{groups}")
    words.append(f"micro-batch {layout.micro_batch}")
    if layout.recompute != "none":
        words.append(f"{layout.recompute} recomputation")
    return ", ".join(words)


def name_options(options: Mapping[str, Any]) -> list[str]:
    """The software settings that a search turned on, as they follow a layout's name."""
    names = {"ep_overlap": "expert overlap", "cuda_graphs": "CUDA graphs", "dualpipe": "DualPipe"}
    return [names.get(name) or names.get(value, str(value)) for name, value in options.items()]
