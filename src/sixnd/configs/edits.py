"""Changes to sixnd's inputs as a diff in the job's own keys."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sixnd.configs.keys import Edit, FlagValues, Keys, Setting, spelling_of
from sixnd.configs.reading import Reading, reading_of
from sixnd.configs.recipe import NewKeys, Sharding, fixed
from sixnd.configs.tools import deepspeed
from sixnd.configs.tools.deepspeed import BATCH_KEYS
from sixnd.errors import InputError

GPUS = "GPUs"  # as the key of an edit, since each launcher has its own way to count them

_SIZES = ("micro_batch", "seq_len", "lora_rank", "tp", "pp", "cp", "ep", "etp")
_SHARDING = ("backend", "zero", "optimizer_offload", "param_offload")
_FOLLOW_THE_OTHERS = ("backend", "shard_size", "sequence_parallel", "etp")
_NEW_DEEPSPEED_FILE = "ds_config.json"
_NO_SHARDING = dict.fromkeys(("deepspeed", "fsdp", "fsdp_config"))


def edited(reading: Reading, changes: Mapping[str, Any]) -> tuple[list[Edit], Reading] | None:
    """The diff that makes `changes`, and the job as it is read afterwards.

    `changes` has the batch's three sizes. None where the tool's keys cannot make them all.
    """
    wanted = {name: value for name, value in changes.items() if value != reading.value(name)}
    if wanted.get("etp") == 1 and not reading.value("etp"):
        del wanted["etp"]
    edits = _distinct(_edits(reading, wanted))
    after = _read_back(reading, wanted, edits)
    if after and (needed := _needs(after)) != _needs(reading):
        edits = _distinct([*edits, *_written(reading, needed or {})])
        after = None if needed is None else _read_back(reading, wanted, edits)
    if after is None:
        return None
    checked = changes.keys() & after.settings.keys() - set(_FOLLOW_THE_OTHERS)
    if any(after.value(name) != changes[name] for name in checked):
        return None
    if "gpus" in wanted:
        edits.insert(0, Edit("", GPUS, reading.value("gpus"), wanted["gpus"]))
    return edits, after


def _needs(reading: Reading) -> NewKeys | None:
    return reading.tool.needs(reading.recipe, reading.settings)


def _distinct(edits: Iterable[Edit]) -> list[Edit]:
    """The last for each key."""
    by_key = {(each.file, each.key): each for each in edits}
    return [each for each in by_key.values() if not each.is_void]


def _read_back(reading: Reading, wanted: Mapping[str, Any], edits: list[Edit]) -> Reading | None:
    recipe = reading.recipe.edited(edits)
    replaced = {*wanted, *(BATCH_KEYS if wanted.keys() & BATCH_KEYS else ())}
    cluster = {name: wanted.get(name, reading.value(name)) for name in ("gpus", "gpus_per_node")}
    recipe.flags = {name: value for name, value in recipe.flags.items() if name not in replaced}
    recipe.flags |= {name: value for name, value in cluster.items() if value}
    try:
        after = reading_of(reading.tool, recipe)
    except InputError:
        return None
    return None if after.recipe.cannot_start else after


def _edits(reading: Reading, wanted: Mapping[str, Any]) -> Iterator[Edit]:
    table = reading.tool.edits
    apart = {"grad_accum", "global_batch", *(_SHARDING if reading.tool.fsdp else ())}
    if "method" in wanted and reading.value("method") == "full":  # QLoRA needs LoRA's keys too
        yield from _written(reading, table.get("method=lora", {}))
    for name, value in wanted.items():
        stated = reading.stated.get(name, fixed(None))
        is_switch = isinstance(value, bool) or name in ("recompute", "zero")
        if name in apart:
            continue
        if (entry := table.get(f"{name}={value}", table.get(name))) is not None:
            filled = {key: value if new is ... else new for key, new in entry.items()}
            yield from _written(reading, filled)
        elif name in _SIZES and stated.key:
            yield _changed(reading, stated, _scaled(stated, value))
        elif is_switch and stated.key and _flipped(stated) is not None:
            yield _changed(reading, stated, _flipped(stated))
    after = {name: wanted.get(name, reading.value(name)) for name in (*BATCH_KEYS, *_SHARDING)}
    if wanted.keys() & BATCH_KEYS:
        yield from _batch(reading, after)
    if reading.tool.fsdp and wanted.keys() & _SHARDING:
        optimizer = after["optimizer_offload"] or wanted.get("param_offload")  # it goes first
        sharding = Sharding(after["zero"], bool(optimizer), bool(after["param_offload"]))
        yield from _sharding(reading, after["backend"], sharding)


def _batch(reading: Reading, sizes: Mapping[str, int]) -> Iterator[Edit]:
    """A tool has a key for the accumulation, or one for the global batch."""
    for name in ("grad_accum", "global_batch"):
        if (stated := reading.stated.get(name, fixed(None))).key:
            yield _changed(reading, stated, _scaled(stated, sizes[name]))
            break
    if reading.recipe.deepspeed:
        for name, stated in deepspeed.batch(reading.recipe.deepspeed).items():
            yield _changed(reading, stated, sizes[name])


def _sharding(reading: Reading, backend: str | None, wanted: Sharding) -> Iterator[Edit]:
    """Of a tool on the Trainer."""
    needs_deepspeed = wanted.zero == 1 or wanted.optimizer_offload or wanted.param_offload
    if (backend or ("deepspeed" if needs_deepspeed else "fsdp")) == "deepspeed":
        yield from _deepspeed(reading, wanted)
    elif not wanted.zero:
        yield from _written(reading, _NO_SHARDING)
    elif reading.value("backend") == "fsdp" and (flips := _fsdp_switches(reading, wanted)):
        yield from flips
    elif reading.tool.fsdp:
        yield from _written(reading, {"deepspeed": None, **reading.tool.fsdp(wanted)})


def _fsdp_switches(reading: Reading, wanted: Sharding) -> list[Edit]:
    """Where the files have a switch for each change, in Accelerate's config or their own."""
    names = (
        name for name in ("zero", "param_offload") if reading.value(name) != getattr(wanted, name)
    )
    stated = [reading.stated.get(name, fixed(None)) for name in names]
    if not all(each.file and _flipped(each) is not None for each in stated):
        return []
    return [_changed(reading, each, _flipped(each)) for each in stated]


