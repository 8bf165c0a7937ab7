"""Slurm's accounting, from `sacct -P`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from math import inf

from sixnd.errors import InputError
from sixnd.measurements.rows import header_in
from sixnd.measurements.source import Source, Unread
from sixnd.measurements.speed import ratio
from sixnd.measurements.text import TIMESTAMP, clock_s, duration_s, moment_of, positive, whole
from sixnd.messages import Message
from sixnd.units import SECONDS_PER_HOUR

COLUMNS = "JobID,JobName,State,ExitCode,Submit,Start,End,Elapsed,Timelimit,NNodes,AllocTRES"
COMMAND = f"sacct -P -D -X -S START_DATE -o {COLUMNS}"
MAX_JOBS = 200_000
LAUNCH_ERROR_WITHIN_S = 600  # unsourced: a job that fails this early is taken not to have started

_HEADER = re.compile(
    r'^\W{0,9}(?:\w{1,30}\W{1,9}){0,120}?JobID(?:Raw)?"? ?(\W{1,5}?)(?![^\w\s"])', re.IGNORECASE
)
_WITHOUT_HEADER = re.compile(
    rf"^\d[\w.+\[\]%,-]{{0,60}}(\W).{{0,300}}\1[A-Z_]{{5,20}}(?: by \d+)?\1\d+:\d+\1{TIMESTAMP}"
)
_GPUS = re.compile(r"gres/gpu(:[^=,]{1,60})?=(\d{1,8})(?:,|$)")
_NODES = re.compile(r"(?:^|,)node=(\d{1,8})(?:,|$)")
_OTHER_FAILURES = ("FAILED", "OUT_OF_MEMORY", "BOOT_FAIL")


@dataclass(frozen=True, slots=True)
class Attempt:
    """One start of one job."""

    job: str
    name: str
    state: str
    elapsed_s: float
    waited_s: float | None
    started_s: float | None
    nodes: int | None
    gpus: int | None
    energy_j: float | None

    @property
    def failed(self) -> bool:
        return self.state == "NODE_FAIL" or self.state in _OTHER_FAILURES

    @property
    def is_launch_error(self) -> bool:
        return self.state in _OTHER_FAILURES and self.elapsed_s < LAUNCH_ERROR_WITHIN_S


@dataclass(frozen=True)
class Accounting:
    files: tuple[str, ...]
    attempts: tuple[Attempt, ...]
    notes: tuple[str, ...] = ()
    unread_lines: int = 0

    def ended_in(self, *states: str) -> int:
        return sum(attempt.state in states for attempt in self.attempts)

    @property
    def other_failures(self) -> int:
        return self.ended_in(*_OTHER_FAILURES)

    @property
    def interruptions(self) -> int:
        """Failures of jobs that had got going."""
        return sum(job.failed and not job.is_launch_error for job in self.attempts)

    @cached_property
    def restarts(self) -> int:
        """Attempts that follow an earlier one of their job, or of their name as in a chain."""
        ended_s: dict[str, float] = {}
        jobs, restarts = set(), 0
        for job in sorted(self.attempts, key=lambda job: job.started_s or 0):
            follows = job.started_s and job.started_s >= ended_s.get(job.name, inf)
            restarts += bool(follows or job.job in jobs)
            jobs.add(job.job)
            ended_s[job.name] = max(ended_s.get(job.name, 0), (job.started_s or 0) + job.elapsed_s)
        return restarts

    @property
    def gpus(self) -> int | None:
        """The size that most of the time was spent at."""
        seconds: Counter[int] = Counter()
        for attempt in self.attempts:
            if attempt.gpus:
                seconds[attempt.gpus] += round(attempt.elapsed_s)
        return seconds.most_common(1)[0][0] if seconds else None

    @property
    def running_hours(self) -> float:
        return sum(attempt.elapsed_s for attempt in self.attempts) / SECONDS_PER_HOUR

    def hours_of(self, resource: str) -> float | None:
        """GPU-hours or node-hours, of the jobs that record the resource."""
        counted = [(job.elapsed_s, getattr(job, resource)) for job in self.attempts]
        seconds = [elapsed_s * count for elapsed_s, count in counted if count]
        return sum(seconds) / SECONDS_PER_HOUR if seconds else None

    @property
    def energy_mwh(self) -> float | None:
        joules = [attempt.energy_j or 0 for attempt in self.attempts]
        return sum(joules) / SECONDS_PER_HOUR / 1e6 if joules and all(joules) else None

    @property
    def queue_wait_hours(self) -> float | None:
        waits = [job.waited_s for job in self.attempts if job.waited_s is not None]
        return sum(waits) / SECONDS_PER_HOUR if waits else None

    @property
    def _span_s(self) -> tuple[float, float] | None:
        timed = [(job.started_s, job.elapsed_s) for job in self.attempts if job.started_s]
        return (min(timed)[0], max(map(sum, timed))) if timed else None

    @property
    def elapsed_hours(self) -> float | None:
        return (self._span_s[1] - self._span_s[0]) / SECONDS_PER_HOUR if self._span_s else None

    @property
    def last_seen(self) -> datetime | None:
        return moment_of(self._span_s[1]) if self._span_s else None

    @property
    def allocated_fraction(self) -> float | None:
        """The share of the time in which a job ran. Jobs side by side count once."""
        timed = sorted((job.started_s, job.elapsed_s) for job in self.attempts if job.started_s)
        busy_s = until_s = 0.0
        for start_s, elapsed_s in timed:
            busy_s += max(0, start_s + elapsed_s - max(start_s, until_s))
            until_s = max(until_s, start_s + elapsed_s)
        return ratio(busy_s / SECONDS_PER_HOUR, self.elapsed_hours)


def joined(parts: Sequence[Accounting]) -> Accounting:
    """Dumps that may overlap, with each attempt once, as it was last seen."""
    attempts = sorted((job for part in parts for job in part.attempts), key=lambda j: j.elapsed_s)
    return Accounting(
        tuple(file for part in parts for file in part.files),
        tuple({(job.job, job.started_s or job): job for job in attempts}.values()),
        tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        sum(part.unread_lines for part in parts),
    )


def sacct(source: Source) -> list[Accounting] | None:
    header = header_in(source.head, _HEADER)
    first = header or header_in(source.head, _WITHOUT_HEADER)
    if not first or not re.search(r"elapsed|state|start|:\d", first, re.IGNORECASE):
        return None
    separator = (_HEADER if header else _WITHOUT_HEADER).search(first)[1]  # type: ignore[index]
    if header and separator == " ":
        if "|" not in header:
            raise InputError(f"{source.name} is sacct's output without -P. Run: {COMMAND}")
        separator = "|"
    names = [name.strip('" ') for name in header.split(separator)] if header else COLUMNS.split(",")
    names = [name.lower() for name in names if name]
    if not {"elapsed", "elapsedraw", "end"} & set(names):
        raise InputError(f"{source.name} is sacct's output without times. Run: {COMMAND}")
    attempts: dict[tuple[str, str], Attempt] = {}
    job_names, unread = set(), Unread()
    for row in _rows(source, names, separator, unread):
        if attempt := _attempt(row):
            job_names.add(row.get("jobname"))
            attempts[attempt.job, row.get("start") or row.get("elapsed", "")] = attempt
        if len(attempts) > MAX_JOBS:
            raise InputError(f"{source.name} has more than the limit of {MAX_JOBS:,} jobs.")
    if not attempts:
        raise InputError(f"{source.name} is sacct's output, but lists no job that has started.")
    if len(job_names) > 1:
        source.notes.append(
            Message(
                "Jobs of {} names are counted together. Choose with sacct {--name}.", len(job_names)
            )
        )
    unknown = sum(not attempt.gpus for attempt in attempts.values())
    if 0 < unknown < len(attempts):
        source.notes.append(f"{unknown} of the jobs record no GPUs, and add no GPU-hours.")
    notes = tuple(unread.notes(source.name, "jobs"))
    return [Accounting((source.name,), tuple(attempts.values()), notes, unread.count)]


def _rows(
    source: Source, names: list[str], separator: str, unread: Unread
) -> Iterator[dict[str, str]]:
    """Nothing is quoted, so cells beyond the header's belong to the job's name or its TRES."""
    elastic = "alloctres" if separator == "," else "jobname"
    stretch = names.index(elastic) if elastic in names else len(names) - 1
    for line in _lines(source):
        cells = line.split(separator)
        if len(cells) > len(names) and not cells[-1].strip():  # sacct -p ends each line with one
            cells.pop()
        if (extra := len(cells) - len(names)) >= 0:
            end = stretch + extra + 1
            cells[stretch:end] = [separator.join(cells[stretch:end])]
            yield {name: cell.strip('" ') for name, cell in zip(names, cells, strict=True)}
        elif line[:1].isdigit() and len(cells) > 1:
            unread.add(line)


def _lines(source: Source) -> Iterator[str]:
    yield from source.lines()
    yield re.sub(r"[^|,;\t]{1,200}$", "", source.tail[:2000])  # it may end inside a number


def _attempt(row: dict[str, str]) -> Attempt | None:
    job, start = row.get("jobid") or row.get("jobidraw", ""), row.get("start", "")
    if not job[:1].isdigit() or "." in job or start in ("Unknown", "None"):
        return None
    started_s, ended_s = _time_s(start), _time_s(row.get("end", ""))
    elapsed_s = positive(row.get("elapsedraw")) or duration_s(row.get("elapsed", ""))
    if elapsed_s is None and started_s and ended_s:
        elapsed_s = max(0, ended_s - started_s)
    state = row.get("state", "").partition(" ")[0].rstrip("+").upper()
    if elapsed_s is None or elapsed_s > 1e9 or state == "PENDING" or not (elapsed_s or started_s):
        return None
    resources = row.get("alloctres", "")
    listed = _GPUS.findall(resources)
    totals = [int(count) for kind, count in listed if not kind]
    nodes = _NODES.search(resources)
    return Attempt(
        job=job,
        name=row.get("jobname", ""),
        state=state,
        elapsed_s=elapsed_s,
        waited_s=_waited_s(row, started_s),
        started_s=started_s,
        nodes=whole(row.get("nnodes") or row.get("allocnodes")) or whole(nodes and nodes[1]),
        gpus=(totals[0] if totals else sum(int(count) for _, count in listed)) or None,
        energy_j=positive(row.get("consumedenergyraw")),
    )


def _waited_s(row: dict[str, str], started_s: float | None) -> float | None:
    """`Planned` leaves out the wait for the job before, which is no time in the queue."""
    if (planned_s := duration_s(row.get("planned", ""))) is not None:
        return planned_s
    submitted_s = _time_s(row.get("submit", ""))
    return max(0, started_s - submitted_s) if started_s and submitted_s else None


def _time_s(text: str) -> float | None:
    """ISO, or Unix seconds under SLURM_TIME_FORMAT=%s."""
    return float(text) if re.fullmatch(r"[1-6][0-9]{9}", text) else clock_s(text)
