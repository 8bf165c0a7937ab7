import pickle

import pytest

import sixnd
from sixnd.errors import InputError, within
from sixnd.files import read_text
from sixnd.messages import Message, flag, joined, worded
from sixnd.views.render.html import inline


def keyword(mention):
    return f"{mention.name}={mention.value}"


def test_a_message_is_the_command_line_s_string():
    message = Message("{:.0%} of {} needs {--seq-len 4096}.", 0.5, "it")
    assert message == "50% of it needs --seq-len 4096."
    assert worded(message, keyword) == "50% of it needs seq_len=4096."


def test_a_user_s_text_is_never_taken_for_an_input():
    message = Message("{} lacks {--gpus}", "a --days {b} <i>")
    assert inline(message).startswith("a --days {b} &lt;i&gt; lacks <span")
    assert inline(message).endswith(">GPUs</span>")


def test_inputs_stay_values_through_joining_errors_and_pickling():
    message = "Give " + joined([flag("tp", 2), flag("compile", False)], " or ") + "."
    with pytest.raises(InputError) as caught, within("plan.toml"):
        raise InputError(message)
    copy = pickle.loads(pickle.dumps(caught.value.message))
    assert copy == "plan.toml: Give --tp 2 or --no-compile."
    assert worded(copy, keyword) == "plan.toml: Give tp=2 or no_compile=."


@pytest.mark.parametrize(
    "inputs",
    [
        {"model": "llama-3.1-70b", "tokens": "15T", "days": 60},
        {"params": "70B", "gpus": 8, "mfu": 0.9, "tp": 2, "budget": 10, "tokens": "1T"},
        {"model": "deepseek-v3", "tokens": "1T", "gpus": 16384, "gpu": "l40s"},
    ],
)
def test_no_note_has_a_flag_as_plain_text(inputs):
    notes = sixnd.plan(**inputs).notes
    assert any("--" in note for note in notes)
    assert [note for note in notes if "--" in inline(note)] == []


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
def test_text_reads_the_same_in_each_encoding(encoding, tmp_path):
    text = 'name = "Zürich, €3"\ngpus = 8\n'
    (tmp_path / "plan.toml").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "plan.toml") == text
