"""What the server hands the page's script, checked without a browser."""

import json
import re
import shlex

import pytest

from sixnd.architecture.presets import find_preset
from sixnd.scenario.inputs import INPUTS
from sixnd.views.reports.chapters import CHAPTERS
from sixnd.web import form

RUN = {"model": "llama-3.1-8b", "tokens": "100B", "gpus": "16"}
CONFIG = json.dumps(dict(find_preset("gpt-2").config), indent=2)


def test_every_input_that_needs_no_file_has_one_field():
    groups = [form.fields_in_view(), *form.folded_groups().values()]
    names = [field.name for group in groups for field in group]
    assert sorted(names) == sorted(INPUTS.keys() - {"calibration", "models", "offers"})


@pytest.mark.parametrize("label", form.PRESETS)
def test_each_preset_has_a_plan(client, label):
    reply = client.post("/page/answer", json=form.PRESETS[label]).json()
    assert reply["error"] is None
    opening = "The best use" if "budget" in form.PRESETS[label] else "It takes"
    assert reply["headline"].startswith(opening)


def compared(client, a, b):
    html = client.post("/page/comparison", json={"a": a, "b": b}).json()["html"]
    rows = [re.findall("<td[^>]*>(.*?)</td>", row) for row in html.split("<tr")]
    return {row[0]: row[1:] for row in rows if row}, html


def test_a_comparison_has_compute_price_and_loss_under_one_law(client):
    a = {"params": "1B", "tokens": "100B", "gpus": 8, "mfu": 0.4, "price_per_gpu_hour": 2}
    rows, _ = compared(client, a, a | {"tokens": "200B", "price_per_gpu_hour": 3})
    assert rows["Compute, FLOPs"] == ["6e20", "1.2e21", "+100%"]
    assert rows["Rent per GPU-hour"] == ["$2.00", "$3.00", "+50%"]
    # The constants of Besiroglu et al. 2024.
    losses = [1.8172 + 482.01 / 1e9**0.3478 + 2085.43 / tokens**0.3658 for tokens in (1e11, 2e11)]
    shown = [float(cell.replace("\N{MINUS SIGN}", "-")) for cell in rows["Predicted loss"]]
    assert shown == pytest.approx([*losses, losses[1] - losses[0]], abs=0.002)

    rows, html = compared(client, a, a | {"law": "hoffmann"})
    assert rows["Predicted loss"][2] == ""
    assert "do not compare" in html


def test_the_copied_command_gives_the_same_answer(client, cli):
    body = RUN | {"name": "-it's $HOME", "compile": "no", "start": "2027-03-01", "mfu": "37%"}
    command = client.post("/page/answer", json=body).json()["command"]
    assert (
        cli([*shlex.split(command)[1:], "--json"]).json
        == client.post("/api/plan", json=body).json()
    )


@pytest.mark.parametrize(
    "inputs",
    [
        {"params": "1B", "tokens": "1M", "gpus": 1, "mfu": 0.4, "goodput": 1},
        {"model": "gpt-2", "gpu": "tpu-v4", "gpus": 8, "days": 1, "start": "2027-03-01"},
        {"model": "gpt-2", "gpu": "rtx-4090", "gpus": 1, "method": "lora"},
        {"budget": "$10k", "price_per_gpu_hour": 2, "mfu": 0.4},
        {"params": "70B", "days": 0.01, "mfu": 0.4, "price_per_gpu_hour": 0},
    ],
)
def test_every_chapter_is_written_for_unusual_plans(client, inputs):
    for key in CHAPTERS:
        html = client.post(f"/page/chapter/{key}", json=inputs).json()["html"]
        assert "<h3>" in html or "<p" in html or "<table" in html, key


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_uploads_as_people_save_it(client, encoding):
    saved = CONFIG.replace("\n", "\r\n").encode(encoding)
    reply = client.post("/page/upload?name=config.json", content=saved).json()
    assert json.loads(reply["model"]) == json.loads(CONFIG)


@pytest.mark.parametrize(("own", "name"), [("", "tiny-2"), ("acme/Giant", "acme/Giant")])
def test_a_config_without_a_name_takes_its_files(client, own, name):
    config = json.loads(CONFIG) | {"_name_or_path": own}
    reply = client.post("/page/upload?name=tiny-2.json", json=config).json()
    assert json.loads(reply["model"])["_name_or_path"] == name


@pytest.mark.parametrize("ending", ["toml", "json"])
def test_a_downloaded_plan_uploads_again(client, ending):
    saved = client.post(f"/api/download/{ending}", json=RUN).content
    assert client.post(f"/page/upload?name=plan.{ending}", content=saved).json() == {"inputs": RUN}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", '{"hidden_size": 8}', "model_type"),
        ("config.json", "<html>", "not valid JSON"),
        ("plan.toml", 'params = "1B"\n[[phases]]\ntokens = "1B"', "phases"),
    ],
)
def test_a_wrong_upload_is_named_with_its_cause(client, name, content, cause):
    error = client.post(f"/page/upload?name={name}", content=content).json()["error"]
    assert name in error
    assert cause in error
