"""A plan as a Slurm batch script that outlives failures and the time limit."""

import math
import re

from sixnd.launchers.launch import Written, header, servers
from sixnd.launchers.shell import Program, declared, torchrun
from sixnd.planner.results.plan import Plan
from sixnd.units import HOURS_PER_DAY, SECONDS_PER_HOUR

SOFTWARE = "Slurm 22.05 or later"

MAX_JOB_HOURS = 24  # a common limit of a partition; a longer run goes on in the requeued job
_MAX_SIGNAL_LEAD_S = 3600
_START_UP_HOURS = 0.25
_MIN_HEALTHY_S = 900
_CPUS_PER_GPU = 8


def write(plan: Plan, program: Program | None, notes: tuple[str, ...]) -> Written:
    """Without a `program`, the script's arguments name the one to run."""
    nodes, gpus_per_node = servers(plan)
    lead_s = _signal_lead_s(plan)
    around_hours = _START_UP_HOURS + lead_s / SECONDS_PER_HOUR
    needed_hours = plan.schedule.days_p90 * HOURS_PER_DAY + around_hours
    hours = min(math.ceil(needed_hours), MAX_JOB_HOURS)
    if needed_hours > hours:
        notes += (
            f"The job requeues itself every {hours} hours. Where the partition allows it, "
            "`sbatch --time` with a longer limit saves those restarts.",
        )
    is_whole_server = gpus_per_node == plan.cluster.gpus_per_node
    share = "--exclusive" if is_whole_server else f"--cpus-per-task={_CPUS_PER_GPU * gpus_per_node}"
    if program:
        declaration, words = declared(program), '"${program[@]}" "$@"'
    else:
        declaration = ': "${1:?give the training script and its arguments after this file}"'
        words = '"$@"'
    text = f"""\
#!/usr/bin/env bash
#SBATCH --job-name={_job_name(plan)}
#SBATCH --nodes={nodes}
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node={gpus_per_node}
#SBATCH {share}
#SBATCH --time={hours}:00:00
#SBATCH --signal=B:USR1@{lead_s}
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=%x-%j.log

# Written by sixnd for {SOFTWARE}.
{header(plan, notes)}
set -euo pipefail

{declaration}

nodes=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
export MASTER_ADDR=${{nodes%%$'\\n'*}}
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT={lead_s - 30}

# Shortly before the time limit, ask the trainers to save and stop.
out_of_time=false
trap 'out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID"' USR1

srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_ON_NODE" \\
  {torchrun(nodes, gpus_per_node, "$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}", "$MASTER_ADDR")} \\
  {words} &
step=$!
status=0
wait "$step" || status=$?
if "$out_of_time"; then
  wait "$step" || true # the signal ended the first wait, not the step
fi

# An early failure is a mistake, which a restart would only repeat.
if "$out_of_time" || ((status != 0 && SECONDS >= {_MIN_HEALTHY_S})); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
"""
    return Written(text, notes)


def _signal_lead_s(plan: Plan) -> int:
    """Twice the time to end a step and write a checkpoint, and Slurm's minute of leeway."""
    saving_s = plan.reliability.checkpoint_seconds + (plan.reliability.checkpoint_write_s or 0)
    minutes = math.ceil(2 * (plan.schedule.step_s + saving_s) / 60) + 2
    return min(60 * minutes, _MAX_SIGNAL_LEAD_S)


def _job_name(plan: Plan) -> str:
    """sbatch has no quoting to rely on, and the name is part of the log's path."""
    words = re.findall(r"[A-Za-z0-9][A-Za-z0-9._]*", plan.name or plan.work.model)
    return "-".join(words)[:64] or "training"
