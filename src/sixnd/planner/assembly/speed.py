"""The speed of a plan, in each of the ways that people state it."""

from sixnd.architecture.flops import token_flops
from sixnd.formula import Worksheet
from sixnd.job.job import Job
from sixnd.planner.results.plan import Speed
from sixnd.step.predict import Prediction
from sixnd.units import GB, TERA


def speed_section(
    sheet: Worksheet, job: Job, speed_range: tuple[float, float], step: Prediction | None
) -> Speed:
    p10, p90 = speed_range
    mfu, rate = sheet["mfu"].value, sheet["tokens_per_s_per_gpu"].value
    gpu, flops = job.machine.gpu, token_flops(job.architecture, job.seq_len)
    mfu_per_flop = mfu / sheet["flops_per_token"].value
    hfu, network_gbps = hfu_and_network_gbps(job, step) if step else (None, None)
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
        mfu_of_precision_peak=mfu * gpu.bf16_tflops / gpu.peak_tflops(job.software.precision),
        hfu=hfu,
        mean_network_gbps=network_gbps,
    )


def hfu_and_network_gbps(job: Job, step: Prediction) -> tuple[float, float]:
    tflops = step.hardware_flops_per_token * step.tokens_per_s_per_gpu / TERA
    return tflops / job.machine.gpu.bf16_tflops, step.scale_out_bytes * 8 / GB / step.step_s
