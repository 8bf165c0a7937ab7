from pathlib import Path
from typing import Annotated, Any

import typer

from sixnd.cli.options import AsJson, PhaseName, output_option, takes_inputs, typed
from sixnd.cli.output import emit
from sixnd.cli.reading import PlanOption, progress_bar
from sixnd.scenario.shape import MODEL_AND_SIZES
from sixnd.scenario.work import ClusterInputs
from sixnd.tracking.auditor import audit_files
from sixnd.views.results.audit import describe

PROBE_FILE = Path("sixnd-probe.json")
_INPUTS = (
    *(*ClusterInputs.model_fields, "machine", "offers"),
    *("oversubscription", *MODEL_AND_SIZES, "tokens", "seq_len", "global_batch"),
    *("days", "precision", "framework"),
)


@takes_inputs(_INPUTS)
def command(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE", help="Diagnostics; - is standard input"),
    ] = None,
    plan: PlanOption = None,
    phase: PhaseName = None,
    probe: Annotated[
        bool, typer.Option("--probe", help="Measure this machine's first GPU, through torch")
    ] = False,
    output: Annotated[
        Path | None, output_option(f"Where --probe saves its result (default {PROBE_FILE})")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with status 1 unless the cluster passes")
    ] = False,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """Check a cluster against the catalogue and a plan; with no file, list its acceptance tests.

    Reads nvidia-smi (plain, CSV and topo -m), rocm-smi, nccl-tests, p2pBandwidthLatencyTest,
    ib_write_bw, kernel logs and probe files.

    sixnd audit gpus.csv all-reduce.txt --gpu h100 --nic-gbps 400
    """
    output = output or (PROBE_FILE if probe else None)
    with progress_bar() as progress:
        report = audit_files(
            files or (), plan, phase, typed(inputs), probe=probe, output=output, progress=progress
        )
    emit(report, describe, as_json)
    if strict and not report.passed:
        raise typer.Exit(1)
