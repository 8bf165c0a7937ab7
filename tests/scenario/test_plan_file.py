import json
import os
import tomllib
from pathlib import Path

import pytest

import sixnd
from sixnd import InputError

TEXT = 'params = "70B"\ntokens = "15T"\ngpus = 2048\nmfu = "38%"\ngoodput = 1\n'
DAYS = pytest.approx(94.736, rel=1e-4)
CONFIG = {"model_type": "gpt2", "n_inner": None}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["plan.toml", "plan.json"])
def test_what_is_saved_gives_the_same_plan(cli, name):
    line = (
        "plan --params 70.123B --days 8w --mfu 110% --precision fp8 --gpu-memory 80GiB --start "
        "2027-03-01"
    )
    first = cli(f"{line} --no-compile --json -o {name}").json
    assert cli(f"plan {name} --json").json == first


def test_a_saved_file_holds_the_inputs_alone_as_people_write_them(cli):
    cli("plan --params 7e10 --tokens 15000B --gpus 2,048 --mfu 0.38 --goodput 1 -o plan.toml")
    assert tomllib.loads(Path("plan.toml").read_text()) == {
        "format_version": 1,
        "params": "70B",
        "tokens": "15T",
        "gpus": 2048,
        "mfu": "38%",
        "goodput": "100%",
    }


def test_flags_override_the_file_and_its_other_way_to_say_the_same():
    Path("plan.toml").write_text(TEXT)
    assert sixnd.plan("plan.toml", gpus=4096).cluster.gpus == 4096
    assert sixnd.plan("plan.toml", effective_tflops=989).speed.mfu == 1
    assert sixnd.plan("plan.toml", model="gpt-3-175b").work.params > 170e9
    assert sixnd.plan("plan.toml", gpus="auto", days=14).cluster.nodes == 1733


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_as_windows_saves_it(encoding):
    Path("plan.toml").write_text('Name = "Café"\n' + TEXT, encoding, newline="\r\n")
    plan = sixnd.plan("plan.toml")
    assert (plan.name, plan.schedule.days) == ("Café", DAYS)


def test_paths_start_at_the_file(cli):
    Path("config.json").write_text(json.dumps(CONFIG))
    Path("plans").mkdir()
    cli("plan --model config.json --gpus 8 --mfu 0.4 -o plans/plan.toml")
    assert 'model = "../config.json"' in Path("plans/plan.toml").read_text()
    assert sixnd.plan("plans/plan.toml").work.params == 124_439_808
    os.chdir("plans")
    assert sixnd.plan("plan.toml").work.params == 124_439_808


def test_an_inline_config_is_saved_whole():
    sixnd.save(sixnd.plan(model=CONFIG, gpus=8, mfu=0.4), "plan.toml")
    assert sixnd.plan("plan.toml").scenario.model == CONFIG


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("params = 70B", "not valid TOML"),
        ('{"gpus": 8, "gpus": 16}', "twice"),
        (TEXT + "sequence_len = 8", "Did you mean .*seq_len"),
        (TEXT + "format_version = 2", "Upgrade"),
        (TEXT + "format_version = 0", "must be 1"),
        (TEXT + "margin = 0.2", "phases"),
        (json.dumps(CONFIG), "--model"),
        ("#" * 6_000_000, "limit"),
    ],
    ids=lambda value: value[-20:],
)
def test_bad_files_name_themselves_and_the_cause(content, cause):
    Path("plan.toml").write_text(content)
    with pytest.raises(InputError, match=f"plan.toml.*{cause}"):
        sixnd.plan("plan.toml")


def test_a_failed_save_leaves_the_old_file(monkeypatch):
    Path("plan.toml").write_text(TEXT)

    def full_disk(self, data):
        with self.open("wb") as file:
            file.write(data[:5])
        raise OSError(28, "No space left on device")

    plan = sixnd.plan("plan.toml", gpus=8)
    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(InputError, match="No space"):
        sixnd.save(plan, "plan.toml")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("plan.toml", TEXT)]


@pytest.mark.parametrize("model", ["config.json", "."])
def test_an_output_never_replaces_an_input(cli, model):
    Path("config.json").write_text(json.dumps(CONFIG))
    assert cli(f"plan --model {model} --gpus 8 --mfu 0.4 -o config.json").status == 2
    assert json.loads(Path("config.json").read_text()) == CONFIG
