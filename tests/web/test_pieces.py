"""What the server hands the page's script, checked without a browser."""

import json
import re
from base64 import b64decode
from html import unescape
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pytest

from sixnd.architecture.load import architecture_from_config
from sixnd.architecture.presets import find_preset, preset_names
from sixnd.scenario.inputs import GROUPS, INPUTS
from sixnd.web import form
from sixnd.web.jobs import JOBS
from sixnd.web.uploads import shape_of

ROOT = Path(__file__).parents[2]
RUN = {"model": "llama-3.1-8b", "tokens": "100B", "gpus": "16"}
QUICK = {"params": "1B", "tokens": "100B", "gpus": 8, "mfu": 0.4, "goodput": 1}
QUICK |= {"price_per_gpu_hour": 2}
QLORA = {"model": "llama-3.1-8b", "method": "qlora", "examples": "1k", "gpu": "l40s", "gpus": 1}
CONFIG = json.dumps(dict(find_preset("gpt-2").config), indent=2)
PRESETS = [(key, label) for key, job in JOBS.items() for label in job.presets]


def text_of(html):
    return unescape(re.sub("<[^>]*>", " ", html))


def test_every_input_that_needs_no_file_has_one_field():
    names = [field.name for group in form.groups().values() for field in group]
    assert sorted(names) == sorted(INPUTS.keys() - {"calibration", "models", "offers"})
    assert form.everyday_words().keys() <= set(names)
    for job in JOBS.values():
        assert set(job.in_view) <= set(names)
        assert set(job.groups) <= GROUPS.keys()


@pytest.mark.parametrize(("job", "label"), PRESETS)
def test_each_preset_has_a_plan(client, job, label):
    reply = client.post("/page/answer", json=JOBS[job].implied | JOBS[job].presets[label]).json()
    assert (reply["tone"], reply["error"]) == ("good", None), reply["brief"]


def test_a_speed_typed_for_a_cluster_that_cannot_hold_the_model_is_bad_news(client, cli):
    reply = client.post("/page/answer", json=QUICK | {"params": "405B"}).json()
    assert (reply["tone"], reply["brief"][:15]) == ("bad", "It does not fit")
    assert cli("plan --params 405B --gpus 8 --mfu 0.4").out.startswith("It does not fit")


def compared(client, a, b):
    reply = client.post("/page/comparison", json={"a": a, "b": b}).json()
    rows = [re.findall("<td[^>]*>(.*?)</td>", row) for row in reply["html"].split("<tr")]
    return {row[0]: row[1:] for row in rows if row}, reply


def test_a_comparison_has_compute_price_and_loss_under_one_law(client):
    rows, _ = compared(client, QUICK, QUICK | {"tokens": "200B", "price_per_gpu_hour": 3})
    assert rows["Compute, FLOPs"] == ["6e20", "1.2e21", "+100%"]
    assert rows["Rent per GPU-hour"] == ["$2.00", "$3.00", "+50%"]
    # The constants of Besiroglu et al. 2024.
    losses = [1.8172 + 482.01 / 1e9**0.3478 + 2085.43 / tokens**0.3658 for tokens in (1e11, 2e11)]
    shown = [float(cell.replace("\N{MINUS SIGN}", "-")) for cell in rows["Predicted loss"]]
    assert shown == pytest.approx([*losses, losses[1] - losses[0]], abs=0.002)

    rows, reply = compared(client, QUICK, QUICK | {"law": "hoffmann", "tokens": "200B"})
    assert rows["Predicted loss"][2] == ""
    assert "do not compare" in reply["html"]


# A takes 6e20 / (8 x 989e12 x 0.4) s, which is 52.7 h or 2.19 days, and so costs $843.
@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({}, "A and B come out the same."),
        ({"price_per_gpu_hour": 4}, "A wins: it costs $843 (50%) less."),
        ({"gpus": 16}, "B wins: it finishes 1.1 days (50%) sooner."),
        (
            {"gpus": 16, "price_per_gpu_hour": 4},
            "Neither wins outright: A costs $843 (50%) less; B finishes 1.1 days (50%) sooner.",
        ),
        ({"gpus": 16, "days": 1}, "A wins: in B, the deadline of 1 day is missed by 2.33 h."),
        ({"params": "405B"}, "A wins: B does not fit in memory."),
        ({"gpus": "many"}, "Only A has a plan; B has none."),
        ({"tokens": "50B", "law": "hoffmann"}, "A and B do different work, so neither wins: B"),
    ],
)
def test_a_comparison_says_which_side_wins_and_by_how_much(client, change, verdict):
    assert compared(client, QUICK, QUICK | change)[1]["brief"].startswith(verdict)


@pytest.mark.parametrize("ending", ["html", "md"])
def test_a_saved_comparison_has_every_warning_of_both_sides(client, ending):
    pair = {"a": QUICK | {"params": "405B"}, "b": QUICK | {"budget": "$100"}}
    saved = client.post(f"/page/download/comparison.{ending}", json=pair).json()
    text = text_of(b64decode(saved["base64"]).decode()).replace("\\", "")
    for warning in ("Neither A nor B", "does not fit this cluster", "over the budget of $100"):
        assert warning in text


