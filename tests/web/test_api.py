import io
import json
import re
import signal
import socket
import subprocess
import sys
import zipfile
from base64 import b64encode
from pathlib import Path

import httpx
import pytest

from sixnd.architecture.presets import find_preset
from sixnd.scenario.inputs import INPUTS

RUN = {"model": "llama-3.1-8b", "tokens": "100B", "gpus": 16}
FLAGS = "--model llama-3.1-8b --tokens 100B --gpus 16"
TUNE = {"model": "llama-3.2-1b", "method": "lora", "examples": "1k"}
TUNE_FLAGS = "--model llama-3.2-1b --method lora --examples 1k"
ROOT = Path(__file__).parents[2]


def message_of(outcome):
    return outcome.err.removeprefix("error: ").replace("\n       ", "\n").rstrip()


@pytest.mark.parametrize(
    ("path", "body", "line"),
    [
        ("plan", RUN, f"plan {FLAGS}"),
        ("plan", RUN | {"show": "sizes,cost"}, f"plan {FLAGS} --show sizes,cost"),
        ("sweep", RUN | {"vary": {"gpu": ["h100", "b200"]}}, f"sweep {FLAGS} --vary gpu=h100,b200"),
        ("layouts", RUN | {"top": 3}, f"layouts {FLAGS} --top 3"),
        ("scale", {"flops": 1e24}, "scale --flops 1e24"),
        ("model", {"model": "deepseek-v3", "seq_len": "8k"}, "model deepseek-v3 --seq-len 8k"),
        ("model", {"params": "30B"}, "model --params 30B"),
        ("model", None, "model"),
        ("gpus", None, "gpus"),
        ("gpus?name=h100&name=b200", None, "gpus h100 b200"),
        ("rent", TUNE | {"gpu": "l40s"}, f"rent {TUNE_FLAGS} --gpu l40s"),
        ("export/megatron", RUN, f"export megatron {FLAGS}"),
    ],
)
def test_an_endpoint_gives_the_json_of_its_command(client, cli, path, body, line):
    response = client.request("POST" if body else "GET", f"/api/{path}", json=body)
    assert response.status_code == 200, response.text
    untimed = {"search_seconds": None}
    assert response.json() | untimed == cli(f"{line} --json").json | untimed


@pytest.mark.parametrize(("gpu", "status", "exit_status"), [("l40s", 200, 0), ("t4", 422, 3)])
def test_check_takes_contents(client, cli, monkeypatch, gpu, status, exit_status):
    monkeypatch.chdir(ROOT / "tests/configs/cases/axolotl-qlora")
    body = {"files": {"qlora.yml": Path("qlora.yml").read_text()}, "gpu": gpu, "seq_len": 3072}
    response = client.post("/api/check", json=body)
    outcome = cli(f"check qlora.yml --gpu {gpu} --seq-len 3072 --json")
    assert (response.status_code, outcome.status) == (status, exit_status)
    assert json.loads(outcome.out).items() <= response.json().items()


def test_track_takes_contents_as_text_or_bytes(client, cli, monkeypatch):
    monkeypatch.chdir(ROOT / "examples/logs")
    log = {"base64": b64encode(Path("megatron.log").read_text().encode("utf-16")).decode()}
    files = {"megatron.log": log, "plan.toml": Path("plan.toml").read_text()}
    reply = client.post("/api/track", json={"files": files}).json()
    assert reply == cli("track megatron.log plan.toml --json").json
    assert reply["against_plan"]


@pytest.mark.parametrize("route", ["check", "track"])
@pytest.mark.parametrize("files", [{}, ["train.log"], "job.yml", {"a": {"base64": "?"}}, {"a": 1}])
def test_files_are_contents_and_never_paths(client, route, files):
    response = client.post(f"/api/{route}", json={"files": files})
    assert (response.status_code, response.json()["field"]) == (400, "files")


def test_a_worked_example(client):
    body = {"params": "70B", "tokens": "15T", "gpus": 4096, "mfu": 0.4, "goodput": 1}
    days = client.post("/api/plan", json=body).json()["schedule"]["days"]
    assert days == pytest.approx(6 * 70e9 * 15e12 / (4096 * 989e12 * 0.4) / 86_400)


def test_a_config_is_taken_inline(client):
    config = dict(find_preset("llama-3.1-8b").config)
    plan = client.post("/api/plan", json=RUN | {"model": config}).json()
    assert plan["work"]["params"] == 8_030_261_248  # as Meta publishes it


def test_phases_give_totals_and_one_can_be_picked(client):
    body = RUN | {"mfu": 0.4, "phases": [{"name": "a", "runs": 2}, {"name": "b", "tokens": "1B"}]}
    assert client.post("/api/plan", json=body).json()["totals"]["tokens"] == 201e9
    assert client.post("/api/plan", json=body | {"phase": 2}).json()["work"]["tokens"] == 1e9


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tokens", "lots"),
        ("gpus", "-3"),
        ("gpu", "h101"),
        ("model", "lama-3.1-8b"),
        ("law", "chinchila"),
        ("precision", "nvfp4"),
        ("effective_tflops", "1979"),
    ],
)
def test_bad_input_has_the_message_of_the_command_line(client, cli, name, value):
    response = client.post("/api/plan", json=RUN | {name: value})
    outcome = cli(f"plan {FLAGS} --{name.replace('_', '-')}={value}")
    assert (response.status_code, outcome.status) == (400, 2)
    assert response.json() == {"error": message_of(outcome), "field": name}


