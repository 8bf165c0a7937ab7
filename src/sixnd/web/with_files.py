"""The commands that read files. A request holds their contents; a name is only a label."""

from base64 import b64decode
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from sixnd.errors import InputError, printable, quoted, within
from sixnd.files import mapping_of, names_only
from sixnd.planner.commands.check import check
from sixnd.planner.results.check import Check
from sixnd.scenario.fields import Reference
from sixnd.scenario.inputs import INPUTS, Scenario
from sixnd.tracking.options import plan_among
from sixnd.tracking.tracker import TrackReport, track_files
from sixnd.web.admission import MAX_FILES_BYTES
from sixnd.web.guard import check_references, checked_plan_file
from sixnd.web.protocol import Options, RunOptions

MAX_FILES = 64
MAX_FILE_BYTES = MAX_FILES_BYTES * 7 // 10  # Base64 adds a third


class FileOptions(Options):
    files: dict[str, str | dict[Literal["base64"], str]] = Field(
        {},
        max_length=MAX_FILES,
        description='Each file\'s name and its text; for other bytes, {"base64": "..."}',
    )

    @property
    def contents(self) -> dict[str, bytes]:
        if not self.files:
            raise InputError('files is empty. Give each as "name": "its text".', "files")
        return {printable(name): _bytes_of(name, each) for name, each in self.files.items()}


class TrackOptions(FileOptions, RunOptions):
    plan: dict[str, Any] | None = Field(None, description="A plan to hold the run against")
    run: str | None = Field(None, description="One run of a W&B export")


def checked(asked: FileOptions) -> Check:
    _check_inputs(asked)
    return check(asked.contents, **asked.inputs)


def tracked(asked: TrackOptions) -> TrackReport:
    contents = asked.contents
    logs, plan = plan_among(list(contents), asked.plan)
    if isinstance(plan, str):
        plan = mapping_of(contents[plan], plan)
    if isinstance(plan, Mapping):
        with within("the plan"):
            checked_plan_file(plan)
    _check_inputs(asked)
    with names_only(contents):
        return track_files(logs, plan, asked.phase_name, asked.run, asked.inputs)


def _check_inputs(asked: FileOptions) -> None:
    """Only the names: the other inputs may make sense only with what the files say."""
    named = {
        name: value
        for name, value in asked.inputs.items()
        if name not in INPUTS or isinstance(INPUTS[name], Reference)
    }
    check_references(Scenario.of(named))


def _bytes_of(name: str, content: str | dict[Literal["base64"], str]) -> bytes:
    if isinstance(content, str):
        return content.encode()
    try:
        return b64decode(content.get("base64", ""), validate=True)
    except ValueError:
        raise InputError(f"the base64 of {quoted(name)} is not valid.", "files") from None
