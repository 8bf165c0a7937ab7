"""A machine is a row of defaults; on a supercomputer the answer is a request."""

import csv
from datetime import date

import pytest

import sixnd
from sixnd import Scenario
from sixnd.hardware.offers import SPOT_PRICE, find_offer, instances, supercomputers
from sixnd.units import GIB

SPEED = {"params": "1B", "effective_tflops": 100}
LOG = "examples/logs/megatron.log"


def for_hours(hours, gpus, **inputs):
    return sixnd.plan(**SPEED, gpus=gpus, tokens=hours * gpus * 6e7, **{"goodput": 1} | inputs)


def test_every_row_makes_a_scenario_and_names_its_source():
    assert (len(instances()), len(supercomputers())) == (94, 15)
    for offer in (*instances(), *supercomputers()):
        assert Scenario(machine=offer.name).accelerator().id == offer.inputs["gpu"]
        assert offer.source


def test_the_instances_agree_with_the_collected_table(reference):
    with (reference / "market" / "instances.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            scenario, gpus = Scenario(machine=row["name"]), int(row["gpus"])
            assert (scenario.gpu, scenario.gpus_per_node) == (row["gpu"], gpus)
            assert (scenario.price_per_node_hour or 0) == float(row["usd_per_hour"] or 0)
            assert (scenario.nic_gbps or 0) * gpus == float(row["network_gbps"] or 0)


def test_a_machine_supplies_defaults_and_typed_inputs_win():
    plan = for_hours(10, 16, machine="P4D.24xlarge", nic_gbps=200)
    machine, origins = plan.job.machine, {each.name: each for each in plan.assumptions}
    assert (machine.gpu.id, machine.nic_gbps) == ("a100-sxm-40gb", 200)
    assert machine.host_memory_bytes == 1152 * GIB
    assert plan.cost.rental_usd == pytest.approx(2 * 10 * 21.9576)
    assert origins["price_per_node_hour"].source == "p4d.24xlarge at AWS, 2026-11-28"
    assert origins["gpu"].source == "p4d.24xlarge at AWS"
    assert {"gpu", "price_per_node_hour"}.isdisjoint(plan.inputs)


def test_a_machine_s_price_is_not_that_of_another_gpu():
    plan = for_hours(10, 8, machine="p4d.24xlarge", gpu="b200")
    assert plan.cost.rental_usd is None
    assert plan.notes[0].startswith("p4d.24xlarge has the a100-sxm-40gb")


def test_a_machine_replaces_the_gpu_and_price_of_a_plan_file():
    saved = SPEED | {"tokens": "1B", "gpus": 8, "gpu": "b200", "price_per_gpu_hour": 1}
    plan = sixnd.plan(saved, machine="p5.48xlarge")
    assert (plan.cluster.gpu, plan.cost.price_per_gpu_hour) == ("h100-sxm", 6.88)


def test_four_gpus_without_a_switch_give_a_pair_a_third_of_the_links():
    gpu = Scenario(machine="delta").accelerator()
    assert (gpu.topology, gpu.single_peer_gb_s) == ("mesh", 100)  # NCSA: 4 links to each peer


def test_a_price_goes_stale():
    azure = find_offer("Standard_ND96isr_H100_v5")  # on demand in June, spot in November
    assert azure.is_stale("price_per_node_hour", date(2026, 12, 25))
    assert not azure.is_stale(SPOT_PRICE, date(2026, 12, 25))
    assert find_offer("tpu7x-standard-4t").is_stale("price_per_node_hour", date(2026, 1, 1))


@pytest.mark.parametrize(
    ("machine", "gpus", "unit", "amount", "jobs"),
    [
        ("lumi", 128, "gpu-hour", 6_400, 3),
        ("leonardo", 64, "core-hour", 51_200, 5),
        ("abci3", 128, "point", 25_600, 1),
        ("frontier", 128, "node-hour", 1_600, 50),
    ],
)
def test_16_nodes_for_100_hours(machine, gpus, unit, amount, jobs):
    plan = for_hours(100, gpus, machine=machine)
    request = plan.allocation
    assert (request.unit, request.jobs) == (unit, jobs)
    assert (request.node_hours, request.amount) == pytest.approx((1_600, amount))
    assert (plan.cluster.spare_nodes, plan.cost.rental_usd) == (0, None)


@pytest.mark.parametrize(("nodes", "hours"), [(91, 2), (92, 6), (183, 6), (184, 12)])
def test_frontier_s_time_limit_grows_with_the_job(nodes, hours):
    assert for_hours(1, 8 * nodes, machine="frontier").allocation.max_job_hours == hours


def test_each_job_of_a_chain_loses_a_restart():
    losses = {
        "goodput": None,
        "mtbf_hours": 1e7,
        "checkpoint_seconds": 0,
        "restart_seconds": "30min",
    }
    plan = for_hours(95, 8, max_job_hours=10, **losses)  # ten jobs, each with 9.5 h of steps
    assert plan.schedule.days * 24 == pytest.approx(100, rel=1e-4)


def test_a_job_past_the_node_limit_is_pointed_out():
    assert "may have up to 64 nodes" in for_hours(1, 65, machine="vista").notes[0]
    assert "may have" not in " ".join(for_hours(1, 64, machine="vista").notes)


def test_a_budget_in_hours_is_counted_as_the_site_does():
    run = SPEED | {"gpus": 128, "goodput": 1}
    on_lumi = sixnd.plan(**run, machine="lumi", budget_gpu_hours=6400)
    assert on_lumi.schedule.days * 24 == pytest.approx(100)
    assert sixnd.plan(**run, budget_gpu_hours=6400).schedule.days * 24 == pytest.approx(50)
    over = for_hours(100, 128, machine="lumi", budget_node_hours=1000)
    assert (over.verdict.holds, over.verdict.hour_budget.margin) == (False, pytest.approx(-600))
    assert str(over).startswith("The budget of 1,000 node-hours is exceeded by 600")


def test_a_request_s_report_has_the_scaling_table(tmp_path, monkeypatch):
    monkeypatch.setattr("sixnd.reporting.published_accuracy", lambda: None)  # it is slow
    plan = sixnd.plan(model="llama-3.2-1b", tokens="50B", gpus=16, machine="leonardo")
    sixnd.save(plan, tmp_path / "request.md")
    table = (tmp_path / "request.md").read_text().split("## Scaling across nodes (predicted)")[1]
    rows = [line.strip("| ").split(" | ") for line in table.split("\n\n")[1].splitlines()[2:]]
    assert [row[0] for row in rows] == ["1", "2", "4", "8", "16"]
    for nodes, _, _, speed_up, efficiency, *_ in rows:
        assert float(efficiency[:-1]) == pytest.approx(100 * float(speed_up) / int(nodes), abs=1)


def test_track_takes_its_price_from_a_machine():
    measured = sixnd.track(LOG, machine="p5.48xlarge").measured
    assert measured.spent_usd == pytest.approx(measured.gpu_hours * 55.04 / 8)


def test_the_machines_can_be_listed(cli):
    listed = cli("gpus --machines mi250x-gcd --json").json["machines"]
    assert [each["machine"] for each in listed] == ["lumi", "frontier"]
    assert "p5.48xlarge" in cli("gpus --machines").out


def test_a_batch_script_keeps_the_site_s_time_limit():
    script = sixnd.export("slurm", model="llama-3.2-1b", tokens="1T", gpus=8, machine="jupiter")
    assert "--time=12:00:00" in script.text
