import json
import os
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

REFERENCE = Path(os.environ.get("SIXND_REFERENCE", Path(__file__).parents[2] / "shared"))


@pytest.fixture(scope="session")
def reference():
    """Files that may not be redistributed: published configs and the Chinchilla points."""
    if not (REFERENCE / "models" / "expected.csv").is_file():
        pytest.skip("the reference files are absent; set SIXND_REFERENCE to their folder")
    return REFERENCE


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run a command line, given without the leading `sixnd`."""
    from sixnd.cli.main import run

    def call(line):
        status = run(shlex.split(line) if isinstance(line, str) else [str(word) for word in line])
        return Outcome(status, *capsys.readouterr())

    return call
