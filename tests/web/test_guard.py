"""A request reaches no file and no network, and asks for a bounded amount of work."""

import gzip
import json
from base64 import b64encode

import huggingface_hub
import pytest

from sixnd.architecture.presets import find_preset
from sixnd.scenario.fields import Reference
from sixnd.scenario.inputs import INPUTS
from sixnd.web import admission
from sixnd.web.admission import MAX_BODY_BYTES
from sixnd.web.guard import MAX_LAYOUTS, MAX_PHASES, MAX_SWEEP_POINTS

RUN = {"model": "llama-3.1-8b", "tokens": "100B", "gpus": 16}
AXOLOTL = "base_model: llama-3.1-8b\nadapter: lora\nsequence_len: 512\nmicro_batch_size: 1\n"
LOG = "".join(f"iter {step}: loss 2.5, time 400.00ms, mfu 40.00%\n" for step in range(1, 6))
REFERENCES = [name for name, input_ in INPUTS.items() if isinstance(input_, Reference)]
PATHS = [
    *("/api/plan", "/api/layouts", "/api/scale", "/api/model"),
    *("/api/export/slurm", "/api/download/toml", "/page/chapter/cost", "/page/upload"),
    *("/api/rent", "/page/download/plan.toml"),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The server's folder holds a small model under many names, and the Hub is a trap."""
    config = json.dumps(dict(find_preset("gpt-2").config))
    (tmp_path / "llama-3.1-8b").mkdir()
    for name in ("private.json", "private", "llama-3.1-8b/config.json", "h100", "kaplan"):
        (tmp_path / name).write_text(config)
    monkeypatch.chdir(tmp_path)
    fetched = []
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *asked: fetched.append(asked))
    yield tmp_path
    assert fetched == []


def bodies_with(name, value):
    for path in PATHS:
        yield path, RUN | {name: value}
    yield "/api/check", {"files": {"job.yml": AXOLOTL}, name: value}
    yield "/api/track", {"files": {"a.log": LOG}, name: value}
    yield "/api/track", {"files": {"a.log": LOG}, "plan": RUN | {name: value}}
    yield "/api/track", {"files": {"a.log": LOG, "plan.toml": f"{name} = '{value}'"}}
    yield "/api/plan", RUN | {"phases": [{"name": "one"}, {"name": "two", name: value}]}
    yield "/api/sweep", RUN | {"vary": {name: [value]}}
    yield "/api/sweep", RUN | {"vary": [f"--{name}={value}"]}
    yield "/api/plan", {"flops": 1e21, f"--{name.upper()}": value}


@pytest.mark.parametrize("name", REFERENCES)
def test_no_input_names_a_file_or_a_hub_model(client, folder, name):
    for value in (str(folder / "private.json"), "private", "./llama-3.1-8b", "someone/model"):
        for path, body in bodies_with(name, value):
            response = client.post(path, json=body)
            assert (response.status_code, response.json()["field"]) == (400, name), (path, body)


@pytest.mark.parametrize("name", REFERENCES)
def test_a_refusal_does_not_tell_whether_the_file_exists(client, folder, name):
    def replies():
        bodies = (RUN | {name: value} for value in ("private", "private.json"))
        return [client.post("/api/plan", json=body).json() for body in bodies]

    with_files = replies()
    (folder / "private").unlink()
    (folder / "private.json").unlink()
    assert replies() == with_files


def test_a_file_does_not_stand_in_for_a_preset(client, cli):
    assert (
        cli("model llama-3.1-8b --json").json["params"] < 1e9
    )  # the command line takes the folder
    body = RUN | {"gpu": "h100", "law": "kaplan"}
    plan = client.post("/api/plan", json=body).json()
    swept = client.post("/api/sweep", json=body | {"vary": "gpus=16"}).json()["plans"][0]
    model = client.post("/api/model", json={"model": "llama-3.1-8b"}).json()
    assert plan["work"]["params"] == swept["work"]["params"] == model["params"] == 8_030_261_248
    assert "8.03B" in client.post("/page/answer", json=body).json()["html"]


@pytest.mark.parametrize("name", ["private.json", "-", ".", "*.json", "{folder}/private.json"])
def test_a_files_name_is_only_a_label(client, folder, name):
    name = name.format(folder=folder)
    report = client.post("/api/track", json={"files": {name: LOG}}).json()
    assert (report["files"], report["measured"]["step_time_s"]) == ([name], pytest.approx(0.4))


def test_a_config_reaches_no_file_that_it_names(client, cli, folder):
    (folder / "zero.json").write_text('{"zero_optimization": {"stage": 3}}')
    (folder / "job.yml").write_text(config := AXOLOTL + "deepspeed: zero.json\n")
    assert cli("check job.yml --gpus 2 --json").json["read"]["zero"] == 3

    def reply(text):
        return client.post("/api/check", json={"files": {"job.yml": text}, "gpus": 2}).json()

    texts = (config, AXOLOTL, AXOLOTL.replace("llama-3.1-8b", "private.json"))
    with_files = [*map(reply, texts)]
    for name in ("zero.json", "private.json", "llama-3.1-8b/config.json"):
        (folder / name).unlink()
    assert [*map(reply, texts)] == with_files


def test_a_log_may_be_large_but_not_unpack_without_end(client, monkeypatch):
    long = LOG + "a line that is no step\n" * 50_000
    assert len(long) > MAX_BODY_BYTES
    assert client.post("/api/track", json={"files": {"a.log": long}}).status_code == 200
    packed = {"files": {"a.gz": {"base64": b64encode(gzip.compress(long.encode() * 3)).decode()}}}
    monkeypatch.setattr(admission, "MAX_TEXT_BYTES", 2 * 10**6)
    assert "limit of 2 MB" in client.post("/api/track", json=packed).json()["error"]


def test_gpus_and_static_files_go_by_name_only(client):
    assert client.get("/api/gpus?name=private.json").json()["error"].startswith("unknown GPU")
    kept = {"If-None-Match": client.get("/static/page.js").headers["ETag"]}
    assert client.get("/static/page.js", headers=kept).status_code == 304
    for name in ("private.json", "..%2Fpage.py", "page.html"):
        assert client.get(f"/static/{name}").status_code == 404


def test_a_large_body_is_refused_with_or_without_a_length(client):
    body = json.dumps(RUN).encode().ljust(MAX_BODY_BYTES)
    assert client.post("/api/plan", content=body).status_code == 200
    for content in (body + b" ", iter([body, b" "])):
        response = client.post("/api/plan", content=content)
        assert (response.status_code, "1 MB" in response.json()["error"]) == (413, True)


@pytest.mark.parametrize(
    ("path", "name", "value", "limit"),
    [
        ("sweep", "vary", {"seed": list(range(MAX_SWEEP_POINTS + 1))}, MAX_SWEEP_POINTS),
        ("plan", "phases", [{}] * (MAX_PHASES + 1), MAX_PHASES),
        ("layouts", "top", MAX_LAYOUTS + 1, MAX_LAYOUTS),
    ],
)
def test_work_is_capped(client, path, name, value, limit):
    response = client.post(f"/api/{path}", json=RUN | {name: value})
    assert (response.status_code, response.json()["field"]) == (400, name)
    assert str(limit) in response.json()["error"]
