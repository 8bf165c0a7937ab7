"""The accelerator that a name or a path stands for."""

import os
from pathlib import Path

from sixnd.files import may_open_files
from sixnd.hardware.accelerators import Accelerator, catalogue_accelerator, is_catalogued
from sixnd.hardware.custom import read_accelerator


def find_accelerator(name: str | Path) -> Accelerator:
    """A part of the catalogue, or the one that a user's file describes."""
    text = str(name)
    if not may_open_files():
        return catalogue_accelerator(text)
    is_path = isinstance(name, Path) or text.lower().endswith((".toml", ".json"))
    # os.path.isfile, unlike Path.is_file, takes any text without raising.
    if is_path or (not is_catalogued(text) and os.path.isfile(text)):  # noqa: PTH113
        return read_accelerator(Path(os.path.expanduser(text)))  # noqa: PTH111
    return catalogue_accelerator(text)
