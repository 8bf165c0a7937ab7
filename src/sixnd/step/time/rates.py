"""What a device sustains in a long run, under the software of a given year."""

from dataclasses import dataclass

import numpy as np

from sixnd.step.inputs.arrays import Values, blend
from sixnd.step.inputs.constants import Constants
from sixnd.step.inputs.step_inputs import StepInputs


@dataclass(frozen=True, kw_only=True)
class Rates:
    matmul_flops: Values  # outside the blocks' matrices
    fp32_flops: Values
    block_flops: Values  # in the precision of the blocks' matmuls
    attention_flops: Values
    memory_bytes_s: Values


def rates_of(inputs: StepInputs, constants: Constants) -> Rates:
    device, software = inputs.device, inputs.software
    sustained = blend(device.hopper, constants.sustained_hopper, constants.sustained_share)
    sustained = blend(device.turing, constants.sustained_turing, sustained)
    sustained = blend(device.superchip, constants.sustained_superchip, sustained)
    sustained = blend(device.blackwell, constants.sustained_blackwell, sustained)
    sustained = blend(device.amd, constants.sustained_amd, sustained)
    sustained = blend(device.tpu, constants.sustained_tpu, sustained)
    # A power cap lowers the clock, and kernels for a new part take a year or two to be tuned.
    newness = np.exp(np.minimum(device.year - software.year, 0))
    pace = device.power_share**constants.power_exponent * (1 - constants.new_part_loss * newness)
    matmul_flops = device.matmul_flops * sustained * pace
    fp32_flops = device.fp32_flops * constants.fp32_peak_share * sustained
    block_flops = matmul_flops * _precision_gain(inputs, constants)
    attention_flops = _attention_flops(inputs, constants) * pace
    return Rates(
        matmul_flops=blend(software.fp32_head, fp32_flops, matmul_flops),
        block_flops=blend(software.fp32_matmuls, fp32_flops, block_flops),
        fp32_flops=fp32_flops,
        attention_flops=blend(
            software.fp32_head, fp32_flops * constants.fp32_attention_share, attention_flops
        ),
        memory_bytes_s=device.memory_bytes_s * constants.memory_bandwidth_share,
    )


def _precision_gain(inputs: StepInputs, constants: Constants) -> Values:
    """Amdahl's law: a narrow format speeds up the tensor cores, but not all that feeds them."""
    peak_gain = inputs.device.peak_gain
    gain = peak_gain / (1 + constants.narrow_format_overhead * (peak_gain - 1))
    return gain * blend(inputs.software.fine_scaled, constants.fine_scaling_share, 1.0)


def _attention_flops(inputs: StepInputs, constants: Constants) -> Values:
    """The best kernel that the framework had in that year."""
    device, software = inputs.device, inputs.software
    portable = device.flash2_flops * blend(software.flash2, 1.0, constants.flash1_share)
    vintage = np.exp(-constants.attention_gain_per_year * software.age_years)
    vendor = software.vendor_attention * device.vendor_attention_flops * vintage
    return np.maximum(vendor, portable) * constants.sustained_attention
