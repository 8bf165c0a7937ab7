"""GPUs by the names that drivers give them."""

import re

from sixnd.errors import InputError
from sixnd.hardware.accelerators import Accelerator, catalogue_accelerator


def known_gpu(driver_name: str | None) -> Accelerator | None:
    try:
        return catalogue_accelerator(driver_name) if driver_name else None
    except InputError:
        return None


def model_of(driver_name: str) -> str:
    """The part's short name: "H100 SXM" for "NVIDIA H100 80GB HBM3"."""
    gpu = known_gpu(driver_name)
    name = re.sub(r"(?<=SXM)\d| \(.*\)", "", gpu.name) if gpu else driver_name
    return name.removeprefix("NVIDIA ")
