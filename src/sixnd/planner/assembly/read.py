"""What training configs were read as, and what the reader should know about that."""

from collections.abc import Iterator

from sixnd.architecture.targets import targets_in
from sixnd.configs.keys import Setting, spelling_of
from sixnd.configs.reading import FLAG
from sixnd.messages import Message
from sixnd.planner.configured import Configured, absent_targets, keeps_offloaded_weights
from sixnd.planner.results.check import Read, Source
from sixnd.planner.results.plan import Plan
from sixnd.units import counted, listed

_GROUPS = {"attention": {"q", "k", "v", "o"}, "mlp": {"gate", "up", "down"}}
_GROUPS["all"] = _GROUPS["attention"] | _GROUPS["mlp"]
_TARGET_NAMES = {"qv": {"q", "v"}, "attention": _GROUPS["attention"], "all-linear": _GROUPS["all"]}
_SIZES = ("micro_batch", "grad_accum", "gpus", "global_batch", "steps", "recompute", "zero")


def read_section(found: Configured) -> Read:
    reading, job, software = found.reading, found.job, found.job.software
    adapters, settings = job.method.trains_adapters, reading.settings
    inputs = {name: each.held for name, each in settings.items()}
    inputs |= {"model": job.architecture.name, "seq_len": job.seq_len}
    return Read(
        format=reading.tool.name,
        tool=reading.tool.title,
        defaults_of=reading.tool.release,
        files=tuple(reading.recipe.files.used),
        model=job.architecture.name,
        layers=len(job.architecture.blocks),
        hidden=job.architecture.hidden,
        method=job.method.name,
        objective=software.objective,
        lora_rank=software.lora_rank if adapters else None,
        lora_targets=_targets(inputs.get("lora_targets", "all")) if adapters else None,
        seq_len=job.seq_len,
        epochs=None
        if "steps" in settings and "max_steps" not in settings
        else inputs.get("epochs"),
        packed=software.packed,
        optimizer=job.optimizer.name,
        optimizer_offload=software.optimizer_offload,
        param_offload=software.param_offload or keeps_offloaded_weights(reading),
        precision=software.precision,
        loss_kernel=software.loss_kernel,
        **{name: reading.value(name) for name in (*_SIZES, "tp", "pp", "cp", "ep")},
        inputs=inputs,
        sources={name: _source(each) for name, each in settings.items() if each.key},
        not_modelled=tuple(dict.fromkeys(map(_source, reading.recipe.not_modelled))),
        missing=tuple(_missing(found)),
    )


def cluster_notes(found: Configured) -> Iterator[str]:
    missing = set(_missing(found))
    if "gpu" in missing:
        name = found.job.machine.gpu.name
        yield Message("No GPU is named, so this is for the {}. Give {--gpu}.", name)
    if "gpus" in missing:
        gpus = counted(found.reading.value("gpus"), "GPU")
        yield Message("The files give no GPU count, so this is for {}. Give {--gpus}.", gpus)


def notes_on(found: Configured, plan: Plan | None) -> tuple[str, ...]:
    """With those of the plan's that are about this job, and not about inputs to choose."""
    scaling = plan.scaling.warnings if plan and plan.scaling else ()
    planned = plan.notes if plan else found.job.architecture.notes
    kept = (note for note in planned if note not in scaling and not note.startswith("No --"))
    return (*cluster_notes(found), *_reading_notes(found), *kept)


def _reading_notes(found: Configured) -> Iterator[str]:
    reading, job = found.reading, found.job
    missing = set(_missing(found))
    if "examples" in missing:
        yield Message("For the time and cost of the whole run, give {--examples} or {--tokens}.")
    if "tokens" in missing:
        yield Message("For the time and cost of the whole run, give {--tokens}.")
    if "mean_len" in missing:
        yield Message(
            "Each example is taken to have all {:,} tokens. That is right for memory, and too "
            "slow for time: give {--mean-len}.",
            job.seq_len,
        )
    if "steps" in reading.settings and "examples" in reading.settings:
        yield Message(
            "{} limits the steps, so {--examples} is not used.", reading.settings["steps"].key
        )
    if reading.value("precision") == "bf16" != job.software.precision:
        yield f"The {job.machine.gpu.name} has no BF16, so this is planned in FP16."
    if job.method.trains_adapters and "lora_rank" not in reading.settings:
        yield Message(
            "The files give no rank, so this is for {--lora-rank} {}.", job.software.lora_rank
        )
    if absent := absent_targets(reading, job):
        yield f"No adapters are counted for {listed(absent[:8])}: the blocks have no such matrix."
    if keeps_offloaded_weights(reading):
        yield (
            "Weights that are not resharded stay on the GPU through a step, so only the "
            "optimizer is planned as offloaded."
        )
    yield from reading.recipe.notes


def _missing(found: Configured) -> Iterator[str]:
    settings, job = found.reading.settings, found.job
    if not {"gpu", "machine"} & settings.keys():
        yield "gpu"
    if found.reading.assumes_gpus:
        yield "gpus"
    if not found.knows_length:
        yield "examples" if "epochs" in settings else "tokens"
    counts_examples = "examples" in settings and "steps" not in settings
    if not job.software.mean_len and (counts_examples or not job.software.packed):
        yield "mean_len"


def _targets(text: str) -> str:
    matrices = {each for name in targets_in(text) for each in _GROUPS.get(name, {name})}
    return next((name for name, group in _TARGET_NAMES.items() if group == matrices), "other")


def _source(setting: Setting) -> Source:
    if setting.file == FLAG:
        return Source("flag", None, setting.key, None)
    written = None if setting.written is None else spelling_of(setting.written)
    return Source("file" if setting.file else "default", setting.file or None, setting.key, written)
