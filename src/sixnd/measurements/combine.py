"""Several files of one run: a file for each launch, node or rank, exports, and kernel logs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from sixnd.errors import InputError
from sixnd.measurements.faults import Fault
from sixnd.measurements.launch import Launch
from sixnd.measurements.run_log import RunLog, run_log
from sixnd.measurements.speed import ratio
from sixnd.measurements.trace import Trace

SAME_RUN_WITHIN = 0.25  # of the step times that a log and an export give
FAULT_FOLLOWS_WITHIN_S = 3600  # beyond the time between two lines

# A launch, and the file that it is in.
Placed = tuple[Launch, str]


def run_logs(traces: Sequence[Trace]) -> list[RunLog]:
    """One run, or one for each that an export names."""
    by_label = defaultdict(list)
    named = {trace.label for trace in traces if trace.label}
    for trace in traces:
        by_label[trace.label if len(named) > 1 else None].append(trace)
    if len(named) > 1 and None in by_label:
        export = next(trace.file for trace in traces if trace.label)
        raise InputError(
            f"{export} holds {len(named)} runs, so it is not clear which of them "
            f"{by_label[None][0].file} belongs to. Export just that run, or give the files apart."
        )
    return [_one_run(traces) for traces in by_label.values()]


def _one_run(traces: Sequence[Trace]) -> RunLog:
    families = {trace.family for trace in traces if trace.windows}
    groups: dict[tuple[str, bool, bool], list[Trace]] = defaultdict(list)
    for trace in traces:
        if trace.windows and trace.inside not in families:
            groups[trace.family, trace.numbered, trace.is_log].append(trace)
    logs = [group[0] for group in groups.values() if group[0].is_log]
    if other := next((trace for trace in logs if trace.family != logs[0].family), None):
        raise _not_one_run(logs[0].file, other.file)
    ranked = sorted(groups.values(), key=lambda group: _worth(group[0]), reverse=True)
    stepless = [trace for trace in traces if not trace.windows]
    main, *others = ranked or [[]]
    log = _summary(main, stepless)
    for group in others:
        log = _completed(log, _summary(group, []))
    notes = dict.fromkeys(note for trace in traces for note in trace.notes)
    files = dict.fromkeys(trace.file for trace in traces)
    unread = sum(trace.unread.count for trace in traces)
    return replace(log, files=tuple(files), notes=tuple(notes), unread_lines=unread)


def _worth(trace: Trace) -> tuple[bool, ...]:
    """Sources rank by whether they count steps, are the program's own log, and have dates."""
    first = trace.launches[0].first
    return trace.numbered, trace.is_log, bool(trace.dated and first and first.clock_s)


def _summary(main: list[Trace], stepless: list[Trace]) -> RunLog:
    if len(main) == 1:  # in the order of the file, which may hold several runs
        main[0].keep_last_run()
    placed = _in_order(main)
    kin = {name for trace in main for name in (trace.family, trace.inside)}
    loose_faults = []
    for trace in stepless:
        if not trace.has_facts:
            loose_faults.append(trace)
        elif not main or trace.family in kin:
            placed = _with_companions(placed, trace)
    strays = [fault for trace in loose_faults for fault in _untied(placed, trace)]
    if not placed:
        files = tuple(trace.file for trace in stepless)
        return RunLog(files=files, program=None, other_faults=tuple(strays))
    (run, file), *rest = placed
    for launch, later_file in rest:
        if not launch.continues(run):
            raise _not_one_run(file, later_file)
        run.join(launch)
    lead = (main or [trace for trace in stepless if trace.has_facts])[0]
    ended_by = {end.fault for end in run.ends} | {run.fault}
    passed = (fault for trace in main for fault in trace.faults.values() if fault not in ended_by)
    return run_log(
        run,
        numbered=lead.numbered,
        files=(file,),
        program=lead.program,
        label=lead.label,
        other_faults=(*(fault for fault in passed if fault.xid), *strays),
    )


def _in_order(traces: Iterable[Trace]) -> list[Placed]:
    """The launches by time, or else by step, with one for all the ranks that logged each."""
    files = sorted(traces, key=lambda trace: _first_step(trace.launches))
    placed = [(launch, trace.file) for trace in files for launch in trace.launches]
    if len(files) == 1:
        return placed
    if all(launch.dated and launch.started_s for launch, _ in placed):
        placed.sort(key=lambda pair: _first_clock(pair[0]))
    distinct: list[Placed] = []
    for launch, file in placed:
        recent = range(len(distinct) - 1, max(-1, len(distinct) - 200), -1)
        twin = next((i for i in recent if _are_twins(distinct[i], (launch, file))), None)
        if twin is None:
            distinct.append((launch, file))
            continue
        kept, other = sorted(
            (distinct[twin], (launch, file)), key=lambda pair: -pair[0].counts["steps_logged"]
        )
        kept[0].overlay(other[0])
        distinct[twin] = kept
    return distinct


