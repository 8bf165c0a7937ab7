import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

REFERENCE = Path(os.environ.get("SIXND_REFERENCE", Path(__file__).parents[2] / "shared"))


@pytest.fixture(scope="session")
def reference():
    """Files that may not be redistributed: published configs and the Chinchilla points."""
    if not REFERENCE.is_dir():
        pytest.skip("the reference files are absent; set SIXND_REFERENCE to their folder")
    return REFERENCE
