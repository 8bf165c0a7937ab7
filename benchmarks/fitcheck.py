"""Memory against fitcheck-llm, on the measured fine-tunes: `python -m benchmarks.fitcheck`.

sixnd predicts each row with the constants that were fitted without the row's team. fitcheck is as
published, and so was fitted to the rows of its own team, which are also shown apart.
"""

import subprocess
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from sixnd.errors import InputError
from sixnd.evidence.runs import MODELS, TUNING_FILE, read_runs
from sixnd.hardware.find import find_accelerator
from sixnd.units import GIB
from sixnd.validation.held_out import held_out_fits
from sixnd.validation.scores import memory_errors, score
from tools.scoring import predict_without_team

RIVAL = "fitcheck-llm==0.3.1"
MIB = 2**20


class Unscorable(Exception):
    """Says why fitcheck has no answer for a row."""


def import_rival():
    folder = Path(sys.prefix, "fitcheck-llm")
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", f"--target={folder}", RIVAL]
        subprocess.run(pip, check=True)
    sys.path.append(str(folder))
    import fitcheck

    return fitcheck


def model_for(fitcheck, run):
    """Through its own reader, with the row's shape and exact size in place of the Hub's."""
    hub = {
        "hf_hub_download": lambda **_: MODELS / f"{run.model}.json",
        "_reported_param_count": lambda *_: run.job.architecture.params,
    }
    try:
        with mock.patch.multiple(fitcheck.config_parser, **hub):
            return fitcheck.fetch_model_config(run.model)
    except fitcheck.UnsupportedModelError:
        kind = "a mixture of experts" if run.job.architecture.is_moe else "not shaped like Llama"
        raise Unscorable(f"it refuses the model, which is {kind}") from None


def gpu_for(fitcheck, machine):
    """Its own entry, which may have a fitted overhead, or else one of that size."""
    for spec in fitcheck.GPU_DB.values():
        with suppress(InputError):
            if find_accelerator(spec.name).id == machine.gpu.id:
                return spec
    return fitcheck.get_gpu(vram_mib=round(machine.memory_bytes / MIB))


def training_for(fitcheck, run):
    job, software, layout = run.job, run.job.software, run.layout
    if layout.tp * layout.pp * layout.cp > 1 or (layout.zero and layout.gpus > 1):
        raise Unscorable("it has no sharding or model parallelism")
    if software.optimizer_offload or software.activation_offload:
        raise Unscorable("it has no offloading")
    if software.objective == "dpo":
        raise Unscorable("it has no DPO")
    lora = fitcheck.memory.lora
    targets = {"qv": lora.LORA_TARGETS_MINIMAL, "attention": lora.LORA_TARGETS_STANDARD}
    is_fp32 = software.frozen_dtype == "fp32" or software.precision == "fp32"
    return fitcheck.TrainingConfig(
        precision="fp32" if is_fp32 else "fp16" if software.precision == "fp16" else "bf16",
        quantization="nf4" if software.is_quantized else "none",
        double_quant=software.is_quantized and software.double_quant,
        optimizer="adam8bit" if job.optimizer.name.endswith("8bit") else "adamw",
        optimizer_dtype="bf16" if software.weight_dtype == "bf16" else "fp32",
        batch_size=layout.micro_batch,
        seq_len=job.seq_len,
        lora_rank=software.lora_rank if job.method.trains_adapters else None,
        lora_targets=list(targets.get(software.lora_targets, lora.LORA_TARGETS_FULL)),
        grad_checkpoint=layout.recompute != "none",
        flash_attn=software.attention == "flash",
        grad_accum_steps=max(layout.global_batch // (layout.gpus * layout.micro_batch), 1),
    )


def estimate(fitcheck, run):
    """GiB of the kind that the row measured, and whether the run fits."""
    model, training = model_for(fitcheck, run), training_for(fitcheck, run)
    gpu = gpu_for(fitcheck, run.job.machine)
    report = fitcheck.estimate(model, training, gpu)
    profile = fitcheck.overhead_db.get_overhead_profile(
        fitcheck.gpu_db.gpu_key_for(gpu), training.flash_attn, training.quantization
    )
    unseen = {"allocated": report.overhead_mib, "reserved": profile.base_context_mib, "device": 0}
    return (report.total_mib - unseen[run.memory_kind]) * MIB / GIB, report.fits


def is_its_stack(run):
    """Plain transformers on one GPU, with no setting that fitcheck cannot be told of."""
    job, software = run.job, run.job.software
    untold = (
        software.loss_kernel != "plain",
        software.fused_layers or software.compile,
        software.train_embeddings or software.step_in_backward,
        job.optimizer.paged,
    )
    return job.framework.name == "hf" and run.layout.gpus == 1 and not any(untold)


GROUPS = {
    "All that it scores": lambda run: True,
    "Trust A and B": lambda run: run.trust != "C",
    "Trust A and B, other teams than fitcheck": lambda r: r.trust != "C" and r.team != "fitcheck",
    "Trust C": lambda run: run.trust == "C",
    "Plain transformers": is_its_stack,
    "Plain transformers, other teams": lambda run: is_its_stack(run) and run.team != "fitcheck",
    "fitcheck's own rows": lambda run: run.team == "fitcheck",
}


def summary(runs, predictions):
    scores, errors = score(runs, predictions), np.abs(memory_errors(runs, predictions))
    failures = round((scores.oom_called_share or 0) * scores.oom_runs)
    successes = round((scores.ok_called_share or 0) * scores.ok_runs)
    return (
        f"median error {scores.memory_error_median:5.1%}, P90 {np.nanquantile(errors, 0.9):6.1%} "
        f"on {scores.memory_runs} peaks; called {failures} of {scores.oom_runs} failures "
        f"and {successes} of {scores.ok_runs} successes"
    )


def main():
    fitcheck, runs = import_rival(), read_runs(TUNING_FILE, lenient=True)
    scored, reasons = [], Counter()
    for run in runs:
        try:
            scored.append((run, *estimate(fitcheck, run)))
        except Unscorable as reason:
            reasons[str(reason)] += 1
    print(f"{RIVAL} scores {len(scored)} of {len(runs)} rows. Of the others:")
    for reason, count in reasons.most_common():
        print(f"  {count}: {reason}")
    constants = {team: fit.constants for team, fit in held_out_fits().items()}
    for title, belongs in GROUPS.items():
        group, peaks, fits = zip(*(each for each in scored if belongs(each[0])), strict=True)
        ours = predict_without_team(group, constants)
        theirs = replace(ours, peak_memory_gib=np.array(peaks), fits=np.array(fits))
        print(f"{title}, {len(group)} rows")
        print(f"  sixnd     {summary(group, ours)}\n  fitcheck  {summary(group, theirs)}")


if __name__ == "__main__":
    main()
