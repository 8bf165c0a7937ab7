"""What the header of a file from `sixnd export` says: the GPU, and the command that starts it."""

import re
import shlex

from sixnd.configs.documents import File
from sixnd.configs.keys import Setting
from sixnd.hardware.accelerators import accelerators

_SIGN = re.compile(r'^# Written by sixnd|^ +"_sixnd":', re.MULTILINE)
_RUN = re.compile(r" tokens on [\d,]+ x ([^,\n]{1,80}), about ")
_COMMAND = re.compile(r"^#   ((?:trl|axolotl) .*)\bFILE\b(.*)$", re.MULTILINE)


def planned_gpu(file: File) -> Setting | None:
    run = _SIGN.search(file.text) and _RUN.search(file.text)
    named = (gpu.id for gpu in accelerators() if run and gpu.name == run[1])
    return next((Setting(gpu, "the header", file.name) for gpu in named), None)


def start_command(file: File) -> File | None:
    """As a script. It has the GPU count, for which a YAML config has no key."""
    found = _COMMAND.search(file.text) if _SIGN.search(file.text) else None
    return found and File(file.name, found[1] + shlex.quote(file.name) + found[2])
