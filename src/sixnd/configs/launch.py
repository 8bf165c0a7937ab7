"""A training command without its launcher, and the GPUs that the launcher starts it on."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from sixnd.configs.keys import Keys, Setting, flags_in
from sixnd.configs.shell import slurm
from sixnd.configs.shell.slurm import times
from sixnd.configs.unknown import first_unknown, known_end

if TYPE_CHECKING:
    from sixnd.configs.shell.script import Command

_MODULES = {
    "torch.distributed.run": ["torchrun"],
    "torch.distributed.launch": ["torchrun"],
    "accelerate.commands.launch": ["accelerate", "launch"],
    "deepspeed.launcher.runner": ["deepspeed"],
}
_LAUNCHERS = (["torchrun"], ["deepspeed"], ["accelerate", "launch"], ["tune", "run"])
_TOOLS = ("trl", "swift", "axolotl", "llamafactory-cli", "lmf")
_TAKES_NO_VALUE = re.compile(
    r"-[mquB]|--(standalone|module|multi.gpu|use.\w+|no.\w+|run.path|force.multi|same.network)"
)
_TAKES_PATHS = re.compile("data|path|file|tags")
_UNKNOWN_OPTIONS = "unknown"
_NO_COUNT = Setting(None)


@dataclass(frozen=True)
class Launch:
    """Empty for a config that no script starts."""

    launcher: str = ""  # torchrun, deepspeed, accelerate or tune
    program: str = ""  # a tool, a module, or the name of a script's file
    words: tuple[str, ...] = ()  # after the program, and before its first flag
    flags: Keys = field(default_factory=Keys)
    options: Keys = field(default_factory=Keys)  # the launcher's
    environment: Keys = field(default_factory=Keys)
    allocation: Keys = field(default_factory=Keys)  # srun's options, over the #SBATCH lines
    wrappers: tuple[str, ...] = ()
    strays: tuple[str, ...] = ()  # unknown words, which may hold further flags
    file: str = ""
    line: int = 0

    @property
    def subcommand(self) -> str:
        return "".join(self.words[:1])

    def gpus(self) -> Setting:
        """As the launcher counts them; None if it takes all that it sees."""
        if self.options.has("num_processes"):
            return self.options.whole("num_processes")
        per_node, nodes = self._placement()
        return times(per_node, nodes)

    def node_gpus(self) -> Setting:
        per_node, _ = self._placement()
        return per_node if per_node.file else slurm.node_gpus_in(self.allocation)

    def visible_gpus(self) -> Setting:
        """On one node."""
        listed = self.environment.words("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
        if self.options.has("gpu_ids") and self.options.raw("gpu_ids").held != ("all",):
            listed = self.options.words("gpu_ids")
        return listed.then(len) if listed.file else slurm.node_gpus_in(self.allocation)

    def allocated_gpus(self) -> Setting:
        return times(self.visible_gpus(), slurm.nodes_in(self.allocation))

    def gpus_by_environment(self, per_node: Setting) -> Setting:
        """NNODES x NPROC_PER_NODE, from which some tools call torchrun themselves."""
        stated = self.environment.whole("NPROC_PER_NODE")
        return times(stated if stated.file else per_node, self.environment.whole("NNODES"))

    def _placement(self) -> tuple[Setting, Setting]:
        """Processes on each node, and nodes."""
        options = self.options
        if options.has("nproc_per_node") or self.launcher in ("torchrun", "tune"):
            nodes = options.text("nnodes").then(lambda text: _count(text.rpartition(":")[2]))
            return self._torchrun_processes(), nodes
        if self.launcher == "deepspeed" and options.has("include", "i"):
            hosts = options.text("include", "i").then(lambda text: text.split("@"))
            ids = hosts.then(lambda each: each[0].count(",") + 1 if ":" in each[0] else None)
            return ids, hosts.then(len)
        if self.launcher == "deepspeed":
            stated = options.whole("num_gpus", "num_accelerators")
            nodes = options.whole("num_nodes")
            if not (nodes.file or self.allocation.layers) and options.has("hostfile"):
                nodes = replace(options.raw("hostfile"), unknown="lists the nodes")
            return (
                stated if stated.file else self.visible_gpus(),
                nodes if nodes.file else slurm.nodes_in(self.allocation),
            )
        if self.launcher or self.program in _TOOLS:
            return _NO_COUNT, _NO_COUNT
        tasks = slurm.tasks_in(self.allocation)
        is_spread = "srun" in self.wrappers and tasks.file and (tasks.unknown or tasks.held != 1)
        return (_NO_COUNT, _NO_COUNT) if not is_spread else (tasks, _NO_COUNT)

    def _torchrun_processes(self) -> Setting:
        stated = self.options.with_defaults({"nproc_per_node": 1}).text("nproc_per_node")
        if not stated.file and self.options.has(_UNKNOWN_OPTIONS):
            return replace(self.options.raw(_UNKNOWN_OPTIONS), key=stated.key)
        if stated.held not in ("gpu", "auto"):
            return self.options.whole("nproc_per_node") if stated.file else stated.means(1)
        visible = self.visible_gpus()
        return visible if visible.file else replace(stated, unknown="takes every GPU of a node")


def launch_of(command: "Command") -> Launch | None:
    """None for a command that starts no program of a kind that trains."""
    launcher, options, words = _unwrapped(command.words)
    if not words or not (words != list(command.words) or _is_program(words[0])):
        return None
    program, arguments = _name(words[0]) or "...", words[1:]
    if module := re.search(r"\b(trl/scripts|swift/cli|axolotl/cli)/\w+(?=\.py$)", words[0]):
        program = module[0].replace("/", ".")
    if "--" in arguments:  # Axolotl hands what follows to its launcher
        split = arguments.index("--")
        arguments, options = arguments[:split], options + arguments[split + 1 :]
    if mark := first_unknown(*_strays(options)):
        options = [f"--{_UNKNOWN_OPTIONS}", mark, *options]
    wrappers, file = list(command.wrappers), command.file
    if not launcher and {"mpirun", "mpiexec"} & set(map(_name, wrappers)):
        counts = [count for option, count in pairwise(wrappers) if option in ("-n", "-np", "--np")]
        options += [f"--num_processes={count}" for count in counts[:1]]
    flags, leading = flags_in(arguments, file)
    own_options, _ = flags_in(("--include" if each == "-i" else each for each in options), file)
    srun = wrappers[wrappers.index("srun") + 1 :] if "srun" in wrappers else []
    return Launch(
        launcher=launcher,
        program=program,
        words=tuple(leading),
        flags=flags,
        # These two hand the flags that they do not know to a launcher.
        options=own_options.over(flags) if program in ("trl", "axolotl") else own_options,
        environment=Keys.of(command.environment, file),
        allocation=slurm.options_in(srun, file).over(command.batch_options),
        wrappers=command.wrappers,
        strays=tuple(dict.fromkeys(_strays(arguments))),
        file=file,
        line=command.line,
    )


def _unwrapped(command: Sequence[str]) -> tuple[str, list[str], list[str]]:
    """The launcher, its options, and the words from the program on."""
    words, launcher, options = list(command), "", []
    while words:
        name = _name(words[0])
        spelt = [*_MODULES.get(name, [name]), *words[1:]]
        found = next((each for each in _LAUNCHERS if spelt[: len(each)] == each), None)
        if not (found or re.fullmatch(r"python[\d.]*", name)):
            break
        start = _program_index(spelt, len(found or [name]))
        if found:
            launcher, options = found[0], spelt[len(found) : start]
        words = spelt[start:]
    return launcher, options, words


def _name(word: str) -> str:
    return PurePosixPath(known_end(word)).name


def _is_program(word: str) -> bool:
    return _name(word) in _TOOLS or word.endswith((".py", ".sh"))


def _program_index(words: Sequence[str], start: int) -> int:
    """Past a launcher's own options."""
    for index in range(start, len(words)):
        word, before = words[index], words[index - 1]
        is_value = before[:1] == "-" and "=" not in before and not _TAKES_NO_VALUE.fullmatch(before)
        is_stray = not known_end(word) and any(each.endswith(".py") for each in words[index:])
        if word[:1] != "-" and (word.endswith(".py") or not (is_value or is_stray)):
            return index
    return len(words)


def _strays(words: Sequence[str]) -> Iterator[str]:
    """Unknown words that are no flag's first value, and not among a list of paths."""
    flag = ""
    for before, word in pairwise(["", *words]):
        flag = before[:100] if before.startswith("--") else flag
        is_value = (before[:100] == flag and flag and "=" not in flag) or _TAKES_PATHS.search(flag)
        if word == first_unknown(word) != "" and not is_value:
            yield word


def _count(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\d{1,9}", text) else None
