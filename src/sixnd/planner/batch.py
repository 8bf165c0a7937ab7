"""The global batch of a job: given, or a default that keeps a cluster of any size busy."""

from sixnd.job.job import Job
from sixnd.scaling.batch import default_batch_tokens
from sixnd.scenario.inputs import Scenario
from sixnd.search.candidates import Batch

TUNING_SAMPLES_PER_GPU = 8  # the Trainer's per_device_train_batch_size
LEAST_TOKENS_PER_GPU = 4096  # unsourced; with fewer, most layouts wait more than they compute


def batch_of(scenario: Scenario, job: Job, active_params: float, tokens: float) -> Batch:
    if scenario.global_batch:
        return Batch(scenario.global_batch, exact=True)
    micro_batch = scenario.micro_batch or 1
    per_gpu = micro_batch / scenario.gpus_per_replica
    if scenario.grad_accum:
        return Batch(1, exact=True, per_gpu=per_gpu * scenario.grad_accum)
    if job.is_fine_tune:
        rounds = max(1, round(TUNING_SAMPLES_PER_GPU / micro_batch))
        return Batch(1, exact=False, per_gpu=per_gpu * rounds)
    if {"tp", "pp"} & set(job.framework.capabilities.degrees):  # GPUs can share a sequence
        per_gpu = min(1, LEAST_TOKENS_PER_GPU / job.seq_len)
    sequences = round(default_batch_tokens(active_params, tokens) / job.seq_len)
    return Batch(max(sequences, micro_batch), exact=False, per_gpu=per_gpu)


def source_of_default(job: Job) -> str:
    if job.is_fine_tune:
        return f"about {TUNING_SAMPLES_PER_GPU} for each GPU, as in the Trainer"
    return (
        "within the critical batch of a compute-optimal run (Zhang et al. 2024), or "
        f"{LEAST_TOKENS_PER_GPU:,} tokens for each GPU if that is more; rounded to suit the cluster"
    )
