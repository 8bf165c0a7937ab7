"""The workbook is recalculated by LibreOffice, and compared with the planner."""

import io
import os
import shutil
import subprocess
import zipfile

import openpyxl
import pytest

import sixnd
from sixnd.reporting import workbook_of

SOFFICE = shutil.which("soffice")
GIVEN = {"params": "70B", "tokens": "15T", "gpus": 2048, "mfu": 0.38, "price_per_gpu_hour": 2.6}
CHANGES = {
    "unchanged": {},
    "tokens and mfu": {"tokens": 4e12, "mfu": 0.5},
    "gpus": {"gpus": 9000},
    "goodput and prices": {"goodput": 0.8, "price_per_gpu_hour": 4, "electricity_price": 0.2},
}
PREDICTED = {"model": "llama-3.1-8b", "tokens": "2T", "gpus": 256}
TUNING = {"model": "llama-3.2-1b", "method": "lora", "examples": "50k", "mean_len": 500, "gpus": 2}
FOLLOWED = {
    "more GPUs": (PREDICTED, {"gpus": 1536}),
    "fewer GPUs, more tokens and more failures": (
        PREDICTED,
        {"gpus": 128, "tokens": 3e12, "failure_rate": 12, "spare_confidence": 0.999},
    ),
    "a fine-tune": (TUNING, {"gpus": 8, "epochs": 3}),
}
NOT_FOLLOWED = {
    "no prediction for 300 GPUs": (PREDICTED, {"gpus": 300}),
    "not predicted for this Sequence length": (PREDICTED, {"seq_len": 32_768}),
    "not predicted for this Tokens": (PREDICTED, {"tokens": 1e9}),
    "not predicted for this Mean length": (TUNING, {"mean_len": 2000}),
    "does not fit": (GIVEN, {"gpus": 8}),
    "not predicted for this GPUs": ({"gpus": 8, "phases": [TUNING]}, {"phase_1_gpus": 64}),
}
FOLLOWERS = {
    "days": lambda plan: plan.schedule.days,
    "nodes": lambda plan: plan.cluster.nodes,
    "spare_nodes": lambda plan: plan.cluster.spare_nodes,
    "facility_kw": lambda plan: plan.power.facility_kw,
    "energy_mwh": lambda plan: plan.power.energy_mwh,
    "spine_switches": lambda plan: plan.fabric.spine_switches,
    "rental_usd": lambda plan: plan.cost.rental_usd,
    "capex_usd": lambda plan: plan.cost.capex_usd,
    "owned_usd": lambda plan: plan.cost.owned_usd,
}
PHASES = {
    "gpus": 32,
    "mfu": 0.4,
    "margin": 0.1,
    "phases": [{"params": "1B", "runs": 3}, {"params": "3B"}],
}


def cell(book, name):
    ((sheet, address),) = book.defined_names[name].destinations
    return book[sheet][address]


def row(sheet, label):
    cells = next(cells for cells in sheet.iter_rows(values_only=True) if cells[0] == label)
    return [value for value in cells[1:] if value is not None]


@pytest.fixture(scope="module")
def recalculated(tmp_path_factory):
    if not SOFFICE:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("LibreOffice is not installed")
    folder = tmp_path_factory.mktemp("workbooks")
    cases = {name: (GIVEN, changes) for name, changes in CHANGES.items()} | FOLLOWED | NOT_FOLLOWED
    cases["predicted"] = PREDICTED, {}
    cases["phases"] = PHASES, {"phase_2_tokens": 1e12, "margin": 0.5}
    written, plans = {}, {}
    for name, (inputs, changes) in cases.items():
        if (key := repr(inputs)) not in written:
            plan = sixnd.plan(inputs)
            written[key] = plan, workbook_of(plan)
        plans[name], content = written[key]
        book = openpyxl.load_workbook(io.BytesIO(content))  # saving drops every stored result
        for input_name, value in changes.items():
            cell(book, input_name).value = value
        book.save(folder / f"{name}.xlsx")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    convert = ("--headless", "--convert-to", "xlsx", "--outdir", folder / "out")
    subprocess.run(
        [SOFFICE, profile, *convert, *folder.glob("*.xlsx")], check=True, capture_output=True
    )
    return {
        name: (plan, openpyxl.load_workbook(folder / "out" / f"{name}.xlsx", data_only=True))
        for name, plan in plans.items()
    }


@pytest.mark.parametrize("case", CHANGES)
def test_a_changed_input_gives_what_planning_again_gives(recalculated, case):
    _, book = recalculated[case]
    again = sixnd.plan(**GIVEN | CHANGES[case])
    for name, of in FOLLOWERS.items():
        assert cell(book, name).value == pytest.approx(of(again)), name