def test_no_plan_comes_with_the_nearest(client, cli):
    response = client.post("/api/plan", json={"params": "70B", "days": 0.01, "mfu": 0.4})
    outcome = cli("plan --params 70B --days 0.01 --mfu 0.4 --json")
    assert (response.status_code, outcome.status) == (422, 3)
    assert response.json() == json.loads(outcome.out) | {"field": None}
    assert response.json()["schedule"]["days"] > 0.01


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty"),
        (b"{", "not valid JSON"),
        (b"[1]", "keys and values"),
        (b'{"params": NaN}', "--params"),
        (b'{"params": 1e999}', "--params"),
        (b'{"gpus": 1, "gpus": 2}', "twice"),
        (b'{"token": "1T"}', "Did you mean tokens"),
        (b'{"params": "1B", "name": "\\ud800"}', "Unicode"),
        (b'{"params": "1B", "show": 3}', "show"),
        (b'{"model": {"model_type": "nope"}}', "not supported"),
        (b'{"model": ' + b"[" * 100 + b"]" * 100 + b"}", "nested"),
    ],
)
def test_a_malformed_body_is_refused_with_its_cause(client, body, cause):
    response = client.post("/api/plan", content=body)
    assert response.status_code == 400
    assert cause in response.json()["error"]


@pytest.mark.parametrize(
    ("form", "mark"),
    [
        ("brief.html", "<!doctype html>"),
        ("md", "# Training"),
        ("toml", "gpus = 16"),
        ("json", '"work"'),
    ],
)
def test_downloads(client, form, mark):
    response = client.post(f"/api/download/{form}", json=RUN | {"mfu": 0.4})
    assert response.headers["content-disposition"] == f'attachment; filename="plan.{form}"'
    assert mark in response.text


def test_the_workbook_downloads_and_an_unknown_form_does_not(client):
    workbook = client.post("/api/download/xlsx", json=RUN).content
    assert "xl/workbook.xml" in zipfile.ZipFile(io.BytesIO(workbook)).namelist()
    unknown = client.post("/api/download/pdf", json=RUN)
    assert (unknown.status_code, "xlsx" in unknown.json()["error"]) == (404, True)


def test_openapi_describes_the_scenario_and_its_examples_work(client):
    response = client.get("/openapi.json")
    schemas, paths = response.json()["components"]["schemas"], response.json()["paths"]
    assert INPUTS.keys() - schemas["Scenario"]["properties"].keys() == {"calibration", "models"}
    assert set(re.findall(r'"\$ref":"#/components/schemas/(\w+)"', response.text)) <= schemas.keys()
    assert response.text.count('"$ref"') == response.text.count("#/components/schemas/")
    for path in ("/api/plan", "/api/sweep", "/api/model"):
        example = paths[path]["post"]["requestBody"]["content"]["application/json"]["example"]
        assert client.post(path, json=example).status_code == 200


JSON_TYPES = {"null": type(None), "boolean": bool, "integer": int, "number": int | float}
JSON_TYPES |= {"string": str, "array": list, "object": dict}


def fits(value, schema, schemas):
    if "$ref" in schema:
        return fits(value, schemas[schema["$ref"].rpartition("/")[2]], schemas)
    if "anyOf" in schema:
        return any(fits(value, each, schemas) for each in schema["anyOf"])
    if not isinstance(value, JSON_TYPES.get(schema.get("type"), object)):
        return False
    if "items" in schema:
        return all(fits(item, schema["items"], schemas) for item in value)
    if keys := schema.get("properties"):
        is_whole = set(schema["required"]) <= value.keys() <= keys.keys()
        return is_whole and all(fits(value[key], keys[key], schemas) for key in value)
    inner = schema.get("additionalProperties")
    return not inner or all(fits(item, inner, schemas) for item in value.values())


def test_each_reply_is_as_openapi_describes_it(client):
    description = client.get("/openapi.json").json()
    schemas = description["components"]["schemas"]
    for path, methods in description["paths"].items():
        for method, route in methods.items():
            if "download" in path:
                continue
            asked = route.get("requestBody", {}).get("content", {}).get("application/json", {})
            body = asked.get("example", {}) | ({"show": "all"} if path == "/api/plan" else {})
            reply = client.request(method, path.format(target="slurm"), json=body or None).json()
            schema = route["responses"]["200"]["content"]["application/json"]["schema"]
            assert fits(reply, schema, schemas), path
            assert not fits(reply | {"format_version": "1"}, schema, schemas), path


def test_serve_listens_on_this_machine_and_stops_quietly():
    command = [sys.executable, "-m", "sixnd", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", process.stderr.readline())[0]
            with httpx.Client(base_url=address, timeout=30, trust_env=False) as http:
                assert "<form" in http.get("").text
                assert http.get("", headers={"Host": "planner.example"}).status_code == 403
                # Nothing is cached yet, so the package's own data must load inside a request.
                assert http.post("api/plan", json=RUN | {"machine": "lumi"}).status_code == 200
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
            assert process.stderr.read() == ""
        finally:
            process.kill()


def test_a_port_in_use_is_a_message(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = cli(f"serve --port {taken.getsockname()[1]}")
    assert outcome.status == 2
    assert "--port" in outcome.err
