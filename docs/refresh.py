"""Rewrite what the docs take from the code: the table of inputs and the output of commands."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from sixnd.messages import flag
from sixnd.scenario.fields import Choice, Number
from sixnd.scenario.inputs import GROUPS, INPUTS, Scenario

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").rglob("*.md")])
CONSOLE_BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```)", re.M | re.S)
COMMAND_AND_OUTPUT = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
INPUTS_TABLE = re.compile(r"(?<=<!-- inputs -->\n).*(?=<!-- /inputs -->)", re.S)


def refreshed(page, folder):
    """The page as it should read. Its commands run in `folder`, in order, and must succeed."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONUTF8": "1", "FORCE_COLOR": ""}

    def rerun(match):
        command, shown = match.groups()
        done = subprocess.run(
            command, shell=True, cwd=folder, env=environment, capture_output=True, encoding="utf-8"
        )
        if done.returncode and "error: " not in shown:
            raise RuntimeError(f"{page.name}: {command}\n{done.stderr}")
        return f"$ {command}\n{done.stdout + done.stderr if shown.strip() else shown}"

    text = CONSOLE_BLOCK.sub(
        lambda block: COMMAND_AND_OUTPUT.sub(rerun, block[0]), page.read_text("utf-8")
    )
    return INPUTS_TABLE.sub(lambda _: inputs_table(), text)


def inputs_table():
    lines = []
    for title, group in GROUPS.items():
        lines += [f"### {title}", "", "| Flag | Meaning | Default |", "|---|---|---|"]
        lines += [*map(_row, group.model_fields), ""]
    return "\n".join(lines)


def _row(name):
    input_, default = INPUTS[name], Scenario.model_fields[name].default
    meaning = input_.help
    if isinstance(input_, Choice):
        meaning += ": " + ", ".join(f"`{choice}`" for choice in input_.choices)
    if isinstance(input_, Number) and default is not None:
        default = input_.unit.show(default)
    source = f" ({input_.source})" if input_.source else ""
    return f"| `{flag(name)}` | {meaning} | {default or ''}{source} |".replace("$", r"\$")


if __name__ == "__main__":
    for page in PAGES:
        with tempfile.TemporaryDirectory() as scratch:
            page.write_text(refreshed(page, Path(scratch)), "utf-8")
