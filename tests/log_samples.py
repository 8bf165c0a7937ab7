"""Composed logs and diagnostics, and builders of more. None of them is a measurement."""

import tomllib
from datetime import datetime, timedelta
from pathlib import Path

SAMPLES = Path(__file__).parent / "measurements" / "samples"
NAMES = sorted(path.name for path in SAMPLES.glob("[a-z]*") if path.name != "expected.csv")
DIAGNOSTICS = ("nccl", "nvidia", "p2p")
REPORTS = Path(__file__).parent / "tracking" / "reports"
CASES = {case["name"]: case for case in tomllib.loads((REPORTS / "cases.toml").read_text())["case"]}
START = datetime(2026, 3, 1)

XID = "NVRM: Xid (PCI:0000:3b:00): 79, pid=2971, name=python, GPU has fallen off the bus."
TIMEOUT = (
    "[Rank 5] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=2, OpType=ALLREDUCE, "
    "NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600010 milliseconds before timing out."
)
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 37.25 GiB."
TIME_LIMIT = (
    "slurmstepd: error: *** JOB 7001 ON node01 CANCELLED AT 2026-03-01T00:10:00 "
    "DUE TO TIME LIMIT ***"
)

LLAMA_8B = {
    "bf16": True,
    "ffn_hidden_size": 14336,
    "global_batch_size": 256,
    "group_query_attention": True,
    "hidden_size": 4096,
    "micro_batch_size": 1,
    "num_attention_heads": 32,
    "num_layers": 32,
    "num_query_groups": 8,
    "pipeline_model_parallel_size": 1,
    "seq_length": 8192,
    "swiglu": True,
    "tensor_model_parallel_size": 1,
    "untie_embeddings_and_output_weights": True,
    "use_distributed_optimizer": True,
    "vocab_size": 128256,
    "world_size": 64,
}


def text_of(name):
    return (SAMPLES / name).read_bytes().decode()


def report_text(name):
    return (REPORTS / name).read_bytes().decode()


def saved(folder, text, name="train.log"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def stamp(seconds):
    return f"{START + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}"


def dump(at_s=0, resumed=None, **changes):
    """What Megatron-LM's first rank prints at a launch."""
    arguments = sorted((LLAMA_8B | changes).items())
    rows = [f"  {name} {'.' * (48 - len(name))} {value}" for name, value in arguments]
    loaded = [f"  successfully loaded checkpoint from /run [ t 1/1, p 1/1 ] at iteration {resumed}"]
    lines = [
        "------------------------ arguments ------------------------",
        *rows,
        "-------------------- end of arguments ---------------------",
        *(loaded if resumed else ()),
        f"[before the start of training step] datetime: {stamp(at_s)} ",
    ]
    return "\n".join(lines) + "\n"


def iteration(step, at_s, step_s, total=1000, batch=256, fraction=""):
    return (
        f" [{stamp(at_s)}{fraction}] iteration {step:8d}/{total:8d} | consumed samples: "
        f"{step * batch:12d} | elapsed time per iteration (ms): {1000 * step_s:.1f} | "
        f"global batch size: {batch:5d} | lm loss: 6.5E+00 | number of skipped iterations:   0 |\n"
    )


def iterations(first, last, at_s=0, step_s=4.0, **fields):
    """Lines at every tenth step, of a launch that starts at `at_s`. The first is slow."""
    return "".join(
        iteration(
            step,
            at_s + (step - first + 10) * step_s,
            step_s * (2 if step == first else 1),
            **fields,
        )
        for step in range(first, last + 1, 10)
    )


def nccl(busbw, nodes=1, *, gpu="NVIDIA H100 80GB HBM3", host="node", largest=2**33, kind="sum"):
    """An all-reduce, or with `kind` "none" an all-to-all, that levels off at `busbw`."""
    ranks = 8 * nodes
    factor = (2 if kind == "sum" else 1) * (ranks - 1) / ranks
    lines = ["# nThread 1 nGpus 1 minBytes 8 maxBytes 8589934592 step: 2(factor)"]
    lines += [
        f"#  Rank {rank:2d} Group  0 Pid 41 on {host}{rank // 8} device  {rank % 8} "
        f"[0000:18:00] {gpu}"
        for rank in range(ranks)
    ]
    lines.append("#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw")
    for size in (largest // 4, largest // 2, largest):
        half = f"{size * factor / busbw / 1e3:9.1f} {busbw / factor:7.2f} {busbw:7.2f}"
        in_place = "0" if kind == "sum" else "N/A"
        lines.append(f" {size} {size // 4} float {kind} -1 {half} 0 {half} {in_place}")
    return "\n".join([*lines, "# Out of bounds values : 0 OK", "# Avg bus bandwidth : 1", ""])
