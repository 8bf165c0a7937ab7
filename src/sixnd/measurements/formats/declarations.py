"""The lines of each training program. A new one is a declaration here, listed in `PLAIN`."""

from sixnd.measurements.declared import LineFormat, Values
from sixnd.measurements.speed import roundest

ADAPTERS_BELOW = 0.2  # unsourced: the share of the weights that LoRA trains, at most

MEGATRON = LineFormat(
    program="Megatron-LM",
    family="megatron",
    mark="elapsed time per iteration",
    step=("iteration {step}/{total_steps} |",),
    fields=(
        "elapsed time per iteration (ms): {step_time_s:ms} |",
        "elapsed time per iteration (s): {step_time_s} |",
        "consumed samples: {samples} |",
        "consumed samples: {samples}/",
        "global batch size: {batch} |",
        "throughput per GPU (TFLOP/s/GPU): {tflops_per_gpu} |",
        "number of skipped iterations: {skipped_steps} |",
        # Megatron-DeepSpeed
        "consumed tokens: {tokens} |",
        "actual seqlen: {length} |",
        "curriculum seqlen: {length} |",
        "samples per second: {printed_samples_per_s} |",
        "tokens per gpu per second (tgs): {tokens_per_s_per_gpu} |",
        "TFLOPs: {tflops_per_gpu} |",
        # Primus prints the last window, then a running mean.
        "elapsed time per iteration (ms): {step_time_s:ms}/{} |",
        "per GPU (TFLOP/s/GPU): {tflops_per_gpu} (avg",
        "throughput per GPU (TFLOP/s/GPU): {tflops_per_gpu}/",
        "tokens/s/GPU inst/harmonic mean: {tokens_per_s_per_gpu}/",
        "tokens per GPU (tokens/s/GPU): {tokens_per_s_per_gpu}/",
        # GPT-NeoX
        " samples/sec: {printed_samples_per_s} |",
        "approx flops per GPU: {tflops_per_gpu}TFLOPS",
    ),
    derived={
        "global_batch": lambda v: roundest(v["printed_samples_per_s"] * v["step_time_s"], 0.002),
        "seq_len": lambda v: round(v["length"]),
        "gpus": lambda v: round(
            v["printed_samples_per_s"] * v["seq_len"] / v["tokens_per_s_per_gpu"]
        ),
    },
)

TORCHTITAN = LineFormat(
    program="TorchTitan",
    family="torchtitan",
    mark=" mfu: ",
    step=("step: {step}  loss: ", "step: {step} loss: "),
    fields=(
        " tps: {tokens_per_s_per_gpu} ",
        " wps: {tokens_per_s_per_gpu} ",
        " tflops: {tflops_per_gpu} ",
        " mfu: {mfu:%}%",
        " memory: {peak_reserved_gib}GiB",
    ),
    ignored=("validate step: ", "| mfu: "),
    end="INFO - Training completed",
)


def _trains_adapters(known: Values) -> bool:
    return bool(known["trainable_params"] < ADAPTERS_BELOW * known["all_params"])


