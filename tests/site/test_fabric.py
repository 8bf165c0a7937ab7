import pytest
from hypothesis import given
from hypothesis import strategies as st
from site_sheets import sections


def fabric(gpus, **more):
    return sections(gpus=gpus, spare_nodes=0, **more).fabric


def switches(built):
    return built.leaf_switches, built.spine_switches, built.core_switches


@pytest.mark.parametrize(
    ("gpus", "counts", "cables"),
    [
        (248, (8, 4, 0), (248, 256, 0)),
        (512, (16, 8, 0), (512, 512, 0)),
        (760, (24, 16, 0), (760, 768, 0)),
        (1024, (32, 16, 0), (1024, 1024, 0)),
        (2048, (64, 32, 0), (2048, 2048, 0)),
        (4096, (128, 128, 64), (4096, 4096, 4096)),
        (8192, (256, 256, 128), (8192, 8192, 8192)),
        (16_384, (512, 512, 256), (16_384, 16_384, 16_384)),
    ],
)
def test_nvidias_superpod_tables(gpus, counts, cables):
    built = fabric(gpus)
    assert switches(built) == counts
    assert (built.node_cables, built.leaf_cables, built.upper_cables) == cables


def test_the_parts_list_of_four_superpod_units():
    built = fabric(1016)
    assert built.optical_cables == 2040
    assert built.optics == pytest.approx(1536 + 508, abs=4)  # NVIDIA also wires a fabric manager


@pytest.mark.parametrize("gpus", [512, 1024, 2048, 4096, 8192])
def test_the_b300_superpod_is_two_planes_of_ethernet(gpus):
    assert switches(fabric(gpus, gpu="b300", network="roce")) == (gpus // 32, gpus // 64, 0)


@pytest.mark.parametrize(
    ("nic_gbps", "largest"), [(400, (64, 2048, 65_536)), (800, (144, 10_368, 746_496))]
)
def test_the_most_endpoints_of_each_tier(nic_gbps, largest):
    for tiers, gpus in enumerate(largest, 1):
        assert fabric(gpus, nic_gbps=nic_gbps).tiers == tiers
        assert fabric(gpus + 8, nic_gbps=nic_gbps).tiers == tiers + 1


def test_oversubscription_shrinks_all_above_the_leaves():
    built = fabric(3072, oversubscription=3)
    assert (switches(built), built.leaf_cables) == ((64, 16, 0), 1024)


@given(nodes=st.integers(2, 100_000), ports=st.integers(4, 200), ratio=st.floats(1, 32))
def test_every_cable_end_has_a_port(nodes, ports, ratio):
    built = fabric(8 * nodes, switch_ports=ports, oversubscription=ratio)
    ends = built.node_cables + 2 * (built.leaf_cables + built.upper_cables)
    assert ends <= ports * sum(switches(built))


def test_kim_and_dallys_small_dragonfly():
    built = fabric(72, topology="dragonfly", switch_ports=7)
    assert (built.groups, built.leaf_switches) == (9, 36)
    assert (built.copper_cables, built.active_cables, built.optical_cables) == (72, 54, 36)


def test_the_largest_dragonfly_of_64_port_switches():
    built = fabric(262_656, topology="dragonfly")
    assert (built.groups, built.leaf_switches, built.notes) == (513, 16_416, ())
    assert "cannot join" in fabric(262_664, topology="dragonfly").notes[0]


@pytest.mark.parametrize("topology", ["fat-tree", "dragonfly"])
@pytest.mark.parametrize(("gpu", "gpus"), [("h100", 1), ("h100", 8), ("gb200", 72)])
def test_one_server_or_domain_needs_no_fabric(topology, gpu, gpus):
    built = fabric(gpus, gpu=gpu, topology=topology)
    assert (switches(built), built.fabric_usd, built.items) == ((0, 0, 0), 0, ())


def test_spares_are_wired_too():
    assert sections(gpus=1024, spare_nodes=2).fabric.node_cables == 1040


def test_the_bill_at_a_resellers_prices():
    built = fabric(1024, switch_price=36_000, optic_price=1180, cable_price=100)
    assert built.fabric_usd == sum(item.usd for item in built.items) == 48 * 36_000 + 2_621_440
    assert 48 * 0.747 < built.fabric_kw < 48 * 1.72 + 512 * 0.017
