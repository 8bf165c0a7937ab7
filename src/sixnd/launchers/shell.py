"""The pieces of a Bash script that starts a program with torchrun."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from sixnd.launchers.phases import PhaseFolders

RENDEZVOUS_PORT = 29500


@dataclass(frozen=True)
class Overridable:
    """A word that the environment may override. `default` and `suffix` need no quoting."""

    variable: str
    default: "str | Overridable"
    suffix: str = ""

    def __str__(self) -> str:
        return f"${{{self.variable}:-{self.default}}}{self.suffix}"


Word: TypeAlias = str | int | float | Overridable
Flag: TypeAlias = tuple[Word, ...]


@dataclass(frozen=True, kw_only=True)
class Program:
    """What torchrun starts, and what a batch script must know to start it again."""

    sections: Mapping[str, Sequence[Flag]]
    environment: Mapping[str, Word | None] = field(default_factory=dict)  # None: must not be set
    notes: tuple[str, ...]
    checkpoints: Overridable
    # Bash that prints a line which changes with each complete save in the folder $checkpoints.
    newest_checkpoint: str
    # It saves and exits after this many minutes. `newest_checkpoint` then prints the step.
    minutes_flag: str = ""


def checkpoint_folders(
    folders: PhaseFolders, default: str = "checkpoints"
) -> tuple[Overridable, Overridable | None]:
    """Where a run saves, and where its first weights are."""
    own, earlier = (
        Overridable("CHECKPOINT_DIR", default, path) for path in (folders.own, folders.earlier)
    )
    return own, Overridable("EARLIER_CHECKPOINT", earlier) if folders.earlier else None


def exported(program: Program) -> list[str]:
    return [
        f"unset {name}" if value is None else f"export {name}={_quoted(value)}"
        for name, value in program.environment.items()
    ]


def declared(program: Program) -> str:
    """Lines that set the program's environment, and put its words in the array `program`."""
    lines = [*exported(program), "program=("]
    for title, flags in program.sections.items():
        lines += [f"  # {title}"] if flags and title else []
        lines += ["  " + " ".join(map(_quoted, flag)) for flag in flags]
    return "\n".join([*lines, ")"])


def torchrun(nodes: int, gpus_per_node: int, run_id: str, host: str) -> str:
    """`run_id` and `host` are Bash, to be expanded within double quotes."""
    return (
        f"torchrun --nnodes {nodes} --nproc-per-node {gpus_per_node} \\\n"
        f'  --rdzv-backend c10d --rdzv-id "{run_id}" \\\n'
        f'  --rdzv-endpoint "{host}:${{MASTER_PORT:-{RENDEZVOUS_PORT}}}"'
    )


def _quoted(word: Word) -> str:
    return f'"{word}"' if isinstance(word, Overridable) else shlex.quote(str(word))
