import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from oracles.launchers.plans import DENSE, MLA, MOE, named, planned
from sixnd.launchers.exporting import export


@pytest.mark.parametrize(
    "inputs", [DENSE, MOE, MLA, DENSE | {"gpus": 4, "method": "qlora"}], ids=named
)
@pytest.mark.parametrize("framework", ["megatron", "torchtitan", "deepspeed"])
def test_shellcheck_passes_the_scripts(inputs, framework):
    shellcheck = shutil.which("shellcheck", path=Path(sys.executable).parent) or "shellcheck"
    result = planned(framework, inputs | {"name": "it's $(x) `y`\nshellcheck \\"})
    has_own_script = framework == "megatron" and "method" not in inputs
    for target in ["slurm", "megatron"] if has_own_script else ["slurm"]:
        script = export(target, result).text
        checked = subprocess.run([shellcheck, "-"], input=script, capture_output=True, text=True)
        assert checked.returncode == 0, checked.stdout
