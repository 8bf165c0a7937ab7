"""Run an exported script against stand-ins for torchrun and Slurm, which record their calls."""

import json
import shlex
import subprocess
import sys

_RECORDER = """#!{python} -IS
import json, os, sys
with open({log!r}, "a") as log:
    print(json.dumps([os.path.basename(sys.argv[0]), sys.argv[1:], dict(os.environ)]), file=log)
"""
_SLURM = {
    "SLURM_JOB_ID": "42",
    "SLURM_JOB_NODELIST": "gpu[01-02]",
    "SLURM_CPUS_ON_NODE": "96",
    "MASTER_ADDR": "first-node",
}


class Sandbox:
    """`behaviours` maps a command to the Bash that it runs after recording its call."""

    def __init__(self, folder, **behaviours):
        self.folder, self.log = folder, folder / "calls.jsonl"
        self.log.write_text("")
        (folder / "bin").mkdir(exist_ok=True)
        (folder / "record").mkdir(exist_ok=True)
        usual = {
            "torchrun": "",
            "scancel": "",
            "squeue": "echo $(($(date +%s) + 3630))",  # the job's end, an hour from now
            "srun": 'while [[ $1 == --* ]]; do shift; done; exec "$@"',
            "scontrol": '[[ $1 != show ]] || printf "gpu01\\ngpu02\\n"',
        }
        for name, behaviour in (usual | behaviours).items():
            recorder, command = folder / "record" / name, folder / "bin" / name
            recorder.write_text(_RECORDER.format(python=sys.executable, log=str(self.log)))
            command.write_text(f'#!/bin/bash\n{shlex.quote(str(recorder))} "$@"\n{behaviour}\n')
            recorder.chmod(0o755)
            command.chmod(0o755)

    def run(self, script, *arguments, **environment):
        (self.folder / "script.sh").write_text(script)
        return subprocess.run(
            ["bash", "script.sh", *arguments],
            cwd=self.folder,
            env={"PATH": f"{self.folder / 'bin'}:/usr/bin:/bin"} | _SLURM | environment,
            capture_output=True,
            text=True,
            timeout=30,
        )

    def calls(self, command):
        """The arguments and the environment of each call."""
        lines = map(json.loads, self.log.read_text().splitlines())
        return [(words, environment) for name, words, environment in lines if name == command]


def torchrun_call(script, folder, *arguments):
    sandbox = Sandbox(folder)
    finished = sandbox.run(script, *arguments)
    assert finished.returncode == 0, finished.stderr
    (call,) = sandbox.calls("torchrun")
    return call