@pytest.mark.parametrize("form", ["plan.md", "plan.json", "plan.brief.html"])
def test_the_nearest_plan_is_saved_and_says_what_it_is(client, form):
    saved = client.post(f"/page/download/{form}", json={"params": "70B", "days": 0.01, "mfu": 0.4})
    assert "only the nearest plan: no cluster" in b64decode(saved.json()["base64"]).decode()


@pytest.mark.parametrize(
    "inputs",
    [
        {"params": "1B", "tokens": "1M", "gpus": 1, "mfu": 0.4, "goodput": 1},
        {"model": "gpt-2", "gpu": "tpu-v4", "gpus": 8, "days": 1, "start": "2027-03-01"},
        {"model": "gpt-2", "machine": "lumi", "budget_gpu_hours": 100, "execution": "ideal"},
        {"budget": "$10k", "price_per_gpu_hour": 2, "mfu": 0.4, "min_term_days": 7},
        {"params": "70B", "days": 0.01, "mfu": 0.4, "price_per_gpu_hour": 0},
        QLORA,
    ],
)
def test_every_chapter_is_written_for_unusual_plans_and_names_no_flag(client, inputs):
    reply = client.post("/page/answer", json=inputs).json()
    for key in set(reply["chapters"]) - {"rent"}:
        html = client.post(f"/page/chapter/{key}", json=inputs).json()["html"]
        assert "<h3>" in html or "<p" in html or "<table" in html, key
        assert re.findall(r"--[a-z][\w-]*|`", text_of(html + reply["html"])) == [], key


def test_a_launch_file_comes_with_the_files_that_it_names(client):
    inputs = QLORA | {"method": "full", "gpus": 8, "backend": "deepspeed", "zero": 3}
    saved = client.post("/page/download/launcher/trl", json=inputs).json()
    archive = ZipFile(BytesIO(b64decode(saved["base64"])))
    first, *others = archive.namelist()
    assert (saved["name"], bool(others)) == ("trl.zip", True)
    assert all(name in archive.read(first).decode() for name in others)


def test_no_field_names_a_flag_or_a_command(client):
    assert re.findall(r"--[a-z][\w-]*|`", text_of(client.get("/").text)) == []


@pytest.mark.parametrize("log", ["megatron.log", "torchtitan.log", "bridge.log", "restarted.log"])
def test_a_tracked_log_names_no_flag(client, log):
    files = {log: (ROOT / "examples/logs" / log).read_text()}
    html = client.post("/page/track", json={"files": files}).json()["html"]
    assert re.findall(r"--[a-z][\w-]*", text_of(html)) == []


def test_qlora_has_one_size_of_weights(client):
    html = client.post("/page/chapter/layouts", json=QLORA).json()["html"]
    (size,) = re.findall(r"Weights\s+([\d.]+)", text_of(html))
    # 6.98B weights in 4 bits and 1.05B in 16 make 5.2 GiB, before scales and adapters.
    assert 5.2 < float(size) < 6


def test_money_is_in_the_plans_currency_in_every_part(client):
    inputs = QUICK | {"currency": "EUR", "exchange_rate": 1.25}
    parts = [client.post(f"/page/{part}", json=inputs) for part in ("answer", "chapter/pictures")]
    html = unescape("".join(part.json()["html"] for part in parts))
    assert ("\N{EURO SIGN}843" in html, "$" in html) == (True, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_uploads_as_people_save_it(client, encoding):
    saved = CONFIG.replace("\n", "\r\n").encode(encoding)
    reply = client.post("/page/upload?name=config.json", content=saved).json()
    assert architecture_from_config(json.loads(reply["model"]), "").params == 124_439_808


@pytest.mark.parametrize("name", ["gpt-2", "deepseek-v3", "gemma-3-4b", "qwen3-next-80b-a3b"])
def test_only_the_shape_of_a_config_is_kept(name):
    assert name in preset_names()
    config = dict(find_preset(name).config)
    private = {"_name_or_path": "/home/me/otter", "auto_map": {"a": "otter--x"}, "otter_id": 7}
    for whole in (config, {"model_type": "llava", "text_config": config | private}):
        shape = shape_of(whole | private, name)
        assert "otter" not in json.dumps(shape)
        assert architecture_from_config(shape, name) == architecture_from_config(whole, name)


def test_an_adapter_keeps_its_base_and_not_the_path_to_it():
    base = {"base_model_name_or_path": "/home/me/otter/Llama-3.1-8B"}
    shape = shape_of(base | {"peft_type": "LORA", "r": 32, "target_modules": ["q_proj"]}, "")
    assert (shape["base_model_name_or_path"], shape["r"]) == ("llama-3.1-8b", 32)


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
