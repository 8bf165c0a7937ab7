"""The terms behind each part of a step's time and memory, read off the model's own arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sixnd.step.inputs.arrays import Values
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.stages import Stage
from sixnd.step.inputs.step_inputs import StepInputs
from sixnd.step.memory.peak import GpuMemory, context_bytes
from sixnd.step.time.total import Timing

# A part is a formula and its terms, each with a value and a unit.
_Terms = dict[str, tuple[Values, str]]
_Part = tuple[str, _Terms]


@dataclass(frozen=True)
class Term:
    name: str
    value: float
    unit: str


@dataclass(frozen=True)
class PartTerms:
    """`formula` gives the part from its `terms`, before any calibration."""

    part: str
    formula: str
    terms: tuple[Term, ...]


def time_terms(inputs: StepInputs, timing: Timing) -> tuple[PartTerms, ...]:
    kernels, rates, seconds = timing.kernels, timing.rates, timing.parts_s
    passes = {"block_passes": (timing.block_passes, "")}

    def at_rate(name: str, size: Values, rate: Values, unit: str) -> _Part:
        amount, speed = ("flops", "rate") if unit == "FLOP" else ("bytes", "bandwidth")
        block_s = getattr(kernels, name)
        terms = passes | {
            amount: (size, unit),
            speed: (rate, f"{unit}/s"),
            "efficiency": (_ratio(size / rate, block_s), "share"),
            "head": (seconds[name] - timing.block_passes * block_s, "s"),
        }
        return f"block_passes x {amount} / ({speed} x efficiency) + head", terms

    def per_block(name: str, term: str) -> _Part:
        return f"block_passes x {term}", passes | {term: (seconds[name] / timing.block_passes, "s")}

    parts: dict[str, _Part] = {
        "matmuls": at_rate("matmuls", kernels.matmul_flops, rates.block_flops, "FLOP"),
        "attention": at_rate("attention", kernels.attention_flops, rates.attention_flops, "FLOP"),
        "memory_bound": at_rate("memory_bound", kernels.memory_bytes, rates.memory_bytes_s, "B"),
        "recompute": per_block("recompute", "repeated_forward"),
        "routing": per_block("routing", "wait_for_busiest_rank"),
        "launch": per_block("launch", "wait_for_host"),
    }
    for name, (repeats, traffic) in timing.traffic.items():
        parts[name] = (
            "repeats x bytes / bandwidth x exposed",
            {
                "repeats": (repeats, ""),
                "bytes": (traffic.size_bytes, "B"),
                "bandwidth": (_ratio(traffic.size_bytes, traffic.transfer_s), "B/s"),
                "exposed": (_ratio(traffic.exposed_s, traffic.transfer_s), "share"),
            },
        )
    bubble = timing.bubble
    parts["bubble"] = (
        "idle_slots x stage_time + (micro_batches - 1) x slowest_stage_excess",
        {
            "idle_slots": (bubble.idle_slots, ""),
            "stage_time": (bubble.stage_s, "s"),
            "micro_batches": (inputs.micro_batches, ""),
            "slowest_stage_excess": (bubble.excess_s, "s"),
        },
    )
    update = timing.update
    parts["optimizer"] = (
        "parameters / rate + host_time",
        {
            "parameters": (update.params, ""),
            "rate": (1 / update.s_per_param, "/s"),
            "host_time": (update.host_s, "s"),
        },
    )
    parts["offload"] = (
        "micro_batches x wait_for_copy",
        {
            "micro_batches": (inputs.micro_batches, ""),
            "wait_for_copy": (seconds["offload"] / inputs.micro_batches, "s"),
        },
    )
    steady_s = timing.step_s - seconds["stragglers"]
    parts["stragglers"] = (
        "other_parts x slowest_gpu_lag",
        {
            "other_parts": (steady_s, "s"),
            "slowest_gpu_lag": (seconds["stragglers"] / steady_s, "share"),
        },
    )
    return tuple(_listed(parts, seconds, 0))


def memory_terms(
    inputs: StepInputs, stage: Stage, memory: GpuMemory, rank: int, constants: Constants
) -> tuple[PartTerms, ...]:
    """Of one rank of the pipeline. `stage` and `memory` have an entry for each."""
    software, states, saved, sizes = (
        inputs.software,
        memory.states,
        memory.saved,
        memory.parts_bytes,
    )

    def state(size: Values, each: Values) -> _Terms:
        return {"parameters": (_ratio(size, each), ""), "bytes_each": (each, "B")}

    trained = state(states.weights - states.frozen, software.weight_bytes)
    buffers = {
        "standing": states.buffers.always,
        "at_the_peak": sizes["buffers"] - states.buffers.always,
    }
    kept = stage.blocks * memory.in_flight * saved.kept
    parts: dict[str, _Part] = {
        "weights": ("parameters x bytes_each + frozen", trained | {"frozen": (states.frozen, "B")}),
        "gradients": (
            "parameters x bytes_each",
            state(sizes["gradients"], software.gradient_bytes),
        ),
        "optimizer": (
            "parameters x bytes_each",
            state(sizes["optimizer"], software.optimizer_bytes),
        ),
        "activations": (
            "blocks x in_flight x tokens x bytes_per_token x still_held + working",
            {
                "blocks": (stage.blocks, ""),
                "in_flight": (memory.in_flight, ""),
                "tokens": (inputs.tokens, ""),
                "bytes_per_token": (saved.kept / inputs.tokens, "B"),
                "still_held": (np.minimum(_ratio(sizes["activations"], kept), 1), "share"),
                "working": (np.maximum(sizes["activations"] - kept, 0), "B"),
            },
        ),
        "logits": (
            "logits x bytes_each",
            {"logits": (inputs.logits, ""), "bytes_each": (sizes["logits"] / inputs.logits, "B")},
        ),
        "buffers": (
            " + ".join(buffers),
            {name: (size, "B") for name, size in buffers.items()},
        ),
        "slack": (
            "activations_and_logits x fragmentation",
            {
                "activations_and_logits": (sizes["slack"] / constants.fragmentation, "B"),
                "fragmentation": (constants.fragmentation, "share"),
            },
        ),
        "context": (
            "driver + process_groups",
            {name: (size, "B") for name, size in context_bytes(inputs, constants).items()},
        ),
    }
    return tuple(_listed(parts, sizes, rank))


def _ratio(above: Values, below: Values) -> Values:
    return above / np.where(below, below, np.inf)


def _listed(parts: dict[str, _Part], totals: dict[str, Values], index: int) -> Iterator[PartTerms]:
    def at(values: Values) -> float:
        column = np.ravel(values)
        return float(column[index if len(column) > 1 else 0])

    for part in (part for part in totals if at(totals[part])):
        formula, terms = parts[part]
        listed = (Term(name, at(value), unit) for name, (value, unit) in terms.items())
        yield PartTerms(part, formula, tuple(listed))
