import csv
import io
from pathlib import Path

import pytest

import sixnd

BASE = "sweep --params 70B --tokens 15T --mfu 38% --goodput 1 --spare-nodes 0 "


def test_every_combination_in_order():
    result = sixnd.sweep(params="8B", mfu=0.4, vary={"gpu": ["a100", "h100"], "gpus": [8, 16]})
    pairs = [(plan.cluster.gpu[:4], plan.cluster.gpus) for plan in result.plans]
    assert pairs == [("a100", 8), ("a100", 16), ("h100", 8), ("h100", 16)]


def test_paired_quotes_as_csv(cli):
    out = cli(
        BASE + "--gpus 2048 --paired --vary gpu=h100,b200 --vary price-per-gpu-hour=$2.60,$5 --csv"
    ).out
    h100, b200 = csv.DictReader(io.StringIO(out))
    assert float(h100["cost.rental_usd"]) == pytest.approx(12_106_860, rel=1e-3)
    assert float(b200["schedule.days"]) == pytest.approx(94.736 * 989 / 2250, rel=1e-3)


def test_a_point_without_a_plan_keeps_its_row(cli):
    line = "sweep --model llama-3.1-70b --tokens 1T --vary gpus=2,256"
    result = cli(line + " --json").json
    assert [point["plan_index"] for point in result["points"]] == [None, 0]
    assert "GiB" in result["points"][0]["error"]
    assert "Watch" in cli(line).out


def test_text_in_csv_is_never_a_formula(cli):
    rows = list(csv.reader(io.StringIO(cli(BASE + "--gpus 8 --csv --vary 'name==1+1,@x'").out)))
    assert [row[0] for row in rows[1:]] == ["'=1+1", "'@x"]


def test_grouped_digits_need_another_separator(cli):
    assert len(cli(BASE + "--json --vary 'gpus=1,024;2,048'").json["plans"]) == 2
    assert "group digits" in cli(BASE + "--vary gpus=1,024,2,048").err
    assert "group digits" in cli(BASE + "--vary gpus=1,280,2,560").err


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ("", "what to vary"),
        ("--vary gpuz=1,2", "Did you mean"),
        ("--vary gpus", "no values"),
        ("--vary gpus=8,0", "above zero"),
        ("--vary gpu=h100,h1000x", "h1000x"),
        ("--paired --vary gpus=8,16 --vary gpu=h100", "same number"),
        (" ".join(f"--vary {name}=1,2,3,4,5,6" for name in ("gpus", "days", "tp", "pp")), "limit"),
    ],
)
def test_bad_sweeps(cli, vary, cause):
    outcome = cli(BASE + vary)
    assert outcome.status == 2
    assert cause in outcome.err


def test_a_varied_deadline_keeps_the_days_it_takes(cli):
    assert "schedule.days," in cli(BASE + "--vary days=45,60 --csv").out


def test_a_log_is_one_run_whatever_gpu_is_planned(cli):
    examples = Path(__file__).parents[2] / "examples"
    result = sixnd.sweep(
        examples / "engineer.toml",
        calibration=examples / "logs/qwen3-235b.log",
        vary="gpu=h100,b200",
    )
    assert all("on 512 x H100" in " ".join(plan.notes) for plan in result.plans)


def test_gpus_compare_by_the_loss_that_a_budget_buys(cli):
    out = cli("sweep --budget 10M --days 90 --mfu 40% --vary gpu=h100,b200").out
    assert {"FLOPs", "Loss", "Price"} <= set(out.splitlines()[0].split())
    assert max(map(len, out.splitlines())) <= 100
    assert "Loss" not in cli("sweep --flops 1e23 --gpus 512 --vary law=besiroglu,hoffmann").out


def test_quotes_are_compared_on_the_whole_invoice():
    run = {"params": "10B", "tokens": "384B", "gpus": 64, "mfu": 0.4, "storage_tb": 100}
    vary = {"price_per_gpu_hour": [2, 2.1], "storage_price": [300, 20]}
    result = sixnd.sweep(**run, vary=vary, paired=True)
    assert result.plans[0].cost.rental_usd < result.plans[1].cost.rental_usd
    assert "The lowest invoice: $2.10, $20.00." in str(result)


def test_all_stands_for_every_gpu():
    result = sixnd.sweep(params="1B", tokens="20B", gpus=8, mfu=0.4, vary="gpu=all")
    assert [plan.cluster.gpu for plan in result.plans] == [gpu.id for gpu in sixnd.gpus().gpus]
