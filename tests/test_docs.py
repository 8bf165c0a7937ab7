import re
import runpy
from pathlib import Path

import pytest

DOCS = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "refresh.py"))
each_page = pytest.mark.parametrize("page", DOCS["PAGES"], ids=lambda page: page.name)


@each_page
def test_commands_run_and_print_what_the_page_shows(page, tmp_path):
    assert DOCS["refreshed"](page, tmp_path) == page.read_text("utf-8"), "run `make docs`"


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_guide_s_python_runs(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    guide = (DOCS["ROOT"] / "docs" / "guide.md").read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", guide, re.S)), {})
    assert "H100" in capsys.readouterr().out


def test_the_readme_s_headline_figures_are_those_of_the_accuracy_page():
    readme = (DOCS["ROOT"] / "README.md").read_text("utf-8").partition("## Accuracy")[2]
    accuracy = (DOCS["ROOT"] / "docs" / "accuracy.md").read_text("utf-8")
    headline = re.findall(r"\d+\.\d%", readme.partition("## Limits")[0])
    assert len(headline) > 3
    assert [figure for figure in headline if figure not in accuracy.split("<!-- /figures")[0]] == []