# What the Trainer and the programs built on it have in common. Its bar has a reader of its own.
TRAINER_FACTS = {"framework": "hf", "uneven_samples": True}
LAUNCH_TOKENS = "num_tokens"  # TRL's count: of all ranks, without padding, since the launch
_HAS_LOSS = r"""["']loss["']: *+(?!null)"""
_TRAINER_STARTS = (
    "Instantaneous batch size per device = {micro_batch}",
    "Total train batch size (w. parallel, distributed & accumulation) = {global_batch}",
    "Gradient Accumulation steps = {accumulation}",
    "Total optimization steps = {total_steps}",
    "Continuing training from global step {resumed_from}",
    "Resuming training from checkpoint with epoch {} and global step {resumed_from}",
    "trainable params: {trainable_params} || all params: {all_params} ||",
    "Number of trainable parameters = {trainable_params}",
    # Unsloth's banner
    "/|    {gpu_name:text}. Num GPUs = ",
    "/|    GPU: {gpu_name:text}. Max memory: ",  # in 2024
    "Unsloth - 2x faster free finetuning | Num GPUs used = {unsloth_gpus}",
    "Unsloth - 2x faster free finetuning | Num GPUs = {unsloth_gpus}",
    "| Num Epochs = {} | Total steps = {total_steps}",
    "| Total batch size ({micro_batch} x {accumulation} x {}) = {global_batch}",
    ("Total batch size = {global_batch} |", "| Total steps = {total_steps}"),  # in 2024
    "Batch size per device = {micro_batch} |",
    " Trainable parameters = {trainable_params} of {all_params} (",
)
_TRAINER_DERIVED = {
    # Unsloth counts the GPUs that one copy of the model is spread over.
    "gpus": lambda v: max(
        v["global_batch"] // (v["micro_batch"] * v["accumulation"]), v.get("unsloth_gpus", 1)
    ),
    "framework": lambda v: v["unsloth_gpus"] and "unsloth",
    "method": lambda v: "lora" if _trains_adapters(v) else None,
    "trains_all": lambda v: not _trains_adapters(v),
    "params": lambda v: v["all_params"] - v["trainable_params"] * _trains_adapters(v),
}
TRAINER = LineFormat(
    program="Hugging Face Trainer",
    family="trainer",
    mark="%|",
    step=(),
    starts=_TRAINER_STARTS,
    dated=False,
    facts=TRAINER_FACTS,
    derived=_TRAINER_DERIVED,
)

# Its `throughput` and `remaining_time` are running means, and wrong after a resume.
LLAMA_FACTORY = LineFormat(
    program="LLaMA-Factory",
    mark='"current_steps":',
    step=('"current_steps": "{step}',),
    fields=(
        '"total_steps": "{total_steps}',
        '"elapsed_time": "{elapsed_s:duration}"',
        '"total_tokens": "{tokens}',
        '"vram_allocated": "{peak_allocated_gib}',
        '"vram_reserved": "{peak_reserved_gib}',
    ),
    needs='"epoch":',  # which a prediction run lacks
    trains=_HAS_LOSS,
    dated=False,
    is_log=False,
    facts=TRAINER_FACTS,
)

MS_SWIFT = LineFormat(
    program="ms-swift",
    family="trainer",
    mark="train_speed(",
    step=(
        'global_step/max_steps": "{step}/{total_steps}"',
        'iteration": "{step}/{total_steps}"',
        'global_step": "{step}',
    ),
    fields=(
        'elapsed_time": "{elapsed_s:duration}"',
        'train_speed(iter/s)": "{mean_steps_per_s}',
        'memory(GiB)": "{peak_reserved_gib}',
        'num_input_tokens_seen": "{tokens}',
        'eval_runtime": "{evaluation_s}',
    ),
    starts=_TRAINER_STARTS,
    ignored=("log_history", "train_steps_per_second"),
    end="train_steps_per_second",
    trains=_HAS_LOSS,
    dated=False,
    facts=TRAINER_FACTS,
    derived=_TRAINER_DERIVED,
)


def _batch_is_in_tokens(known: Values) -> bool:
    """As nanotron's is from March 2025."""
    return bool(known["printed_batch"] > known["tokens_per_s"] * known["step_time_s"] / 2)


# Every figure of a step has three digits.
NANOTRON = LineFormat(
    program="nanotron",
    mark="tokens_per_sec_per_gpu: ",
    step=("iteration: {step} / {total_steps} |",),
    fields=(
        "{time:us_time} [",
        "consumed_tokens: {rounded_tokens} |",
        "time_per_iteration_ms: {step_time_s:ms} |",
        "tokens_per_sec: {tokens_per_s} |",
        "tokens_per_sec_per_gpu: {tokens_per_s_per_gpu} |",
        "global_batch_size: {printed_batch} |",
        "model_tflops_per_gpu: {tflops_per_gpu} |",
    ),
    starts=(
        (
            "[Start training] datetime: {time:time}",
            "mbs: {micro_batch} |",
            "global_batch_size: {global_batch} |",
            "sequence_length: {seq_len} |",
            "start_iteration_step: {resumed_from} |",
        ),
        "Total number of parameters: {params} (",
    ),
    partial_timer=True,
    facts={"framework": "nanotron"},
    derived={
        "gpus": lambda v: roundest(v["tokens_per_s"] / v["tokens_per_s_per_gpu"], 0.01),
        "global_batch": lambda v: not _batch_is_in_tokens(v) and _unrounded(v["printed_batch"]),
        "tokens_per_step": lambda v: _batch_is_in_tokens(v) and _unrounded(v["printed_batch"]),
    },
)


