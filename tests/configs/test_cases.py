"""Whole configs and scripts in each format, with what they mean."""

import json
import tomllib
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("cases")
CASES = tomllib.loads((FOLDER / "cases.toml").read_text())["case"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, cli, monkeypatch):
    monkeypatch.chdir(FOLDER)
    before = set(FOLDER.rglob("*"))
    outcome = cli(case["run"] + " --json")
    assert set(FOLDER.rglob("*")) == before
    if "refused" in case:
        assert outcome.status == 2
        assert case["refused"].lower() in outcome.err.lower()
        return
    assert outcome.status in (0, 3), outcome.err
    result = json.loads(outcome.out)
    assert {key: result["read"][key.removeprefix("read.")] for key in case["expect"]} == case[
        "expect"
    ]
    assert outcome.status == (0 if result["memory"]["fits"] else 3)
    assert result["memory"]["peak_bytes"] > 0  # the layout is legal
