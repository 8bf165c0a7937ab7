"""A cluster passes only if all that was measured was checked, and held."""

import re

import pytest
from log_samples import REPORTS, SAMPLES, XID, nccl, report_text, saved

from sixnd.tracking.auditor import audit

SMI, TOPO, ROCM, PORT, CRASHED, TAGGED = map(
    report_text,
    (
        "nvidia-smi.txt",
        "topo.txt",
        "rocm-smi.txt",
        "ib-write-bw.txt",
        "nccl-crashed.txt",
        "nccl-tagged.txt",
    ),
)
PLAIN = TAGGED.replace("[1,0]<stdout>:", "")
UNCHECKED = re.sub(r"(?<=\.\d\d) 0 ", " N/A ", nccl(300, kind="none"))
FAST_PORT = PORT.replace("94.65", "385.2").replace("0.001410", "0.005740")
DRIVER = "[    9.1] NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.54\n"
RECOVERY = "NVRM: Xid (PCI:0000:5d:00): 154, GPU recovery action changed from 0x1 (A) to 0x{}\n"


def topo(cell, gpus=8):
    rows = [["", *(f"GPU{gpu}" for gpu in range(gpus)), "mlx5_0", "CPU Affinity"]]
    for one in range(gpus):
        cells = (" X " if one == other else cell(one, other) for other in range(gpus))
        rows.append([f"GPU{one}", *cells, "PXB", "0-47"])
    return "\x1b[4m" + "\n".join("    ".join(row) for row in rows)


def old_smi(name, total_mib):
    return (
        SMI.replace("NVIDIA H200  ", name).replace("143771", str(total_mib)).replace("700W", "400W")
    )


