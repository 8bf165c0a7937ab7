"""Start tiny exports for real, on the CPU. A new target needs only its export and a command."""

import contextlib
import json
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import sixnd

FRAMEWORKS = Path(sys.prefix, "frameworks")  # see frameworks.txt
PROGRAMS = Path(__file__).with_name("programs")
TIMEOUT_S = 400  # twenty times what a launch takes on an idle machine

DENSE = {
    "model_type": "llama",
    "hidden_size": 128,
    "intermediate_size": 512,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 512,
}
MOE = DENSE | {
    "model_type": "qwen3_moe",
    "head_dim": 32,
    "moe_intermediate_size": 128,
    "num_experts": 4,
    "num_experts_per_tok": 2,
}
STEPS, BATCH, SEQ_LEN = 20, 4, 128
TINY = {
    "model": DENSE,
    "gpus": 2,
    "tokens": f"{STEPS * BATCH * SEQ_LEN / 1e6}M",
    "seq_len": SEQ_LEN,
    "global_batch": BATCH,
    "micro_batch": 1,
    "tp": 1,
    "pp": 1,
    "cp": 1,
    "cuda_graphs": False,
    "ep_overlap": False,
}

# What a user adds to Megatron's script, and what does without Transformer Engine and a GPU.
MEGATRON_ARGUMENTS = [
    *("--mock-data", "--tokenizer-type", "NullTokenizer", "--lr", "1e-3", "--eval-iters", "0"),
    *("--transformer-impl", "local", "--distributed-backend", "gloo", "--num-workers", "0"),
    *("--no-rope-fusion", "--no-gradient-accumulation-fusion", "--no-persist-layer-norm"),
    "--no-masked-softmax-fusion",
]


def environment(**more):
    """Nothing of the caller's is passed on, such as the variables of a Slurm job."""
    return {
        "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
        "HOME": str(Path.home()),
        "PYTHONPATH": f"{FRAMEWORKS}:{PROGRAMS}",
        "PYTHONUNBUFFERED": "1",
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "TORCHDYNAMO_DISABLE": "1",
        "DS_ACCELERATOR": "cpu",
        "HF_HUB_OFFLINE": "1",
    } | more


def exported(folder, target, source=None, **inputs):
    """Save an export in a folder that passes for a checkout of Megatron-LM."""
    result = sixnd.export(target, source, **inputs)
    (folder / result.file_name).write_text(result.text)
    (folder / "pretrain_gpt.py").write_bytes((PROGRAMS / "pretrain_gpt.py").read_bytes())
    return folder / result.file_name


def saved_model(folder, config):
    """As transformers loads it."""
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def torchrun(processes, program, *arguments):
    meeting = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return ["torchrun", *meeting, f"--nproc-per-node={processes}", PROGRAMS / program, *arguments]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run(command, log, **variables):
    """Run a command in its log's folder. It must end well and in time, and leaves no process."""
    with log.open("w") as output:
        process = psutil.Popen(
            command,
            cwd=log.parent,
            env=environment(MASTER_PORT=str(free_port()), STARTED_FOR=str(log), **variables),
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        status = process.wait(TIMEOUT_S)
    except psutil.TimeoutExpired:
        status = f"nothing in {TIMEOUT_S} s"
    finally:
        _kill_those_started_for(log)
    if status != 0:
        pytest.fail(f"{command[0]} returned {status}:\n{log.read_text()[-6000:]}")
    return log


def _kill_those_started_for(log):
    """torchrun gives each trainer a session of its own, and a hung one outlives its parent."""
    for process in psutil.process_iter(["environ"]):
        if (process.info["environ"] or {}).get("STARTED_FOR") == str(log):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def tracked(*logs, **inputs):
    """What `sixnd track` measures, with any inputs that the log cannot give."""
    return sixnd.track(*logs, **inputs).measured
