"""The `sixnd` command. Only the subcommand that is called gets imported."""

import errno
import gc
import io
import os
import shutil
import sys
import textwrap
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import sixnd
from sixnd.errors import SixndError

COMMANDS = {
    "plan": "How many GPUs, for how long, at what cost",
    "check": "Whether a training config fits, and what to change",
    "rent": "The cheapest places to run a job",
    "sweep": "Plans side by side, with any inputs varied",
    "layouts": "Rank the parallel layouts of a job, or explain one",
    "scale": "The best model size and token count for a budget",
    "model": "Parameters and FLOPs of a model; the presets",
    "gpus": "List and compare accelerators",
    "validate": "Score predictions against measured runs",
    "track": "Speed, goodput and finish date from training logs",
    "audit": "Check a cluster's diagnostics against what was sold",
    "export": "Launch files for TRL, Axolotl, Megatron, TorchTitan, DeepSpeed and Slurm",
    "serve": "The planner as a web page and an API",
}
_SWITCH_VALUES = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000
_INTERRUPTED = 130
_ERROR = "error: "


def main() -> None:
    # One core does this work; BLAS threads would only add to the start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # So would pydantic's search of every installed package, and collections while importing.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    _replace_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # not every terminal has every character
    status = run(sys.argv[1:])
    gc.freeze()  # the process ends, and needs no last collection
    sys.exit(status)


def _replace_closed_streams() -> None:
    """Python gives None for a stream that was closed at the start, as by `>&-`."""
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123, SIM115
    if sys.stdout is None:  # opened for reading, so that writing fails as on the closed one
        sys.stdout = open(os.open(os.devnull, os.O_RDONLY), "w", encoding="utf-8")  # noqa: PTH123, SIM115


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    words = os.environ.get("COMP_WORDS") or os.environ.get("_TYPER_COMPLETE_ARGS") or ""
    called = next((word for word in [*arguments[:1], *words.split()] if word in COMMANDS), None)
    try:
        status = _app(called)(
            _with_switches_joined(arguments) if called else list(arguments) or ["--help"],
            prog_name="sixnd",
            standalone_mode=False,
        )
        sys.stdout.flush()
    except SixndError as error:
        return _fail(str(error), error.exit_status)
    except typer.TyperException as error:
        return _fail(error.format_message(), error.exit_code)
    except OSError as error:
        _drop_output()
        reason = "standard output is closed." if error.errno == errno.EBADF else str(error)
        return 1 if isinstance(error, BrokenPipeError) else _fail(reason, 1)
    except (typer.Abort, KeyboardInterrupt):
        return _INTERRUPTED
    return status or 0


def _drop_output() -> None:
    """The results could not be written, so drop what is left of them."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str, status: int) -> int:
    try:
        sys.stdout.flush()
    except OSError:
        _drop_output()
    lines = ["".join(filter(str.isprintable, line)) for line in message.splitlines()]
    if sys.stderr.isatty():
        width = min(shutil.get_terminal_size().columns, 100) - len(_ERROR)
        lines = [
            part for line in lines for part in textwrap.wrap(line, width, break_on_hyphens=False)
        ]
    print(_ERROR + ("\n" + " " * len(_ERROR)).join(lines), file=sys.stderr)
    return status


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_switches(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_switches(super().get_params(ctx))


def _with_bare_switches(parameters: list[Any]) -> list[Any]:
    """A switch takes no value, so the help shows none. Typer's own --help is among them."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


def _app(called: str | None) -> typer.Typer:
    app = typer.Typer(
        cls=_Group,
        help=sixnd.__doc__,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name, summary in COMMANDS.items():
        command = import_module(f"sixnd.cli.{name}").command if name == called else lambda: None
        app.command(name, cls=_Command, short_help=summary)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"sixnd {sixnd.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version"),
    ] = False,
) -> None:
    pass


def _with_switches_joined(arguments: Sequence[str]) -> list[str]:
    """Read `--compile 0`, as a table of runs writes it, as `--no-compile`."""
    from sixnd.scenario.inputs import SWITCHES

    joined: list[str] = []
    for word in arguments:
        previous = joined[-1] if joined else ""
        is_switch = previous.startswith("--") and previous[2:].replace("-", "_") in SWITCHES
        if not is_switch or word.lower() not in _SWITCH_VALUES:
            joined.append(word)
        elif not _SWITCH_VALUES[word.lower()]:
            joined[-1] = "--no-" + previous[2:]
    return joined
