import math
import os
import subprocess
import sys

import pytest

import sixnd
from sixnd.cli.main import COMMANDS

WORK = "plan --params 70B --tokens 15T --gpus 2048 "


def in_new_process(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=os.environ | environment
    )


@pytest.mark.parametrize(
    ("line", "causes"),
    [
        ("plan", ["say what to train"]),
        ("plan --params 70", ["just 70", "70B"]),
        (WORK + "--mfu 1.5", ["1.5%", "150%"]),
        (WORK + "--gpu-memory 80", ["80GB", "80GiB"]),
        (WORK + "--days 0", ["--days", "above zero"]),
        (WORK + "--days -3", ["above zero"]),
        (WORK + "--mfu nan", ["cannot read"]),
        (WORK + "--goodput 120%", ["limit of 100%"]),
        (WORK + "--mfu 0.4 --effective-tflops 400", ["--mfu and --effective-tflops"]),
        (WORK + "--active-params 80B", ["more than the total"]),
        (WORK + "--effective-tflops 1979", ["989", "sparsity"]),
        (WORK + "--tokens-per-s-per-gpu 1M", ["whole cluster"]),
        (WORK + "--gpu h1000", ["h100"]),
        (WORK + "--gpu a100 --precision fp8", ["does not support fp8"]),
        (WORK + "--precision bf61", ["bf16"]),
        (WORK + "--model gpt2", ["--model and --params"]),
        (WORK + "--sequence-len 8", ["--seq-len"]),
        (WORK + "--start 01/02/2027", ["2027-03-01"]),
        (WORK + "--show cots", ["cost"]),
        (WORK + "-o plan.doc", [".toml"]),
        ("plan --params 70B --gpus 1e9", ["limit of 10,000,000"]),
        ("plan --params 70B --gpus 2.5", ["whole number"]),
        ("plan --budget 1M --price-per-gpu-hour 0", ["price above zero"]),
        ("plan --gpus 8 --days 9 --tokens-per-s-per-gpu 900", ["--mfu"]),
        ("plan --model lama-3.1-70b", ["llama-3.1-70b"]),
        ("plan absent.toml", ["absent.toml"]),
        ("plna", ["plan"]),
        ("plan llama-3.1-70b", ["--model llama-3.1-70b"]),
        (WORK + "--global-batch 4M", ["sequences", "tokens"]),
    ],
)
def test_bad_input_gets_one_message_and_status_2(cli, line, causes):
    outcome = cli(line)
    assert (outcome.status, outcome.out, outcome.err.count("error:")) == (2, "", 1)
    for cause in causes:
        assert cause in outcome.err


@pytest.mark.parametrize(
    "line",
    [
        "plan --model llama-3.1-70b --tokens 15T --gpu h100 --days 60 --mfu 40%",
        "plan --model deepseek-v3 --tokens 15T --gpu gb200 --days 60 --confidence 90% --start "
        "2027-01-04",
        "plan --params 500B --active-params 30B --gpu rubin --name 'A title' --start 2027-01-04",
        "plan --budget $10M --gpu tpu-v7",
    ],
)
def test_the_answer_fits_one_screen(cli, line):
    lines = cli(line).out.splitlines()
    assert 10 < len(lines) <= 45
    assert max(map(len, lines)) <= 100


@pytest.mark.parametrize("speed", ["", "--mfu 40% --goodput 1"])
def test_every_subject_opens(cli, speed):
    outcome = cli(f"{WORK} {speed} --show all --explain")
    assert outcome.status == 0
    assert max(map(len, outcome.out.splitlines())) <= 100
    for title in ("Model state", "Other sizes", "Other networks", "Assumptions", "Working: cost"):
        assert title in outcome.out


def test_the_explanation_can_be_followed_with_a_calculator():
    functions = {
        "ceil": math.ceil,
        "floor": math.floor,
        "exp": math.exp,
        "ln": math.log,
        "sqrt": math.sqrt,
    }
    plan = sixnd.plan(params="70B", tokens="15T", days=60, mfu=0.4, goodput=0.9)
    steps = [
        step for step in plan.explanation if step.topic in ("Work", "Speed", "Schedule", "Site")
    ]
    assert len(steps) > 20
    for step in steps:
        by_hand = eval(step.values.replace(" x ", " * ").replace("^", "**"), functions)
        assert by_hand == pytest.approx(step.value, rel=2e-3), step.name


def test_the_explanation_covers_the_predicted_speed_and_memory(cli):
    out = cli(WORK + "--explain").out
    for line in ("Step time", "tokens_per_s_per_gpu = global_batch x", "Activations in flight"):
        assert line in out


def test_a_switch_takes_a_value_as_in_a_table_of_runs(cli):
    inputs = cli(WORK + "--mfu 0.4 --compile 0 --cuda-graphs 1 --tp-overlap --json").json["inputs"]
    assert (inputs["compile"], inputs["cuda_graphs"], inputs["tp_overlap"]) == (False, True, True)


def test_a_name_is_not_markup_in_the_terminal_or_a_notebook():
    plan = sixnd.plan(name="[red]<b>\x1b[2J", params="8B", gpus=8, mfu=0.4)
    assert str(plan).startswith("[red]<b> [2J")
    assert "[red]&lt;b&gt;" in plan._repr_html_()


def test_colour_obeys_no_color():
    line = ("-m", "sixnd", *WORK.split(), "--mfu", "0.4")
    assert "36m" in in_new_process(*line, FORCE_COLOR="1", NO_COLOR="", TERM="xterm").stdout
    assert "36m" not in in_new_process(*line, FORCE_COLOR="1", NO_COLOR="1", TERM="xterm").stdout


def test_plan_loads_no_heavy_library():
    imports = in_new_process("-X", "importtime", "-m", "sixnd", *WORK.split()).stderr
    assert "numpy" in imports
    for heavy in ("scipy", "plotly", "jinja2", "fastapi", "huggingface_hub", "xlsxwriter"):
        assert heavy not in imports


def test_shell_completion_knows_flags_and_their_values():
    def completed(words):
        count = str(len(words.split()) - 1)
        asked = {"_SIXND_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": count}
        return in_new_process("-m", "sixnd", **asked).stdout.split()

    assert completed("sixnd plan --seq-") == ["--seq-len"]
    assert "h100-sxm" in completed("sixnd plan --gpu h1")
    assert "deepseek-v3" in completed("sixnd plan --model deep")


def test_version(cli):
    assert cli("--version").out == f"sixnd {sixnd.__version__}\n"


def test_a_terminal_without_a_character_gets_a_stand_in():
    line = ("-m", "sixnd", *WORK.split(), "--mfu", "0.4", "--name", "模型", "--show", "memory")
    assert in_new_process(*line, PYTHONIOENCODING="ascii").stdout.startswith("??")


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_shows_no_type_for_a_switch_and_no_doubled_brackets(cli, command):
    text = cli(f"{command} --help").out
    assert "--help" in text
    assert not any(noise in text for noise in ("<bool>", "[[", "...]..."))
