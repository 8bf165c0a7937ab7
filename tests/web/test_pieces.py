"""What the server hands the page's script, checked without a browser."""

import json
import shlex

import pytest

from sixnd.architecture.presets import find_preset
from sixnd.scenario.inputs import INPUTS
from sixnd.views.chapters import CHAPTERS
from sixnd.web import form

RUN = {"model": "llama-3.1-8b", "tokens": "100B", "gpus": "16"}
CONFIG = json.dumps(dict(find_preset("gpt-2").config), indent=2)


def test_every_input_that_needs_no_file_has_one_field():
    groups = [form.fields_in_view(), *form.folded_groups().values()]
    names = [field.name for group in groups for field in group]
    assert sorted(names) == sorted(INPUTS.keys() - {"calibration", "models"})


@pytest.mark.parametrize("label", form.PRESETS)
def test_each_preset_has_a_plan(client, label):
    reply = client.post("/page/answer", json=form.PRESETS[label]).json()
    assert reply["error"] is None
    assert reply["headline"].startswith("It takes")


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
