"""A fault anywhere in a file stops a pass, however many nodes and tools wrote to it."""

import re
from itertools import chain, zip_longest

import pytest
from log_samples import nccl, report_text, saved

from sixnd.tracking.auditor import audit

H100, H200, MI300X = {"gpu": "h100"}, {"gpu": "h200"}, {"gpu": "mi300x"}
SMI, ROCM = report_text("nvidia-smi.txt"), report_text("rocm-smi.txt")
SEVEN = re.sub(r"\|   7 .*\n.*\n.*\n", "", SMI)
PORT = report_text("ib-write-bw.txt").replace("94.65", "385.2").replace("0.001410", "0.005740")
DRIVER = "[    9.1] NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.54\n"
CUDA_FAILURE = "Cuda failure p2pBandwidthLatencyTest.cu:410: 'unspecified launch failure'\n"


def interleaved(*texts):
    nodes = (
        [f"node{number}: {line}\n" for line in text.splitlines()]
        for number, text in enumerate(texts)
    )
    return "".join(chain.from_iterable(zip_longest(*nodes, fillvalue="")))


def csv(gpus=8, column="uuid", usual="GPU-1", odd=None, name="NVIDIA H100 80GB HBM3"):
    rows = (
        f"{gpu}, {name}, 81559 MiB, 1 MiB, {odd if odd and gpu == 3 else usual}\n"
        for gpu in range(gpus)
    )
    return f"index, name, memory.total [MiB], memory.used [MiB], {column}\n{''.join(rows)}"


def topo(cell, gpus=8):
    rows = (
        f"GPU{one}\t" + "\t".join(" X " if one == other else cell for other in range(gpus))
        for one in range(gpus)
    )
    return "\n".join(["".join(f"\tGPU{gpu}" for gpu in range(gpus)), *rows, "Legend:\n"])


def p2p(gpus=8, one_way=370, both_ways=740, latency=2.5):
    lines = [f"Device: {gpu}, NVIDIA H100 80GB HBM3, pciBusID: 18" for gpu in range(gpus)]
    for title, value in (
        ("Unidirectional P2P=Enabled Bandwidth (P2P Writes) Matrix (GB/s)", one_way),
        ("Bidirectional P2P=Enabled Bandwidth Matrix (GB/s)", both_ways),
        ("P2P=Enabled Latency (P2P Writes) Matrix (us)", latency),
    ):
        lines += [title, "   D\\D " + " ".join(map(str, range(gpus)))]
        lines += [f" {gpu}" + f" {value:.2f}" * gpus for gpu in range(gpus)]
    return "\n".join([*lines, ""])


def with_a_slow_row(at):
    lines = nccl(480).splitlines(keepends=True)
    lines[at] = nccl(40).splitlines(keepends=True)[at]
    return "".join(lines)


