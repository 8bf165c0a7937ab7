"""An audit: what is wrong first, then each file's figures; or the acceptance checklist."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import PurePath

from sixnd.tracking.auditor import AuditReport, Result
from sixnd.tracking.findings import Finding, Status, binary_size
from sixnd.units import counted, listed, lower_first, three_digits
from sixnd.views.render.document import (
    Bullets,
    Code,
    Document,
    Fact,
    Facts,
    Headline,
    Paragraph,
    Section,
    notes_section,
)

_MAX_FILES_IN_FULL = 6
_ALL_PASS = {1: "The one check passes.", 2: "Both checks pass."}
_TITLES = {"fail": "Failed", "warn": "Doubtful", "unchecked": "Not checked", "pass": "Passed"}


def describe(report: AuditReport) -> Document:
    if report.checklist:
        return [*_checklist(report), *notes_section(report.notes)]
    is_long = len(report.results) > _MAX_FILES_IN_FULL
    names_files = len({finding.file for finding in report.findings}) > 1
    gaps = f"Not measured: {listed(report.not_measured)}."
    below = [Paragraph(gaps, quiet=True)] if report.not_measured else []
    document = [Section("", [Headline(_headline(report)), *below])]
    for status, findings in groupby(report.findings, key=lambda finding: finding.status):
        if not (is_long and status == "pass"):
            lines = [_line(finding, names_files) for finding in findings]
            document.append(Section(_TITLES[status], [Bullets(lines)]))
    if is_long:
        hint = "--json lists the checks that passed, and each file's figures."
        document.append(Section("", [Paragraph(hint, quiet=True)]))
    else:
        document += [
            Section(f"{_name(result.file)} ({result.kind})", [Facts(list(_figures(result)))])
            for result in report.results
            if any(_figures(result))
        ]
    return [*document, *notes_section(report.notes)]


def _headline(report: AuditReport) -> str:
    counts = Counter(finding.status for finding in report.findings)
    checked = len(report.findings) - counts["unchecked"]
    if report.passed is None:
        undecided = _checks(each for each in report.findings if each.inconclusive)
        if not undecided:
            return "Nothing could be held against a pass mark."
        return f"No verdict. Nothing fails, but this could not be judged: {undecided}."
    unchecked = _checks(each for each in report.findings if each.status == "unchecked")
    rest = f" Not checked: {unchecked}." if unchecked else ""
    if not (counts["fail"] or counts["warn"]):
        return _ALL_PASS.get(checked, f"All {checked} checks pass.") + rest
    status: Status = "fail" if counts["fail"] else "warn"
    worst = _checks(each for each in report.findings if each.status == status)
    one, many = ("fails", "fail") if counts["fail"] else ("is doubtful", "are doubtful")
    verb = one if counts[status] == 1 else many
    which = "The one check" if checked == 1 else f"{counts[status]} of {checked} checks"
    return f"{which} {verb}: {worst}.{rest}"


def _checks(findings: Iterable[Finding]) -> str:
    return "; ".join(dict.fromkeys(lower_first(each.check) for each in findings))


def _name(file: str) -> str:
    return file if " and " in file else PurePath(file).name


def _line(finding: Finding, names_files: bool) -> str:
    file = f" ({_name(finding.file)})" if names_files else ""
    return f"{finding.check}{file}: {finding.message}"


def _figures(result: Result) -> Iterator[Fact]:
    m = result.measured
    if count := m.gpus or m.ranks:
        nodes = f"on {counted(m.nodes, 'node')}" if m.nodes else ""
        yield Fact("GPUs", f"{count} x {m.gpu_model}" if m.gpu_model else str(count), nodes)
    elif m.gpu_model:
        yield Fact("GPU", m.gpu_model)
    largest = f"at {binary_size(m.size_bytes)}" if m.size_bytes else ""
    for label, value, unit, remark in (
        ("Memory", None if isinstance(m.total_gib, tuple) else m.total_gib, "GiB", ""),
        ("Least free", m.min_free_gib, "GiB", ""),
        ("Driver's share", m.driver_reserved_mib, "MiB", ""),
        ("Bus bandwidth", m.busbw_gb_s, "GB/s", f"{m.collective or ''} {largest}".strip()),
        ("Algorithm bandwidth", m.algbw_gb_s, "GB/s", "size over time"),
        ("For each NIC", m.busbw_per_nic_gb_s, "GB/s", "with one for each GPU, in a ring"),
        ("Leaving each GPU", m.network_gb_s_per_gpu, "GB/s", "the share that crosses nodes"),
        ("Latency", m.latency_us, "us", "at the smallest size"),
        ("Slowest pair", m.min_unidirectional_gb_s, "GB/s", "one way"),
        ("Fastest pair", m.max_unidirectional_gb_s, "GB/s", "one way"),
        ("Slowest, both ways", m.min_bidirectional_gb_s, "GB/s", "the sum of both directions"),
        ("Longest latency", m.max_latency_us, "us", ""),
        ("Fewest NVLinks", m.min_nvlinks, "", "between two GPUs"),
        ("Most NVLinks", m.max_nvlinks, "", "between two GPUs"),
        ("Port", m.port_gbps, "Gbit/s", f"one way {largest}"),
        ("Matmul", m.matmul_tflops, "TFLOP/s", m.matmul_precision or ""),
        ("Memory bandwidth", m.memory_gb_s, "GB/s", "read and written"),
    ):
        if value is not None:
            yield Fact(label, f"{three_digits(value)} {unit}".strip(), remark)


def _checklist(report: AuditReport) -> Iterator[Section]:
    count = len(report.checklist)
    headline = Headline(f"Accept this {report.expected_gpu} cluster if it passes {count} tests.")
    hint = "Give the saved files to `sixnd audit`, with the same plan or flags."
    yield Section("", [headline, Paragraph(hint, quiet=True)])
    for number, item in enumerate(report.checklist, 1):
        title = f"{number}. {item.topic.capitalize()}: {lower_first(item.what)}"
        yield Section(title, [Code(item.command), Paragraph(f"Pass: {item.passes_if}.")])