@pytest.mark.parametrize("case", FOLLOWED)
def test_a_predicted_speed_follows_the_size_as_the_planner_s_does(recalculated, case):
    (inputs, changes), (_, book) = FOLLOWED[case], recalculated[case]
    again = sixnd.plan(inputs | changes)
    assert cell(book, "status").value == "Agrees with the planner."
    assert cell(book, "mfu").value == pytest.approx(again.speed.mfu)
    assert cell(book, "goodput").value == pytest.approx(again.reliability.goodput)
    for name in ("days", "spare_nodes", "rental_usd", "capex_usd"):
        assert cell(book, name).value == pytest.approx(FOLLOWERS[name](again)), name


def test_another_size_brings_its_own_range_and_leaves_the_trade_off_as_it_was(recalculated):
    book, before = recalculated["more GPUs"][1], recalculated["predicted"][1]
    again = sixnd.plan(PREDICTED | {"gpus": 1536})
    assert cell(book, "days_p90").value == pytest.approx(again.schedule.days_p90)
    plans = [sixnd.plan(PREDICTED | {"gpus": gpus}) for gpus in (64, 128, 256, 512, 1024)]
    for each in (book, before):
        days = row(each["GPU trade-off"], "Calendar time, days")
        assert days == pytest.approx([plan.schedule.days for plan in plans])


@pytest.mark.parametrize("reason", NOT_FOLLOWED)
def test_a_cell_says_when_the_inputs_have_left_what_it_can_follow(recalculated, reason):
    status = cell(recalculated[reason][1], "status").value
    assert (status.startswith("Plan again"), reason in status) == (True, True), status


@pytest.mark.parametrize("case", ["unchanged", "predicted", "a fine-tune"])
def test_every_input_has_its_unit(recalculated, case):
    rows = recalculated[case][1]["Inputs"].values
    units = {name: unit for _, _, unit, name, *_ in rows if name and name != "Cell name"}
    assert {
        name for name in units if units[name] in (None, "count", "whole", "ratio", "$")
    } == set()
    assert (units["electricity_price"], units["seq_len"]) == ("$ per kWh", "tokens")


def test_every_formula_gives_the_plan_s_figure(recalculated):
    plan, book = recalculated["predicted"]
    for figure in plan.figures:
        assert cell(book, figure.name).value == pytest.approx(figure.value), figure.name
    values = [value for sheet in book for cells in sheet.values for value in cells]
    assert not [value for value in values if str(value).startswith(("#", "Err:"))]


def test_the_trade_off_is_live(recalculated):
    case = "tokens and mfu"
    sheet = recalculated[case][1]["GPU trade-off"]
    plans = [sixnd.plan(**GIVEN | CHANGES[case] | {"gpus": gpus}) for gpus in row(sheet, "GPUs")]
    assert len(plans) == 5
    assert row(sheet, "Calendar time, days") == pytest.approx(
        [plan.schedule.days for plan in plans]
    )
    assert row(sheet, "Capital, $") == pytest.approx([plan.cost.capex_usd for plan in plans])


def test_the_bill_of_materials_adds_up(recalculated):
    book = recalculated["gpus"][1]
    costs = [
        cells[3] for cells in book["Bill of materials"].values if isinstance(cells[3], int | float)
    ]
    assert sum(costs[:-1]) == pytest.approx(costs[-1])
    assert costs[-1] == pytest.approx(cell(book, "capex_usd").value)


def test_phases_add_up_live(recalculated):
    phases = [PHASES["phases"][0], {"params": "3B", "tokens": 1e12}]
    again = sixnd.plan(PHASES | {"phases": phases, "margin": 0.5})
    for name in ("gpu_hours", "days", "rental_usd", "storage_bytes"):
        assert cell(recalculated["phases"][1], name).value == pytest.approx(
            getattr(again.totals, name)
        )


def test_a_name_stays_text(tmp_path):
    name = '=HYPERLINK("http://example.com","x")'
    sixnd.save(sixnd.plan(**GIVEN, name=name), tmp_path / "plan.xlsx")
    title = openpyxl.load_workbook(tmp_path / "plan.xlsx")["Inputs"]["A1"]
    assert (title.value, title.data_type) == (name, "s")
    with zipfile.ZipFile(tmp_path / "plan.xlsx") as parts:
        assert b"HYPERLINK" not in parts.read("xl/worksheets/sheet1.xml")