def _first_step(launches: Sequence[Launch]) -> int:
    return next((launch.first.step for launch in launches if launch.first), 0)


def _first_clock(launch: Launch) -> float:
    return (launch.first and launch.first.clock_s) or launch.started_s or 0


def _are_twins(earlier: Placed, later: Placed) -> bool:
    """Whether two files logged the same launch. Two at one time that differ are two runs."""
    (one, file), (other, other_file) = earlier, later
    if not (one.first and one.last and other.first and other.last):
        return not (one.last or other.last) and abs(_first_clock(one) - _first_clock(other)) < 60
    if one.dated and one.last.clock_s and other.first.clock_s:
        if not (one.first.clock_s or 0) <= other.first.clock_s <= one.last.clock_s:
            return False
    elif one.first.step != other.first.step or (file == other_file and one is not other):
        return False
    pace = ratio(one.step_time_s, other.step_time_s) or 1
    if not other.continues(one) or abs(pace - 1) > SAME_RUN_WITHIN:
        raise _not_one_run(file, other_file)
    return True


def _with_companions(placed: list[Placed], trace: Trace) -> list[Placed]:
    """Add a file without steps: the first node's, or that of a launch which died at its start."""
    placed, bare = list(placed), [launch for launch, _ in placed if launch.last]
    bare = [launch for launch in bare if not launch.announced or trace.family == "megatron"]
    bare = [launch for launch in bare if "shape" not in launch.facts]
    for companion in reversed(trace.launches):
        start_s = companion.started_s
        after = [launch for launch in bare if not start_s or _first_clock(launch) >= start_s]
        is_timed = start_s and all(launch.first and launch.first.clock_s for launch in bare)
        if twin := (after[:1] if is_timed else bare[-1:]):
            twin[0].overlay(companion)
            bare.remove(twin[0])
        elif companion.announced:
            later = (i for i, pair in enumerate(placed) if _is_after(pair, companion, trace.file))
            placed.insert(next(later, len(placed)), (companion, trace.file))
        elif placed:
            placed[-1][0].overlay(companion)
    return placed or [(trace.launch, trace.file)]


def _is_after(pair: Placed, companion: Launch, file: str) -> bool:
    """By the clock, or else by the file's name, which has the job's number as a rule."""
    if companion.started_s and _first_clock(pair[0]):
        return _first_clock(pair[0]) > companion.started_s
    return (len(pair[1]), pair[1]) >= (len(file), file)


def _untied(placed: list[Placed], trace: Trace) -> list[Fault]:
    """Tie a kernel log's or an error file's faults to launches, and return those left over."""
    launches = [launch for launch, _ in placed]
    namesakes = [launch for launch, file in placed if Path(file).stem == Path(trace.file).stem]
    unexplained = [
        launch
        for launch in launches[:-1]
        if not launch.exited and (not launch.fault or launch.fault.is_symptom)
    ]
    if launches and launches[-1].fault and launches[-1].fault.is_symptom:
        unexplained.append(launches[-1])
    left = []
    is_dated = launches and launches[0].dated and all(map(_first_clock, launches))
    for reported in trace.faults.values():
        fault = reported.near(_first_clock(launches[-1])) if is_dated else reported
        if fault.clock_s and is_dated:
            owners = [launch for launch in launches if _ends_near(launch, fault.clock_s)][-1:]
        else:
            # A kernel log reaches back to the boot, so its Xid alone proves no launch ended.
            owners = namesakes or unexplained or ([] if fault.xid else launches)
        if len(owners) == 1:
            owners[0].note_fault(fault)
        if len(owners) != 1 or (fault.xid and owners[0].fault is not fault):
            left.append(fault)
    return left


def _ends_near(launch: Launch, clock_s: float) -> bool:
    last_s = (launch.last and launch.last.clock_s) or launch.started_s or 0
    between_lines_s = (launch.interval or 0) * (launch.step_time_s or 0)
    return last_s - 1 <= clock_s <= last_s + between_lines_s + FAULT_FOLLOWS_WITHIN_S


def _completed(log: RunLog, other: RunLog) -> RunLog:
    """The log, with the figures that only another source has."""
    for name in ("step_time_s", "tokens_per_s_per_gpu"):
        pace = ratio(getattr(log.speed, name), getattr(other.speed, name))
        if pace and abs(pace - 1) > SAME_RUN_WITHIN:
            raise _not_one_run(log.files[0], other.files[0])
    rates, facts = dict(other.rates), dict(other.facts)
    if log.speed.step_time_s and facts.pop("clock_holds_stalls", False):
        rates = {name: rate for name, rate in rates.items() if name == "tokens_per_step"}
    return replace(
        log,
        facts={**facts, **log.facts},
        rates={**rates, **log.rates},
        peaks={**other.peaks, **log.peaks},
        total_steps=log.total_steps or other.total_steps,
    )


def _not_one_run(file: str, other: str) -> InputError:
    return InputError(f"{file} and {other} are not of the same run. Give the files of one run.")
