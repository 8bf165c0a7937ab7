"""The pieces of a Bash script that starts a program with torchrun."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

RENDEZVOUS_PORT = 29500


@dataclass(frozen=True)
class Overridable:
    """A word that the environment may override."""

    variable: str
    default: str


Word: TypeAlias = str | int | float | Overridable
Flag: TypeAlias = tuple[Word, ...]


@dataclass(frozen=True)
class Program:
    """What torchrun starts. A variable whose value is None must not be set."""

    sections: Mapping[str, Sequence[Flag]]
    environment: Mapping[str, str | None] = field(default_factory=dict)


def declared(program: Program) -> str:
    """Lines that set the program's environment, and put its words in the array `program`."""
    lines = [
        f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
        for name, value in program.environment.items()
    ]
    lines.append("program=(")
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
    if isinstance(word, Overridable):
        return f'"${{{word.variable}:-{word.default}}}"'
    return shlex.quote(str(word))
