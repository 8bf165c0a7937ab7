"""What a batch script's #SBATCH lines, and srun's options, ask for."""

import re
from collections.abc import Iterable
from itertools import takewhile

from sixnd.configs.documents import File
from sixnd.configs.keys import Keys, Setting, flags_in

_SHORT = {"-N": "--nodes", "-n": "--ntasks", "-G": "--gpus"}


def batch_options(file: File) -> Keys:
    """sbatch stops reading at the first command."""
    head = takewhile(lambda line: line.lstrip()[:1] in ("", "#"), file.text.splitlines())
    lines = (re.split(r"\s#", line[7:])[0] for line in head if re.match(r"#SBATCH\s", line))
    return options_in((word.strip("'\"") for line in lines for word in line.split()), file.name)


def options_in(words: Iterable[str], file: str) -> Keys:
    spelt = []
    for word in words:
        is_short = re.match("-[A-Za-z]", word)
        spelt += (
            [_SHORT.get(word[:2], "-" + word[:2]), word[2:].lstrip("=")] if is_short else [word]
        )
    return flags_in(filter(None, spelt), file)[0]


def nodes_in(options: Keys) -> Setting:
    return _count(options.with_defaults({"nodes": 1}), "nodes", r"(\d+)(?:-\d+)?")


def tasks_in(options: Keys) -> Setting:
    per_node = _count(options, "ntasks_per_node")
    if options.has("ntasks"):
        return _count(options, "ntasks")
    return times(per_node, nodes_in(options)) if per_node.file else nodes_in(options)


def node_gpus_in(options: Keys) -> Setting:
    """GPUs on each node; None if the options do not say."""
    if options.has("gpus_per_node"):
        return _count(options, "gpus_per_node")
    if options.has("gres"):
        return _count(options, "gres", r"(?:.*,)?gpu(?::[^:,]*)?:(\d+)(?:,.*)?")
    total = _count(options, "gpus")
    if options.has("gpus_per_task"):
        total = times(_count(options, "gpus_per_task"), tasks_in(options))
    nodes = nodes_in(options)
    return total.then(
        lambda gpus: max(
            1, gpus // (nodes.held if isinstance(nodes.held, int) and nodes.held else 1)
        )
    )


def gpu_type_in(options: Keys) -> Setting:
    """The h100 of `--gres=gpu:h100:8`."""

    def named(text: str) -> str | None:
        found = re.search(r"([^:,]+):\d+$", text[-200:])
        return found[1] if found and found[1] != "gpu" else None

    return options.text("gres", "gpus_per_node", "gpus").then(named)


def variables_of(options: Keys) -> dict[str, str]:
    """Those that Slurm sets in the job."""
    if not options.layers:
        return {}
    counts = {
        ("SLURM_NNODES", "SLURM_JOB_NUM_NODES"): nodes_in(options),
        ("SLURM_NTASKS", "SLURM_NPROCS"): tasks_in(options),
        ("SLURM_NTASKS_PER_NODE",): _count(options, "ntasks_per_node"),
        ("SLURM_GPUS_ON_NODE", "SLURM_GPUS_PER_NODE"): node_gpus_in(options),
    }
    known = {names: count.held for names, count in counts.items() if not count.unknown}
    return {name: str(count) for names, count in known.items() for name in names if count}


def times(count: Setting, factor: Setting) -> Setting:
    """Their product, under both keys."""
    if count.unknown or factor.unknown:
        return count if count.unknown else factor
    if not factor.file or factor.held in (1, None) or count.held is None:
        return count
    if not count.file:
        return factor.means(count.held * factor.held)
    written = f"{count.held} x {factor.key} {factor.held}"
    return Setting(count.held * factor.held, count.key, count.file, written)


def _count(options: Keys, name: str, pattern: str = r"(?:.*:)?(\d+)") -> Setting:
    def count(text: str) -> int | None:
        found = re.fullmatch(pattern, text[:200])
        return int(found[1]) if found else None

    return options.text(name).then(count)
