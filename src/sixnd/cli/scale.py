from pathlib import Path
from typing import Annotated, Any

import typer

from sixnd.cli.options import AsJson, PhaseName, output_option, takes_inputs, typed
from sixnd.cli.output import answer, emit, tell
from sixnd.errors import InputError
from sixnd.files import refuse_overwriting
from sixnd.messages import Message, flag
from sixnd.views.results.scale import describe, describe_fit

_FIT_OPTIONS = ("flops", "seed")


@takes_inputs()
def command(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PLAN_FILE | fit RUNS.csv",
            help="Saved inputs, or fit and a table of params, tokens and loss",
        ),
    ] = None,
    compare_tokens: Annotated[
        list[str] | None,
        typer.Option(metavar="N", help="Another token count to weigh, such as 20T; repeatable"),
    ] = None,
    output: Annotated[Path | None, output_option("With fit: save the law, for --law")] = None,
    phase: PhaseName = None,
    as_json: AsJson = False,
    **inputs: Any,
) -> None:
    """The best model size and token count for --flops, for --gpus and --days, or for a --budget.

    \b
    sixnd scale --flops 1e24 --unique-tokens 1T
    sixnd scale --params 70B --tokens 10T --gpus 4096 --compare-tokens 20T
    sixnd scale fit runs.csv -o law.toml
    """
    match arguments or []:
        case ["fit", runs]:
            options = typed({**inputs, "phase": phase, "compare_tokens": compare_tokens})
            _fit(Path(runs), output, as_json, options)
        case ["fit", *_] | [_, _, *_]:
            raise InputError("give one file: sixnd scale PLAN_FILE, or sixnd scale fit RUNS.csv.")
        case [table] if table.lower().endswith((".csv", ".tsv")):
            raise InputError(f"to fit a law to these runs, use: sixnd scale fit {table}")
        case _ if output:
            raise InputError(
                Message("{--output} saves a fitted law: sixnd scale fit RUNS.csv -o law.toml.")
            )
        case files:
            from sixnd.planner.commands.scale import scale

            source, compared = files[0] if files else None, compare_tokens or ()
            answer(
                lambda: scale(source, phase=phase, compare_tokens=compared, **typed(inputs)),
                describe,
                as_json,
            )


def _fit(runs: Path, output: Path | None, as_json: bool, options: dict[str, Any]) -> None:
    from sixnd.scaling.fitting import fit_law

    if unused := [flag(name) for name in options if name not in _FIT_OPTIONS]:
        raise InputError(
            f"a fit does not use {' or '.join(unused)}. Save the law with -o law.toml, "
            "then ask `sixnd scale --law law.toml`."
        )
    if output:
        refuse_overwriting(output, runs)
    fit = fit_law(runs, **options)
    if output:
        fit.save(output)
    emit(fit, describe_fit, as_json)
    tell(
        Message("saved {}; use it with {--law}", output)
        if output
        else "To save this law, add -o law.toml"
    )
