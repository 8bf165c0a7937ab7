"""`audit` names the slow link, the busy GPU and the wrong part, and passes what is healthy."""

import sys

import pytest
from log_samples import SAMPLES, XID, nccl, saved, text_of

from sixnd.measurements.formats.probe import Probe
from sixnd.tracking.auditor import audit

H100_NODE = text_of("nvidia-smi_h100_units.csv")
IDLE_NODE = H100_NODE.replace("74867 MiB, 6213", "81079 MiB, 1")
PLAN = {"model": "llama-3.1-8b", "tokens": "1T", "gpu": "h100", "gpus": 64, "seq_len": 8192}


@pytest.fixture
def said(tmp_path):
    """The messages of one status, about files with these texts."""

    def messages(status, *texts, **options):
        files = [saved(tmp_path, text, f"{number}.txt") for number, text in enumerate(texts)]
        findings = audit(*files, **options).findings
        return " ".join(each.message for each in findings if each.status == status)

    return messages


def p2p(rate_of, gpus=4):
    lines = [f"Device: {gpu}, NVIDIA H100 80GB HBM3, pciBusID: 18" for gpu in range(gpus)]
    lines.append("Unidirectional P2P=Enabled Bandwidth (P2P Writes) Matrix (GB/s)")
    lines.append("   D\\D " + " ".join(map(str, range(gpus))))
    for one in range(gpus):
        cells = (2500 if one == other else rate_of(one, other) for other in range(gpus))
        lines.append(f" {one} " + " ".join(f"{cell:.2f}" for cell in cells))
    return "\n".join([*lines, ""])


def test_a_healthy_cluster_passes(tmp_path):
    # Measured on healthy H100 nodes: 482 and 315 GB/s in a node, 375 between two GPUs.
    texts = [IDLE_NODE, nccl(482), nccl(315, kind="none"), p2p(lambda *_: 375)]
    files = [saved(tmp_path, text, f"{number}.txt") for number, text in enumerate(texts)]
    report = audit(*files, SAMPLES / "nccl_all_reduce_2024_four_nodes.txt", plan=PLAN)
    assert {finding.status for finding in report.findings} == {"pass"}
    assert report.passed


def test_a_busy_gpu(said):
    assert said("fail", H100_NODE).startswith("GPU 3 is busy: 6.07 GiB in use.")


def test_a_wrong_part(said):
    assert "H100 SXM, where the H200 SXM is expected" in said("fail", IDLE_NODE, gpu="h200")
    pcie = IDLE_NODE.replace("80GB HBM3", "PCIe")
    assert "H100 PCIe, where the H100 SXM5" in said("fail", pcie, plan=PLAN)
    assert "H100 PCIe, where other nodes" in said("fail", IDLE_NODE, pcie, IDLE_NODE)
    assert "Mixed: GH200" in said("fail", text_of("nvidia-smi_mixed_nounits_na.csv"))
    assert "A100 SXM 40GB, where" in said("fail", nccl(230, gpu="A100-SXM4-40GB"), gpu="a100")


def test_a_missing_gpu_and_missing_memory(said):
    lines = IDLE_NODE.splitlines(keepends=True)
    assert "skips GPU 2" in said("fail", "".join(lines[:3] + lines[4:]))
    assert "Only 7 of the 8" in said("fail", "".join(lines[:-1]), plan=PLAN)
    halved = IDLE_NODE.replace("81559 MiB, 81079", "40000 MiB, 39000", 1)
    assert "That is GPU 0." in said("fail", halved)


def test_a_plan_that_does_not_fit_beside_another_process(said):
    crowded = H100_NODE.replace("74867 MiB, 6213", "4867 MiB, 76213")
    assert "would not fit on GPU 3" in said("fail", crowded, plan=PLAN)


def test_half_the_network(said):
    message = said("fail", nccl(180, nodes=4), plan=PLAN | {"framework": "fsdp"})
    assert "gives each GPU 180 Gbit/s of 400" in message
    assert "At this rate the plan takes" in message
    assert not said("fail", nccl(180, nodes=4), nic_gbps=200)


