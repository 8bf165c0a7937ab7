"""The speed on a worksheet, given or predicted."""

from sixnd.errors import InputError
from sixnd.formula import Figure, Worksheet
from sixnd.job.job import Job
from sixnd.messages import Message, flag
from sixnd.scenario.inputs import Scenario
from sixnd.scenario.work import TFLOPS, TOKENS_PER_S
from sixnd.units import SHARE, TERA, unit_of

_PFLOPS = unit_of("PFLOP/s")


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
            "the best layout's, times that share"
            if "step_factor" in sheet
            else "tokens in a step / the sum of its parts / GPUs",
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


def _refuse_impossible(name: str, tflops: float, job: Job) -> None:
    gpu, precision = job.machine.gpu, job.software.precision
    peak = gpu.peak_tflops(precision)
    if tflops <= peak * (1 + 1e-9):
        return
    advice = "Leave the flag out to get a prediction."
    faster = [each for each, rate in gpu.peaks_tflops.items() if rate >= tflops]
    if faster:
        advice = Message(
            "If the run is in {}, add {--precision} {}. {}", faster[0].upper(), faster[0], advice
        )
    if name == "tokens_per_s_per_gpu":
        advice = f"Is it the speed of the whole cluster? {advice}"
    elif tflops <= 2.02 * peak:
        advice = (
            f"Datasheets print twice that, the figure with sparsity, which training "
            f"does not use.\n{advice}"
        )
    raise InputError(
        Message(
            "{} comes to {:,.0f} TFLOP/s per GPU, above the {}'s dense {} peak of {:,g}.\n{}",
            flag(name),
            tflops,
            gpu.name,
            precision.upper(),
            peak,
            advice,
        ),
        name,
    )
