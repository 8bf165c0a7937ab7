"""A plan as a Slurm batch script that outlives failures and the time limit."""

import math

from sixnd.launchers.launch import Written, header, servers
from sixnd.launchers.phases import PhaseFolders, file_name
from sixnd.launchers.racks import placement_notes, segment_nodes
from sixnd.launchers.shell import Program, checkpoint_folders, declared, exported, torchrun
from sixnd.planner.results.plan import Plan
from sixnd.units import HOURS_PER_DAY, SECONDS_PER_HOUR

SOFTWARE = "Slurm 22.05 or later"
_WITH_SEGMENTS = "Slurm 24.05 or later, with a block topology"

MAX_JOB_HOURS = 24  # a common limit of a partition; a longer run goes on in the requeued job
_MAX_LEAD_S = 3600
_START_UP_HOURS = 0.25
_MIN_HEALTHY_S = 900
_MAX_STALLED_LAUNCHES = 3
_CPUS_PER_GPU = 8


def write_for_own_script(plan: Plan, folders: PhaseFolders, notes: tuple[str, ...]) -> Written:
    """The script's arguments name the program to run."""
    own, earlier = checkpoint_folders(folders)
    program = Program(
        sections={},
        environment={"EARLIER_CHECKPOINT": earlier} if earlier else {},
        checkpoints=own,
        newest_checkpoint="""find "$checkpoints" -type f -printf '%T@\\n' | sort -n | tail -n 1""",
        notes=(
            "Give your training script and its arguments after the file: sbatch FILE train.py ...",
            "It must save in $CHECKPOINT_DIR, also on SIGTERM, and resume from there.",
            *folders.notes(),
            *notes,
        ),
    )
    return write(plan, program)


def write(plan: Plan, program: Program) -> Written:
    nodes, gpus_per_node = servers(plan)
    lead_s, segment = _lead_s(plan), segment_nodes(plan)
    needed_hours = (
        plan.schedule.days_p90 * HOURS_PER_DAY + _START_UP_HOURS + lead_s / SECONDS_PER_HOUR
    )
    limit = plan.allocation.max_job_hours if plan.allocation else None
    hours = min(math.ceil(needed_hours), max(1, math.floor(limit or MAX_JOB_HOURS)))
    notes = (*program.notes, *placement_notes(plan))
    if needed_hours > hours and not limit:
        notes += (
            f"The job requeues itself every {hours} hours. Where the partition allows it, "
            "`sbatch --time` with a longer limit saves those restarts.",
        )
    is_whole_server = gpus_per_node == plan.cluster.gpus_per_node
    options = [
        f"--job-name={file_name(plan.name or plan.work.model) or 'training'}",
        f"--nodes={nodes}",
        *([f"--segment={segment}"] if segment > 1 else []),
        "--ntasks-per-node=1",
        f"--gpus-per-node={gpus_per_node}",
        "--exclusive" if is_whole_server else f"--cpus-per-task={_CPUS_PER_GPU * gpus_per_node}",
        f"--time={hours}:00:00",
        *([] if program.minutes_flag else [f"--signal=B:USR1@{lead_s}"]),
        "--requeue",
        "--open-mode=append",
        "--output=%x-%j.log",
    ]
    directives = "\n".join(f"#SBATCH {option}" for option in options)
    software = _WITH_SEGMENTS if segment > 1 else SOFTWARE
    launcher = torchrun(nodes, gpus_per_node, "$SLURM_JOB_ID-$restarts", "$MASTER_ADDR")
    srun = f'srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_ON_NODE" \\\n  {launcher} \\\n'
    run = _until_its_own_deadline if program.minutes_flag else _until_signalled
    text = f"""\
#!/usr/bin/env bash
{directives}

# Written by sixnd for {software}.
{header(plan, notes)}
set -euo pipefail

{_declaration(program)}

nodes=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
export MASTER_ADDR=${{nodes%%$'\\n'*}}
restarts=${{SLURM_RESTART_COUNT:-0}}

# Each launch adds a line: the checkpoint that it starts from.
newest_checkpoint() {{
  {{ {program.newest_checkpoint}; }} 2>/dev/null || true
}}
launches=launches-$SLURM_JOB_ID.txt
started_from=$(newest_checkpoint)
echo "$started_from" >>"$launches"

status=0
{run(plan, program, srun)}

stalled=$(grep -cxF "$(newest_checkpoint)" "$launches" || true)
if ! "$out_of_time" && ((status == 0)); then
  echo "The trainer ended without an error."
elif ((stalled >= {_MAX_STALLED_LAUNCHES})); then
  echo "Giving up: $stalled launches left no newer checkpoint in $checkpoints."
  ((status != 0)) || status=1
elif ! "$out_of_time" && ((stalled && restarts == 0 && SECONDS < {_MIN_HEALTHY_S})); then
  echo "Giving up: the first launch failed early, and a restart would repeat the mistake."
else
  scontrol requeue "$SLURM_JOB_ID"
  exit "$status"
fi
rm "$launches"
exit "$status"
"""
    return Written(software, text, notes)


def _declaration(program: Program) -> str:
    folder = f'checkpoints="{program.checkpoints}"'
    if program.sections:
        return f"{declared(program)}\n{folder}"
    usage = ': "${1:?give the training script and its arguments after this file}"'
    return "\n".join([usage, *exported(program), folder, "export CHECKPOINT_DIR=$checkpoints"])


def _until_its_own_deadline(plan: Plan, program: Program, srun: str) -> str:
    """torchrun passes a signal to the trainers' children, and kills the one that writes a save."""
    return f"""\
# The trainer saves and exits with status 0, {_lead_s(plan)} s before the job's time limit.
end_s=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$SLURM_JOB_ID" --format=%e)
if [[ $end_s =~ ^[0-9]+$ ]]; then
  minutes=$(((end_s - $(date +%s) - {_lead_s(plan)}) / 60))
  program+=({program.minutes_flag} "$((minutes > 1 ? minutes : 1))")
fi
{srun}  "${{program[@]}}" "$@" || status=$?

saved=$(newest_checkpoint)
out_of_time=false
if [[ $status == 0 && $saved != "$started_from" && $saved -lt {plan.work.steps} ]]; then
  out_of_time=true
fi"""


def _until_signalled(plan: Plan, program: Program, srun: str) -> str:
    words = '"${program[@]}" "$@"' if program.sections else '"$@"'
    return f"""\
# Shortly before the time limit, ask the trainers to stop, and give them time to save.
out_of_time=false
trap 'out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT={_lead_s(plan) - 30}
{srun}  {words} &
step=$!
wait "$step" || status=$?
if "$out_of_time"; then
  wait "$step" || true # the signal ended the first wait, not the step
fi"""


def _lead_s(plan: Plan) -> int:
    """Twice the time to end a step and write a checkpoint, and two minutes of leeway."""
    saving_s = plan.reliability.checkpoint_seconds + (plan.reliability.checkpoint_write_s or 0)
    minutes = math.ceil(2 * (plan.schedule.step_s + saving_s) / 60) + 2
    return min(60 * minutes, _MAX_LEAD_S)