H100, H200 = {"gpu": "h100"}, {"gpu": "h200"}
VERDICTS = {
    "crashed before a row": (re.sub(r"(?m)^ +\d.*\n", "", CRASHED), H100, False),
    "crashed before its header": ("node01: Test CUDA failure util.cu:557 'not ready'", H100, False),
    "timed out": (
        PLAIN.partition("# Out")[0] + "node01: Test timeout (60s) common.cu:1\n",
        {},
        False,
    ),
    "killed": (
        CRASHED.partition("node02: Test")[0] + "srun: error: node02: task 9: Killed\n",
        {},
        False,
    ),
    "hung": (CRASHED.partition("node02: Test")[0], H100, None),
    "hung before a row": (CRASHED.partition("   268435456      6")[0], H100, None),
    "pasted without its end": (PLAIN.partition("# Out")[0], H100, True),
    "a row that cannot be read": (PLAIN.replace("235.18", "-nan"), H100, None),
    "Slurm's tags": (TAGGED.replace("[1,0]<stdout>:", "0: "), H100, True),
    "MPICH's tags": (TAGGED.replace("[1,0]<stdout>:", "[0] "), H100, True),
    "a piece to a line": (re.sub(r"(?<!\n)(?=\[1,0)", "\n", TAGGED), H100, True),
    "a fabric at 0.02 GB/s": (nccl(0.02, nodes=2), H100, False),
    "slow, with the default size": (nccl(1, nodes=2, largest=2**25), H100, False),
    "perhaps slow, with the default size": (nccl(150, nodes=2, largest=2**25), H100, None),
    "slow, without its ranks": (re.sub(r".*Rank.*\n", "", nccl(1, nodes=2)), H100, False),
    "without its ranks": (re.sub(r".*Rank.*\n", "", nccl(480)), H100, None),
    "a slow sendrecv": (
        "# Collective test starting: sendrecv_perf\n" + nccl(1, nodes=2),
        {},
        False,
    ),
    "a sendrecv": ("# Collective test starting: sendrecv_perf\n" + nccl(40, nodes=2), {}, None),
    "fast as either collective": (UNCHECKED, H100, True),
    "slow as either collective": (
        re.sub(r"(?<=\.\d\d) 0 ", " N/A ", nccl(30, kind="none")),
        {},
        False,
    ),
    "fast as only one": (re.sub(r"(?<=\.\d\d) 0 ", " N/A ", nccl(260, kind="none")), H100, None),
    "one rank": (re.sub(r".*Rank +[1-9].*\n", "", nccl(480)), H100, None),
    "an unknown GPU": (nccl(100, gpu="NVIDIA Z9"), {}, None),
    "ECC errors": (SMI.replace("     0 |", "     2 |", 1), H200, False),
    "ERR!": (SMI.replace("31C    P0             76W", "31C    P0            ERR!"), H200, False),
    "MIG": (SMI.replace("Disabled", " Enabled", 1), H200, False),
    "busy": (SMI.replace("     1MiB", " 70211MiB", 1), H200, False),
    "seven GPUs": (re.sub(r"\|   7 .*\n.*\n.*\n", "", SMI), H200, False),
    "a lost GPU": (
        "Unable to determine the device handle for GPU0000:4B:00.0: Unknown Error\n",
        {},
        False,
    ),
    "a cut table": (SMI[: SMI.index("| N/A   32C")], H200, None),
    "a cut name": (old_smi("NVIDIA A100-SXM...", 81920), {"gpu": "a100"}, True),
    "a cut name, of the smaller part": (
        old_smi("NVIDIA A100-SXM...", 40960),
        {"gpu": "a100"},
        False,
    ),
    "a process table": (
        SMI.replace("  No running processes found", "    0   N/A  N/A  77  G  Xorg  4MiB"),
        H200,
        True,
    ),
    "all links": (topo(lambda *_: "NV18"), H100, True),
    "all links, and no part": (topo(lambda *_: "NV18"), {}, True),
    "an A100's links": (topo(lambda *_: "NV12"), {"gpu": "a100"}, True),
    "a B200's links": (topo(lambda *_: "NV18"), {"gpu": "b200"}, True),
    "too few links": (topo(lambda *_: "NV12"), H100, False),
    "one GPU with fewer": (topo(lambda *pair: "NV16" if 3 in pair else "NV18"), H100, False),
    "one pair without": (topo(lambda *pair: "SYS" if {*pair} == {1, 2} else "NV18"), H100, False),
    "a GPU without, and no part": (TOPO, {}, False),
    "a board of four": (topo(lambda *_: "NV6", 4), H100 | {"gpus": 4}, True),
    "bridged pairs": (
        topo(lambda a, b: "NV12" if a // 2 == b // 2 else "SYS"),
        {"gpu": "h100-nvl"},
        True,
    ),
    "PCIe for NVLink": (topo(lambda *_: "PHB"), H100, False),
    "PCIe as sold": (topo(lambda *_: "PHB"), {"gpu": "l40s"}, True),
    "PCIe, and no part": (topo(lambda *_: "PHB"), {}, None),
    "AMD for NVIDIA": (ROCM.replace("0x74a1", "0x1234"), H100, False),
    "an unknown AMD part": (ROCM.replace("0x74a1", "0x1234"), {"gpu": "mi300x"}, None),
    "an older AMD part": (ROCM.replace("0x74a1", "0x740c"), {"gpu": "mi300x"}, False),
    "a pasted table": (SMI[SMI.index("| GPU  Name") :], {"gpu": "h200"}, True),
    "an Xid under MIG": (XID.replace("): 79", " GPU-I:05): 119") + "\n", {}, False),
    "another AMD part": (ROCM, {"gpu": "mi325x"}, False),
    "a busy AMD GPU": (ROCM.replace("750.0W  0%", "750.0W  91%", 1), {}, False),
    "a fast port": (FAST_PORT, H100, True),
    "a port of unknown rate": (FAST_PORT, {}, None),
    "both ways": (FAST_PORT.replace("Write BW", "Write Bidirectional BW"), H100, False),
    "a port with an error": (FAST_PORT + " Completion with error at client\n", H100, False),
    "a port without a result": (PORT.partition(" 8388608")[0], H100, None),
    "small messages": (PORT.replace("8388608", "512").replace("0.001410", "23.10791"), H100, None),
    "a clean kernel log": (DRIVER, {}, True),
    "a program's fault": (DRIVER + XID.replace("79", "31") + "\n", {}, True),
    "an unknown Xid": (DRIVER + XID.replace("79", "177") + "\n", {}, None),
    "a firmware error": (XID.replace("79", "120") + "\n", {}, False),
    "a reboot": (RECOVERY.format("2 (Node Reboot Required)"), {}, False),
    "off the bus without an Xid": (
        DRIVER + "NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.\n",
        {},
        False,
    ),
    "a fault after many harmless ones": (
        "".join(XID.replace("79", "13").replace("3b", f"{n:x}") + "\n" for n in range(150)) + XID,
        {},
        False,
    ),
}


@pytest.mark.parametrize(("text", "inputs", "passed"), VERDICTS.values(), ids=VERDICTS)
def test_verdict(tmp_path, text, inputs, passed):
    report = audit(saved(tmp_path, text), **inputs)
    assert report.passed is passed, str(report)
    assert ("No verdict" in str(report)) == (passed is None)


def test_a_file_that_holds_nothing_stops_a_pass(tmp_path):
    report = audit(REPORTS / "nvidia-smi.txt", saved(tmp_path, "", "node2.txt"))
    assert report.passed is None
    assert "node2.txt is empty" in " ".join(str(report).split())


def test_the_verdict_names_what_was_not_measured():
    report = audit(REPORTS / "nvidia-smi.txt", REPORTS / "nccl-four-digits.txt")
    assert report.not_measured == ("GPU speed", "the network", "the kernel log")


@pytest.mark.parametrize(
    ("file", "status"),
    [
        (REPORTS / "nvidia-smi.txt", 0),
        (REPORTS / "xid-gsp.log", 1),
        (REPORTS / "ib-write-bw.txt", 1),
    ],
    ids=["passed", "failed", "no verdict"],
)
def test_strict(cli, file, status):
    assert cli(["audit", file]).status == 0
    outcome = cli(["audit", file, "--strict", "--json"])
    assert (outcome.status, outcome.err, '"passed"' in outcome.out) == (status, "", True)


def test_nodes_whose_lines_interleave(tmp_path):
    busy = SMI.replace("     1MiB", " 70211MiB", 1)
    pairs = zip(SMI.splitlines(), busy.splitlines(), strict=True)
    report = audit(saved(tmp_path, "".join(f" 1: {a}\n11: {b}\n" for a, b in pairs)))
    assert [result.measured.gpus for result in report.results] == [8, 8]
    assert [each.status for each in report.findings if each.check == "Idle"] == ["fail", "pass"]


def test_rocm_smi_with_the_name_on_a_second_line(tmp_path):
    row = (
        "{}  [0x74b5 : 0x00]  35.0°C  140.0W  NPS1, SPX  132Mhz  900Mhz  0%  auto  750.0W  0%  0%\n"
    )
    rows = "".join(row.format(gpu) + "   AMD Instinct MI300X\n" for gpu in range(8))
    measured = audit(saved(tmp_path, f"===== Concise Info =====\n{rows}")).measured
    assert (measured.gpus, measured.gpu_name) == (8, "AMD Instinct MI300X")


@pytest.mark.parametrize("unit", ["MB", "MiB"])
def test_perftests_megabytes_are_binary(tmp_path, unit):
    text = PORT.replace("Gb/sec", f"{unit}/sec").replace("94.65", "11283.16")
    assert audit(saved(tmp_path, text)).measured.port_gbps == pytest.approx(94.65, rel=1e-4)


def test_rates_of_five_digits_and_cpu_time(tmp_path):
    text = report_text("nccl-four-digits.txt")
    fast = text.replace("7065.63  1215.7  607.87", "706.56   12157  6078.7")
    assert audit(saved(tmp_path, fast)).measured.busbw_gb_s == 6078.7
    launched = text.replace("    time", " cputime").replace("7065.63", "   9.12")
    assert audit(saved(tmp_path, launched)).measured.busbw_gb_s == 607.87


def test_pairs_of_an_unknown_part_are_only_compared(tmp_path):
    text = re.sub(
        r"(?<=, ).*(?=, pciBusID)", "NVIDIA Z9", (SAMPLES / "p2p_4x_bridged_pairs.txt").read_text()
    )
    assert audit(saved(tmp_path, text)).passed is None
