"""What every cost is computed from: a job as flat numbers, beside the layouts' columns.

In a search the job's numbers are scalars. In a fit they are columns too, one entry for each
measured run, and so the same formulas price many jobs at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from sixnd.job.framework import RECOMPUTE
from sixnd.job.job import Job
from sixnd.step.inputs.arrays import Values, blend, stack
from sixnd.step.inputs.device import Device, device_of
from sixnd.step.inputs.layouts import Layouts
from sixnd.step.inputs.shape import Shape, shape_of
from sixnd.step.inputs.software import SoftwareArrays, software_arrays

LENGTH_SPREAD = 0.5  # the deviation of examples' lengths over their mean; unsourced


@dataclass(frozen=True)
class JobArrays:
    shape: Shape
    device: Device
    software: SoftwareArrays

    @classmethod
    @lru_cache(maxsize=64)
    def of(cls, job: Job) -> "JobArrays":
        return cls(
            shape_of(job), device_of(job.machine, job.software.precision), software_arrays(job)
        )

    @classmethod
    def of_each(cls, jobs: Sequence[Job]) -> "JobArrays":
        return stack([cls.of(job) for job in jobs])


class StepInputs:
    """A job under some layouts, with the figures that follow from them without constants."""

    def __init__(self, job: JobArrays, layouts: Layouts) -> None:
        self.shape, self.device, self.software = job.shape, job.device, job.software
        self.gpus: Values = layouts.gpus.astype(float)
        self.global_batch: Values = layouts.global_batch.astype(float)
        self.micro_batch: Values = layouts.micro_batch.astype(float)
        self.tp: Values = layouts.tp.astype(float)
        self.pp: Values = layouts.pp.astype(float)
        self.vp: Values = layouts.vp.astype(float)
        self.cp: Values = layouts.cp.astype(float)
        self.ep: Values = layouts.ep.astype(float)
        self.etp: Values = layouts.etp.astype(float)
        self.shards_gradients: Values = (layouts.zero >= 2).astype(float)
        self.shards_weights: Values = (layouts.zero == 3).astype(float)
        self.layouts = layouts

    def at_mean_length(self) -> "StepInputs":
        """For the time of a typical micro-batch; the longest one sets the memory.

        Padding fills it to its longest example. The mean of the largest of n exponential tails
        is their scale times the n-th harmonic number. Packed examples attend only to themselves.
        """
        shape = self.shape
        if np.all(shape.example_len == shape.seq_len):
            return self
        count = self.micro_batch * (1 + self.software.pairs)
        harmonic = np.log((count + 0.5) / 1.5)  # less its first term
        longest = np.minimum(shape.example_len * (1 + LENGTH_SPREAD * harmonic), shape.seq_len)
        attended = np.minimum(shape.example_len * (1 + LENGTH_SPREAD**2), shape.seq_len)
        share = blend(self.software.padded, longest, attended) / shape.seq_len
        shorter = replace(
            shape,
            seq_len=blend(self.software.padded, longest, shape.seq_len),
            attention_flops=shape.attention_flops * share,
            mean_keys=shape.mean_keys * share,
        )
        return StepInputs(JobArrays(shorter, self.device, self.software), self.layouts)

    @cached_property
    def replicas(self) -> Values:
        """Ranks that hold the same dense weights: data and context parallel ones."""
        return np.maximum(self.gpus / (self.tp * self.pp), 1)

    @cached_property
    def expert_replicas(self) -> Values:
        return np.maximum(self.gpus / (self.ep * self.etp * self.pp), 1)

    @cached_property
    def shards(self) -> Values:
        return np.where(
            self.layouts.zero > 0, np.minimum(self.layouts.shard_size, self.replicas), 1.0
        )

    @cached_property
    def expert_shards(self) -> Values:
        """A sharding group holds each expert that many times fewer than it holds a dense layer."""
        return np.maximum(self.shards * self.expert_replicas / self.replicas, 1)

    @cached_property
    def micro_batches(self) -> Values:
        """In a step. A fraction stands for a last micro-batch that is not full."""
        return np.maximum(self.global_batch * self.cp / (self.replicas * self.micro_batch), 1)

    @cached_property
    def tokens(self) -> Values:
        """Of one micro-batch, on one context-parallel rank."""
        return self.micro_batch * (self.shape.seq_len * (1 + self.software.pairs)) / self.cp

    @cached_property
    def tp_share(self) -> Values:
        return 1 / self.tp

    @cached_property
    def split_tokens(self) -> Values:
        """This GPU's part of them, for work that tensor parallelism divides."""
        return self.tokens * self.tp_share

    @cached_property
    def expert_share(self) -> Values:
        return 1 / (self.ep * self.etp)

    @cached_property
    def block_params(self) -> Values:
        """Of one ordinary block, on one GPU."""
        body = self.shape.body
        return body.split * self.tp_share + body.whole + body.routed * self.expert_share

    @cached_property
    def sequence_share(self) -> Values:
        """Of the tokens, in the norms and residual additions between tensor-parallel regions."""
        return np.where(self.layouts.sequence_parallel, self.tp_share, 1.0)

    @cached_property
    def key_share(self) -> Values:
        """Of the keys and values. With fewer KV heads than ranks, each is held more than once."""
        return np.maximum(self.tp_share, 1 / self.shape.kv_heads)

    @cached_property
    def logits(self) -> Values:
        """Of one micro-batch on one GPU."""
        share = blend(self.software.gathers_logits, 1.0, self.tp_share)
        return self.tokens * share * self.shape.vocab

    @cached_property
    def pipelined(self) -> Values:
        return np.minimum(self.pp - 1, 1)

    @cached_property
    def interleaved(self) -> Values:
        return np.minimum(self.vp - 1, 1)

    @cached_property
    def selective(self) -> Values:
        return (self.layouts.recompute == RECOMPUTE.index("selective")).astype(float)

    @cached_property
    def checkpointed(self) -> Values:
        """The share of blocks that keep only their input, and run forward twice."""
        shares = [{"half": 0.5, "full": 1.0}.get(name, 0.0) for name in RECOMPUTE]
        return np.array(shares)[self.layouts.recompute]

    @cached_property
    def has_experts(self) -> bool:
        return bool(np.any(self.shape.moe))
