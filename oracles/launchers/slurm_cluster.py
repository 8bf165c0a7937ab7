"""A real Slurm of one node, in namespaces of its own: it sees only loopback, and dies as one."""

import shlex
import subprocess
import time
from contextlib import contextmanager

import psutil

from oracles.launchers.starting import TIMEOUT_S, environment

GPUS = 4
_CONFIG = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5  # a requeued job waits this long; by default, two minutes
SchedulerParameters=sched_interval=1,batch_sched_delay=0
MessageTimeout=60
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=3600
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs={cpus} Gres=gpu:{gpus}
PartitionName=all Nodes=localhost Default=YES
"""
# Name look-ups fail on a host that has no address but 127.0.0.1.
_START = """\
ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost || exit
slurmctld -D &
slurmd -D &
wait"""
_ENDS = ("COMPLETED", "FAILED", "TIMEOUT", "CANCELLED", "NODE_FAIL")


class Cluster:
    def __init__(self, folder, process):
        self.folder, self.process = folder, process

    def call(self, *command, folder=None, **variables):
        spaces = [
            f"--target={self.process.children()[0].pid}",
            "--net",
            "--uts",
            "--pid",
            "--mount",
        ]
        script = f"cd {shlex.quote(str(folder or self.folder))} && {shlex.join(map(str, command))}"
        finished = subprocess.run(
            ["nsenter", *spaces, "sh", "-c", script],
            env=environment(SLURM_CONF=str(self.folder / "slurm.conf"), **variables),
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )
        assert finished.returncode == 0, finished.stderr
        return finished.stdout.strip()

    def submit(self, script, *arguments, options=(), **variables):
        """Jobs share the node, so each is told a port of its own."""
        words = ["sbatch", "--parsable", *options, script, *arguments]
        return self.call(*words, folder=script.parent, **variables)

    def ended(self, job):
        """Wait for a job's last launch, and give what Slurm knows of it."""

        def facts():
            words = self.call("scontrol", "--oneliner", "show", "job", job).split()
            known = dict(word.split("=", 1) for word in words if "=" in word)
            return known if known["JobState"] in _ENDS else None

        return self.wait_for(facts, f"the end of job {job}")

    def wait_for(self, condition, what):
        deadline = time.monotonic() + 2 * TIMEOUT_S
        while not (found := condition()):
            alive = self.process.poll() is None and time.monotonic() < deadline
            assert alive, f"Gave up on {what}:\n{(self.folder / 'log').read_text()[-4000:]}"
            time.sleep(1)
        return found


@contextmanager
def running_cluster(folder):
    for name in ("state", "spool"):
        (folder / name).mkdir()
    for index in range(GPUS):
        (folder / f"gpu{index}").symlink_to("/dev/null")
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-{GPUS - 1}]\n")
    (folder / "slurm.conf").write_text(_CONFIG.format(folder=folder, gpus=GPUS, cpus=8 * GPUS))
    spaces = ["--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    with (folder / "log").open("w") as log:
        process = psutil.Popen(
            ["setpriv", "--pdeathsig=KILL", "unshare", *spaces, "sh", "-c", _START],
            env=environment(SLURM_CONF=str(folder / "slurm.conf")),
            stdout=log,
            stderr=subprocess.STDOUT,
        )
    cluster = Cluster(folder, process)
    try:
        cluster.wait_for((folder / "slurmd.pid").exists, "slurmd")
        cluster.wait_for(lambda: cluster.call("sinfo", "-h", "-o", "%t") == "idle", "an idle node")
        yield cluster
    finally:
        process.kill()  # and with the namespace's first process, the kernel ends all the others
        process.wait()