def test_all_to_all_shows_one_nic(said):
    assert said("pass", nccl(85, nodes=2, kind="none")).startswith("45.3 GB/s per GPU")
    assert said("fail", nccl(42, nodes=2, kind="none")).startswith("22.4 GB/s per GPU")


def test_a_rack_is_held_against_its_fast_links(said):
    assert "900 GB/s link" in said("fail", nccl(380, nodes=4, gpu="NVIDIA GB200"))


def test_slow_links_in_a_node(said):
    assert "The links inside node0 are slow" in said("fail", nccl(40))
    assert "NCCL_NVLS_ENABLE" in said("warn", nccl(368))


def test_the_slow_node_among_its_peers(said):
    rates = {"a": 100, "b": 101, "c": 60}
    tests = [nccl(rate, gpu="NVIDIA A10", host=host) for host, rate in rates.items()]
    assert said("fail", *tests).endswith("The slow one is on c0.")


def test_a_small_message_proves_nothing(said):
    small = nccl(250, largest=32 * 2**20)
    assert not said("fail", small)
    assert "only up to 32 MiB" in said("warn", small)


def test_wrong_values(said):
    assert "voids" in said("fail", nccl(482).replace("0 OK", "2 FAILED"))


def test_slow_pairs(said):
    assert "Every link of GPU 2 is slow" in said("fail", p2p(lambda *p: 37 if 2 in p else 375))
    assert "slow links are 1-3." in said("fail", p2p(lambda *p: 37 if p == (3, 1) else 375))
    assert "within 0-1 and 2-3" in said("warn", text_of("p2p_4x_bridged_pairs.txt"))


def test_a_kernel_log(said):
    assert "fell off the bus) on 0000:3b:00 of node7" in said("fail", f"node7 kernel: {XID}\n")


def test_a_throttled_gpu_in_a_probe(said):
    def probe(tflops):
        return Probe(
            device="cuda",
            device_name="NVIDIA H100 80GB HBM3",
            memory_bytes=79.1 * 2**30,
            matmul_tflops={"bf16": tflops},
            memory_gb_s=2900,
        ).to_json()

    assert not said("fail", probe(750))
    assert "power limit" in said("fail", probe(400))


def test_the_checklist_of_a_plan():
    items = audit(plan=PLAN).checklist
    assert {"memory", "bandwidth", "scaling", "saving", "recovery"} <= {i.topic for i in items}
    assert all(item.command and item.passes_if for item in items)
    in_node = next(item for item in items if "all_reduce_perf" in item.command)
    assert in_node.pass_mark == 460


def test_the_checklist_and_the_checks_share_their_marks(tmp_path):
    item = next(i for i in audit(plan=PLAN).checklist if "-N 4" in i.command)
    for share, passes in ((1.01, True), (0.99, False)):
        result = saved(tmp_path, nccl(share * item.pass_mark, nodes=4))
        assert audit(result, plan=PLAN).passed is passes


def test_one_node_has_no_network_to_test(cli):
    outcome = cli("audit --gpu mi300x --gpus 8")
    assert "314 GB/s" in outcome.out
    assert "srun" not in outcome.out
    assert "nvidia-smi" not in outcome.out


def test_the_probe_without_torch(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", None)
    outcome = cli(["audit", "--probe", "--output", tmp_path / "probe.json"])
    assert outcome.status == 2
    assert "pip install 'sixnd[probe]'" in outcome.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "total_mib", "inputs", "status"),
    [
        ("NVIDIA GB300", 256703, {}, "warn"),
        ("NVIDIA GB300", 256703, {"gpu": "gb300"}, "fail"),
        ("NVIDIA GeForce RTX 4090", 49140, {}, "warn"),
    ],
)
def test_products_that_share_a_name(tmp_path, name, total_mib, inputs, status):
    report = audit(saved(tmp_path, f"{name}, {total_mib} MiB\n" * 4), **inputs)
    assert [each.status for each in report.findings if each.check == "Memory"] == [status]


def test_the_probe_does_not_overwrite_a_diagnostic(cli, tmp_path):
    file = saved(tmp_path, nccl(480))
    outcome = cli(["audit", file, "--probe", "--output", file])
    assert (outcome.status, file.read_text()) == (2, nccl(480))
    assert "is an input" in outcome.err