UNENDED = nccl(370, nodes=4).partition("# Out")[0]
ECC = {"column": "ecc.errors.uncorrected.volatile.dram", "usual": "0"}
VERDICTS = {
    "hot": (SMI.replace(" 31C", " 91C"), H200, None),
    "a corrupt infoROM": (SMI + "WARNING: infoROM is corrupted at gpu 0000:4B:00.0\n", H200, None),
    "no utilization": (SMI.replace("|      0%", "|     N/A", 1), H200, None),
    "closed to programs": (SMI.replace("   Default", "Prohibited", 1), H200, False),
    "no nvidia-smi": (interleaved(SMI, "bash: nvidia-smi: command not found"), H200, False),
    "an unreachable node": (SMI + "pdsh@head: node2: ssh exited with exit code 255\n", H200, False),
    "two nodes in one frame": (SMI.partition("| Processes")[0] + SEVEN[800:], H200, False),
    "times in nanoseconds": (
        "".join(f"2026-03-01T10:00:00.{n:09}Z {line}\n" for n, line in enumerate(SMI.splitlines())),
        H200,
        True,
    ),
    "CSV of two nodes": (csv() + csv(), H100, True),
    "CSV, the second a GPU short": (csv() + csv(7), H100, False),
    "CSV, the second of another part": (csv() + csv(name="NVIDIA H100 PCIe"), H100, False),
    "CSV, the second with errors": (csv(**ECC) + csv(**ECC, odd="4"), H100, False),
    "CSV with prefixes": (interleaved(csv(), csv()), H100, True),
    "CSV with prefixes, a GPU short": (interleaved(csv(7), csv()), H100, False),
    "CSV after other tools": (nccl(480) * 20 + csv(7), H100, False),
    "CSV, hot": (csv(8, "temperature.gpu", "31", "92"), H100, None),
    "CSV, MIG": (csv(8, "mig.mode.current", "Disabled", "Enabled"), H100, False),
    "CSV, few lanes": (csv(8, "pcie.link.width.current", "16", "4"), H100, None),
    "CSV, a failed remap": (csv(8, "remapped_rows.failure", "No", "Yes"), H100, False),
    "CSV, no remapping": (csv(8, "remapped_rows.failure", "[N/A]"), H100, True),
    "CSV, a reset": (csv(8, "gpu_recovery_action", "None", "Reset"), H100, False),
    "CSV, throttled": (
        csv(8, "clocks_event_reasons.hw_slowdown", "Not Active", "Active"),
        H100,
        None,
    ),
    "links of a part that another table names": (SMI + topo("NV12"), {}, False),
    "links of seven GPUs": (topo("NV18", 7), {}, None),
    "AMD, hot": (ROCM.replace("43.0°C", "104.0°C"), MI300X, None),
    "AMD, no sensors": (ROCM.replace("43.0°C", "N/A"), MI300X, None),
    "AMD, cut": (ROCM.partition("\n4 ")[0] + "\n", MI300X, None),
    "AMD, virtual": (ROCM.replace("0x74a1", "0x74b5"), MI300X, True),
    "AMD, an MI325X": (ROCM.replace("0x74a1", "0x74a5"), {"gpu": "mi325x"}, True),
    "AMD, an MI308X": (ROCM.replace("0x74a1", "0x74a2"), MI300X, False),
    "AMD, one unknown": (ROCM.replace("0x74a1", "0x1234", 1), MI300X, False),
    "AMD, no driver": (
        "ERROR:root:Driver not initialized (amdgpu not found in modules)",
        {},
        False,
    ),
    **{
        f"RCCL on {name!r}": (nccl(315, gpu=name), MI300X, True)
        for name in ("AMD Instinct MI300X VF", "AMD Radeon Graphics", "")
    },
    "a journal with another program's crash": (DRIVER + "bash: Segmentation fault\n", {}, True),
    "a dip": (with_a_slow_row(-4), H100, None),
    "a slow cycle": (
        UNENDED + nccl(30, 4).split("busbw\n")[1].split("#")[0] + UNENDED.split("busbw\n")[1],
        H100,
        None,
    ),
    "hung, then another": (nccl(480, host="a").partition("#  size")[0] + nccl(480), H100, None),
    "two nodes' tests": (interleaved(nccl(479, host="a"), nccl(480)), H100, True),
    "two nodes' tests, one slow": (interleaved(nccl(90, host="a"), nccl(480)), H100, False),
    "a node with a rank less": (re.sub(r".*Rank 31.*\n", "", nccl(370, nodes=4)), H100, None),
    "a container's messages": (
        nccl(480).replace(" -1 ", " -13f2a9c1b7d44:41:41 [0] NCCL INFO Connected\n "),
        H100,
        True,
    ),
    "a port's error": (UNENDED + "NCCL WARN NET/IB : Got completion with error 12\n", H100, False),
    "Open MPI 5": (UNENDED + "prterun noticed that process rank 3 exited on signal 9\n", {}, False),
    "a crash at the end": (nccl(480) + "Signal: Segmentation fault (11)\n", H100, False),
    "a port that is down": (PORT + " Port number 1 state is Down\n" + PORT, H100, False),
    "a missing NIC": ("IB device mlx5_7 not found\n", H100, False),
    "no route": (PORT.partition(" #bytes")[0] + "Failed to modify QP 305 to RTR\n", H100, False),
    "pairs of seven GPUs": (p2p(7), H100, None),
    "pairs, slow both ways": (p2p(both_ways=90), H100, False),
    "pairs, late": (p2p(latency=49200), H100, False),
    "pairs, crashed": (p2p().partition("Bidir")[0] + CUDA_FAILURE, H100, False),
    "pairs, crashed at once": (CUDA_FAILURE + p2p(), H100, False),
    "pairs of two nodes": (interleaved(p2p(), p2p()), H100, True),
    "pairs of two nodes, one slow": (interleaved(p2p(one_way=30), p2p()), H100, False),
    "a switch's error": (DRIVER + "SXid (PCI:0000:07:00.0): 12028, Non-fatal, Link 32\n", {}, None),
    "two drivers": (DRIVER + "NVRM: API mismatch: the client has the version 550.90\n", {}, None),
    "a GPU not found": (DRIVER + "NVRM: The NVIDIA probe routine failed for 1 device\n", {}, False),
    "recovered": (
        "NVRM: Xid (PCI:0000:5d:00): 154, GPU recovery action changed from 0x1 (A) to 0x0 (None)\n",
        {},
        True,
    ),
    "every tool in one file": (
        csv() + topo("NV18") + nccl(480) + PORT + p2p() + DRIVER,
        H100,
        True,
    ),
}


@pytest.mark.parametrize(("text", "inputs", "passed"), VERDICTS.values(), ids=VERDICTS)
def test_verdict(tmp_path, text, inputs, passed):
    report = audit(saved(tmp_path, text), **inputs)
    assert report.passed is passed, str(report)


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        (csv(8, "power.limit [W]", "700.00 W", "350.00 W"), "warn", "The cap slows GPU 3"),
        (csv(8, "utilization.gpu [%]", "0 %", "100 %"), "warn", "GPU 3: at work"),
        (csv(8, "clocks.current.sm [MHz]", "345 MHz"), "unchecked", "for clocks.current.sm"),
    ],
    ids=["power", "utilization", "unknown"],
)
def test_columns_that_leave_the_pass(tmp_path, text, status, words):
    report = audit(saved(tmp_path, text), **H100)
    assert report.passed
    assert any(each.status == status and words in each.message for each in report.findings)