def _unrounded(count: float) -> int:
    return roundest(count, 0.005 if count >= 1000 else 0)


# Dispatch is asynchronous: step 0 holds the compilation, and step 1 is far too short.
MAXTEXT = LineFormat(
    program="MaxText",
    mark="completed step: ",
    step=("completed step: {step},",),
    fields=(
        "seconds: {step_time_s},",
        "TFLOP/s/device: {tflops_per_gpu},",
        "Tokens/s/device: {tokens_per_s_per_gpu},",
        "total_weights: {unpadded_tokens_per_step},",
    ),
    starts=("Num_devices: {gpus}", "number parameters: {params:billion} billion"),
    unsteady=("[Rampup Batch Size Phase]",),
    start_up_lines=2,
    first_step=0,
    partial_timer=True,
    facts={"framework": "maxtext"},
)

# The time is that of one step, whatever the logging interval.
NANOGPT = LineFormat(
    program="nanoGPT",
    mark=": loss ",
    step=("iter {step}: loss {}, time {step_time_s:ms}ms",),
    fields=(", mfu {mfu:%}%",),
    starts=("tokens per iteration will be: {tokens_per_step}", "number of parameters: {params}"),
    unsteady=(": train loss ",),
    first_step=0,
)

NANOCHAT = LineFormat(
    program="nanochat",
    mark="| tok/sec: ",
    step=("step {step}/{total_steps} (", "step {step} ("),
    fields=("| dt: {step_time_s:ms}ms", "| tok/sec: {tokens_per_s} |", "mfu: {mfu:%} |"),
    starts=(
        "GPU: {gpu_name:text} | Peak FLOPS",
        "Number of parameters: {params}",
        "Tokens / micro-batch / rank: {micro_batch} x {seq_len} =",
        "Tokens / micro-batch: {tokens_of_all_ranks}",
        "Total batch size {tokens_per_step} => gradient accumulation",
    ),
    first_step=0,
    partial_timer=True,
    derived={
        "gpus": lambda v: v["tokens_of_all_ranks"] // (v["micro_batch"] * v["seq_len"]),
        "global_batch": lambda v: v["tokens_per_step"] // v["seq_len"],
    },
)

# The rates marked "(actual avg)" are means of the launch, with its stalls.
OLMO_CORE = LineFormat(
    program="OLMo-core",
    mark="[step=",
    step=("[step={step}/{total_steps},", "[step={step}/{total_steps}]", "[step={step}/???"),
    below=(
        "throughput/device/TPS={tokens_per_s_per_gpu}\n",
        "throughput/device/BPS={step_time_s:per_s}\n",
        "throughput/device/MFU={mfu:%}\n",
        "throughput/device/TFLOPs_per_GPU={tflops_per_gpu}\n",
        "throughput/total tokens={rounded_tokens}\n",
        # The first OLMo
        "throughput/device/tokens_per_second={tokens_per_s_per_gpu}\n",
        "throughput/device/batches_per_second={step_time_s:per_s}\n",
        "throughput/total_tokens={rounded_tokens}\n",
        "gpu_memory/GPU reserved mem (GiB)={peak_reserved_gib}\n",
    ),
    starts=("Will resume training from step {resumed_from},", "Starting forward/backward dry-run"),
    end="\tTraining complete",
    partial_timer=True,
    derived={
        "gpus": lambda v: roundest(
            v["tokens_gained_per_step"] / (v["tokens_per_s_per_gpu"] * v["step_time_s"]), 0.015
        )
    },
)

# Those that need no code of their own. Within a family, the most exact comes first.
PLAIN = (LLAMA_FACTORY, MS_SWIFT, NANOTRON, MAXTEXT, NANOGPT, NANOCHAT, OLMO_CORE)
