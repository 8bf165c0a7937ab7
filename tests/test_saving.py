"""Every result saves or is refused clearly, and those that are lists turn into tables."""

import csv
import json
import os
import subprocess
import sys

import pytest

import sixnd
from sixnd import InputError

RUN = {"params": "1B", "tokens": "20B", "mfu": "40%", "gpus": 8}
TABLES = {
    "sweep": (lambda: sixnd.sweep(**RUN, vary="gpu=h100,b200"), "cost.invoice_usd"),
    "rent": (lambda: sixnd.rent(**RUN, gpu="h200"), "invoice_usd"),
    "layouts": (lambda: sixnd.layouts(model="llama-3.2-1b", gpus=8), "mfu"),
    "validate": (lambda: sixnd.validate("examples/my-runs.csv"), "predicted.tokens_per_s_per_gpu"),
    "gpus": (lambda: sixnd.gpus("h100", "b200"), "bf16_tflops"),
}
OTHERS = {
    "model": lambda: sixnd.model("llama-3.2-1b"),
    "scale": lambda: sixnd.scale(flops=1e21),
    "track": lambda: sixnd.track("examples/logs/megatron.log"),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_list_is_the_same_table_in_pandas_and_in_csv(tmp_path, name):
    make, column = TABLES[name]
    result = make()
    sixnd.save(result, tmp_path / "table.csv")
    with (tmp_path / "table.csv").open() as file:
        saved = [float(row[column]) for row in csv.DictReader(file)]
    assert len(saved) > 1
    assert result.to_pandas()[column].tolist() == saved


@pytest.mark.parametrize("name", OTHERS)
def test_any_result_saves_as_json_or_markdown(tmp_path, name):
    result = OTHERS[name]()
    for ending in ("json", "md"):
        sixnd.save(result, tmp_path / f"result.{ending}")
    assert json.loads((tmp_path / "result.json").read_text()) == result.to_dict()
    assert "|" in (tmp_path / "result.md").read_text()
    with pytest.raises(InputError, match=r"End it in \.json, \.md\."):
        sixnd.save(result, tmp_path / "result.xlsx")
    with pytest.raises(InputError, match="not a table"):
        result.to_pandas()


def test_a_launch_file_is_saved_as_it_is(tmp_path):
    script = sixnd.export("slurm", model="llama-3.1-8b", tokens="20B", gpus=8)
    sixnd.save(script, tmp_path / "run.sbatch")
    assert (tmp_path / "run.sbatch").read_text() == script.text


def test_what_is_no_result_is_refused(tmp_path):
    with pytest.raises(InputError, match="a dict is not a result"):
        sixnd.save({}, tmp_path / "result.json")


def test_a_table_without_pandas_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ModuleNotFoundError, match="pip install pandas"):
        sixnd.gpus().to_pandas()


def test_an_offer_s_name_stays_text_in_a_spreadsheet(tmp_path):
    offer = {"name": "=SUM(A1)", "gpu": "h200", "price_per_gpu_hour": 1}
    sixnd.save(sixnd.rent(**RUN, gpu="h200", offers=[offer]), tmp_path / "offers.csv")
    assert (tmp_path / "offers.csv").read_text().splitlines()[1].startswith("'=SUM(A1),")


@pytest.mark.parametrize(
    ("closed", "gpu", "status", "said"),
    [(1, "h100", 1, "error: standard output is closed.\n"), (2, "none", 2, "")],
)
def test_a_closed_stream_gives_no_traceback(closed, gpu, status, said):
    command = [sys.executable, "-m", "sixnd", "gpus", gpu]
    done = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=lambda: os.close(closed)
    )
    assert (done.returncode, done.stdout + done.stderr) == (status, said)