def _deepspeed(reading: Reading, wanted: Sharding) -> Iterator[Edit]:
    recipe, stated = reading.recipe, reading.stated
    devices = ("cpu" if is_on else "none" for is_on in wanted[1:])
    values = dict(zip(Sharding._fields, (wanted.zero, *devices), strict=True))
    changed = [name for name in values if getattr(wanted, name) != (reading.value(name) or 0)]
    if recipe.deepspeed:
        new_keys = {deepspeed.SHARDING_KEYS[name]: values[name] for name in changed}
        yield from _written(reading, new_keys, recipe.deepspeed)
    elif stated.get("zero", fixed(None)).key.endswith("zero_stage"):
        file = stated["backend"].file  # Accelerate's
        yield from (_changed(reading, stated[name], values[name], file) for name in changed)
    elif shipped := [name for name, each in reading.tool.shipped.items() if each == wanted]:
        yield from _written(reading, _NO_SHARDING | {"deepspeed": shipped[0]})
    else:
        new_keys = {
            deepspeed.SHARDING_KEYS[name]: values[name] for name in values if values[name] != "none"
        }
        new_keys |= dict.fromkeys(deepspeed.LEFT_TO_THE_TRAINER, "auto")
        yield from _written(reading, _NO_SHARDING | {"deepspeed": _NEW_DEEPSPEED_FILE})
        yield from _written(reading, new_keys, Keys.of({}, _NEW_DEEPSPEED_FILE))


def _written(reading: Reading, new_keys: NewKeys, keys: Keys | None = None) -> Iterator[Edit]:
    keys = keys or reading.recipe.keys
    for names, value in new_keys.items():
        holder = reading.recipe.launch.environment if names.isupper() else keys
        stated = holder.raw(*names.split("|"))
        if isinstance(value, list) and isinstance(stated.written, list):
            value = [*stated.written, *(each for each in value if each not in stated.written)]
        yield _changed(reading, stated, value, keys.layers[-1].file)


def _changed(reading: Reading, stated: Setting, value: Any, file: str = "") -> Edit:
    """A key that is absent is added to `file`, or where the job's own keys are."""
    if value is True and reading.tool.has_bare_flags:
        value = FlagValues()
    if stated.file:
        return Edit(stated.file, stated.key, stated.written, value)
    home = file or reading.recipe.keys.layers[-1].file
    return Edit(home, stated.key, None, value, stated.written)


def _scaled(stated: Setting, size: int) -> int:
    """A key may count a batch in tokens."""
    is_scaled = isinstance(stated.written, int) and isinstance(stated.held, int) and stated.held > 0
    return int(size * stated.written // stated.held) if is_scaled else size


def _flipped(stated: Setting) -> bool | None:
    """The other value of a switch; None for any other key."""
    return {"true": False, "false": True, "null": True}.get(spelling_of(stated.written).lower())
