"""The speed of a plan, given or predicted, in each of the ways that people state it."""

from dataclasses import dataclass

from sixnd.architecture.flops import token_flops
from sixnd.errors import InputError, flag
from sixnd.formula import Figure, Origin, Worksheet
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.work import TFLOPS, TOKENS_PER_S
from sixnd.step.job import Job
from sixnd.step.predict import Prediction
from sixnd.units import GB, SHARE, TERA, unit_of

_PFLOPS = unit_of("PFLOP/s")


@dataclass(frozen=True)
class Speed:
    """`mfu` is 6N over the dense BF16 peak. The other forms say in their name how they differ."""

    origin: Origin
    mfu: float
    mfu_p10: float
    mfu_p90: float
    effective_tflops: float
    tokens_per_s: float
    tokens_per_s_per_gpu: float
    tokens_per_s_per_gpu_p10: float
    tokens_per_s_per_gpu_p90: float
    cluster_pflops: float
    peak_pflops: float
    mfu_causal_attention: float
    mfu_full_attention: float
    mfu_of_precision_peak: float
    hfu: float | None
    mean_network_gbps: float | None  # what a GPU sends beyond its fast domain


def enter_speed(
    sheet: Worksheet, scenario: Scenario, job: Job, predicted_tokens_per_s: float | None
) -> Figure:
    """Put the speed on the sheet in its three forms, and return the effective TFLOP/s."""
    gpu, per_token = job.machine.gpu, sheet["flops_per_token"]
    peak = sheet.enter(
        "peak_tflops",
        gpu.bf16_tflops,
        TFLOPS,
        "Dense 16-bit peak",
        "default",
        "the catalogue; sixnd gpus NAME gives its sources",
    )
    label, rate_label = "Effective TFLOP/s per GPU", "Tokens/s per GPU"
    if predicted_tokens_per_s:
        sheet.enter(
            "tokens_per_s_per_gpu",
            predicted_tokens_per_s,
            TOKENS_PER_S,
            rate_label,
            "predicted",
            "tokens in a step / the sum of its parts / GPUs",
        )
    if "tokens_per_s_per_gpu" in sheet:
        tflops = sheet.derive(
            "effective_tflops", per_token * sheet["tokens_per_s_per_gpu"] / TERA, TFLOPS, label
        )
    else:
        if "mfu" in sheet:
            sheet.derive("effective_tflops", sheet["mfu"] * peak, TFLOPS, label)
        tflops = sheet["effective_tflops"]
        sheet.derive("tokens_per_s_per_gpu", tflops * TERA / per_token, TOKENS_PER_S, rate_label)
    if "mfu" not in sheet:
        sheet.derive("mfu", tflops / peak, SHARE, "MFU")
    sheet.derive(
        "tokens_per_s", sheet["tokens_per_s_per_gpu"] * sheet["gpus"], TOKENS_PER_S, "Tokens/s"
    )
    sheet.derive("cluster_pflops", tflops * sheet["gpus"] / 1000, _PFLOPS, "Cluster speed")
    sheet.derive("peak_pflops", peak * sheet["gpus"] / 1000, _PFLOPS, "Cluster peak")
    if scenario.given_speed:
        _refuse_impossible(scenario.given_speed, tflops.value, job)
    return tflops


def speed_section(
    sheet: Worksheet, job: Job, p10: float, p90: float, step: Prediction | None
) -> Speed:
    """`p10` and `p90` are factors on the speed."""
    mfu, rate = sheet["mfu"].value, sheet["tokens_per_s_per_gpu"].value
    gpu, flops = job.machine.gpu, token_flops(job.architecture, job.seq_len)
    mfu_per_flop = mfu / sheet["flops_per_token"].value
    return Speed(
        origin="predicted" if step else "given",
        mfu=mfu,
        mfu_p10=mfu * p10,
        mfu_p90=mfu * p90,
        effective_tflops=sheet["effective_tflops"].value,
        tokens_per_s=sheet["tokens_per_s"].value,
        tokens_per_s_per_gpu=rate,
        tokens_per_s_per_gpu_p10=rate * p10,
        tokens_per_s_per_gpu_p90=rate * p90,
        cluster_pflops=sheet["cluster_pflops"].value,
        peak_pflops=sheet["peak_pflops"].value,
        mfu_causal_attention=mfu + mfu_per_flop * flops.causal_attention,
        mfu_full_attention=mfu + mfu_per_flop * flops.full_attention,
        mfu_of_precision_peak=mfu * gpu.bf16_tflops / gpu.peak_tflops(job.recipe.precision),
        hfu=mfu_per_flop * step.hardware_flops_per_token if step else None,
        mean_network_gbps=step.scale_out_bytes * 8 / GB / step.step_s if step else None,
    )


def _refuse_impossible(name: str, tflops: float, job: Job) -> None:
    gpu, precision = job.machine.gpu, job.recipe.precision
    peak = gpu.peak_tflops(precision)
    if tflops <= peak * (1 + 1e-9):
        return
    advice = "Leave the flag out to get a prediction."
    faster = [each for each, rate in gpu.peaks_tflops.items() if rate >= tflops]
    if faster:
        advice = f"If the run is in {faster[0].upper()}, add --precision {faster[0]}. {advice}"
    if name == "tokens_per_s_per_gpu":
        advice = f"Is it the speed of the whole cluster? {advice}"
    elif tflops <= 2.02 * peak:
        advice = (
            f"Datasheets print twice that, the figure with sparsity, which training "
            f"does not use.\n{advice}"
        )
    raise InputError(
        f"{flag(name)} comes to {tflops:,.0f} TFLOP/s per GPU, above the {gpu.name}'s dense "
        f"{precision.upper()} peak of {peak:,g}.\n{advice}",
        name,
    )
