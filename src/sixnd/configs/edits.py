"""Changes to sixnd's inputs as a diff in the job's own keys."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from sixnd.configs.keys import Edit, FlagValues, Keys, Setting, spelling_of
from sixnd.configs.reading import Reading, reading_of
from sixnd.configs.recipe import NewKeys
from sixnd.configs.tools import deepspeed
from sixnd.errors import InputError

_SIZES = ("micro_batch", "seq_len", "tp", "pp", "cp", "ep", "etp")
_SHARDING = ("backend", "zero", "optimizer_offload", "param_offload")
_NEW_DEEPSPEED_FILE = "ds_config.json"
_NO_SHARDING = dict.fromkeys(("deepspeed", "fsdp", "fsdp_config"))


def edited(reading: Reading, changes: Mapping[str, Any]) -> tuple[tuple[Edit, ...], Reading] | None:
    """The diff that makes `changes`, and the job as it is read afterwards.

    `changes` has the batch's three sizes. None where the tool has no keys for a change.
    """
    wanted = {name: value for name, value in changes.items() if value != reading.value(name)}
    by_key = {(each.file, each.key): each for each in _edits(reading, wanted)}
    edits = [each for each in by_key.values() if spelling_of(each.old) != spelling_of(each.new)]
    recipe = reading.recipe.edited(edits)
    dropped = {
        *wanted,
        *(("global_batch", "grad_accum") if wanted.keys() & deepspeed.BATCH_KEYS else ()),
    }
    recipe.flags = {name: value for name, value in recipe.flags.items() if name not in dropped}
    recipe.flags["gpus"] = gpus = wanted.get("gpus", reading.value("gpus"))
    if "gpus_per_node" in reading.settings:
        recipe.flags["gpus_per_node"] = reading.value("gpus_per_node")
    try:
        after = reading_of(reading.tool, recipe)
    except InputError:
        return None
    if any(
        (after.value(name) or value) != value or (value and not after.value(name))
        for name, value in changes.items()
        if name
        not in ("backend", "shard_size", "sequence_parallel", "upcast", "frozen_dtype", "etp")
    ):
        return None
    more_gpus = [Edit("", "GPUs", reading.value("gpus"), gpus)] * ("gpus" in wanted)
    return (*more_gpus, *edits), after


def _edits(reading: Reading, wanted: Mapping[str, Any]) -> Iterator[Edit]:
    table, is_trainer = reading.tool.edits, reading.value("framework") == "hf"
    if "method" in wanted and reading.value("method") == "full":
        yield from _written(reading, table.get("method=lora", {}))
    for name, value in wanted.items():
        stated = reading.stated.get(name, Setting(None))
        entry = table.get(f"{name}={value}", table.get(name))
        if name in ("grad_accum", "global_batch") or (is_trainer and name in _SHARDING):
            continue
        if entry is not None:
            yield from _written(
                reading, {key: value if new is ... else new for key, new in entry.items()}
            )
        elif name in _SIZES and stated.key:
            yield _changed(reading, stated, _scaled(stated, value))
        elif stated.key and (flipped := _flipped(stated)) is not None:
            yield _changed(reading, stated, flipped)
    yield from _batch(reading, wanted)
    if is_trainer and wanted.keys() & _SHARDING:
        yield from _sharding(
            reading, {name: wanted.get(name, reading.value(name)) for name in _SHARDING}
        )


def _batch(reading: Reading, wanted: Mapping[str, Any]) -> Iterator[Edit]:
    sizes = {name: wanted.get(name, reading.value(name)) for name in deepspeed.BATCH_KEYS}
    rounds, whole = reading.stated.get("grad_accum"), reading.stated.get("global_batch")
    if rounds is not None and "global" not in rounds.key.replace("local_batch", "global"):
        yield _changed(reading, rounds, sizes["grad_accum"])
    elif whole is not None:
        yield _changed(reading, whole, _scaled(whole, sizes["global_batch"]))
    elif wanted.keys() & sizes.keys():  # it was one round of micro-batches
        name = (
            "training.global_batch_size"
            if reading.tool.name == "torchtitan"
            else "global_batch_size"
        )
        yield from _written(reading, {name: sizes["global_batch"]})
    if reading.recipe.deepspeed:
        for name, stated in deepspeed.batch(reading.recipe.deepspeed).items():
            yield _changed(reading, stated, sizes[name])


def _sharding(reading: Reading, wanted: Mapping[str, Any]) -> Iterator[Edit]:
    zero, optimizer, weights = (wanted[name] for name in _SHARDING[1:])
    before, config = reading.value("backend"), reading.recipe.deepspeed
    backend = wanted["backend"] or ("deepspeed" if zero == 1 or optimizer or weights else "fsdp")
    meaning = " ".join([str(zero), *["optimizer"] * bool(optimizer), *["weights"] * bool(weights)])
    shipped = next((name for name, each in reading.tool.shipped.items() if each == meaning), None)
    engine = {"zero_optimization.stage": zero}
    for part, is_on in (("optimizer", optimizer), ("param", weights)):
        if bool(is_on) != bool(config and reading.value(f"{part}_offload")):
            engine[f"zero_optimization.offload_{part}.device"] = "cpu" if is_on else "none"
    if backend == "deepspeed" and config:
        yield from _written(reading, engine, config)
    elif backend == before == "deepspeed" and "zero_stage" in reading.stated["zero"].key:
        devices = ("cpu" if is_on else "none" for is_on in (optimizer, weights))
        file = reading.stated["backend"].file
        for name, value in zip(_SHARDING[1:], (zero, *devices), strict=True):
            if wanted[name] != reading.value(name):
                yield _changed(reading, reading.stated[name], value, file)
    elif not zero:
        yield from _written(reading, _NO_SHARDING)
    elif backend == "deepspeed":
        yield from _written(reading, _NO_SHARDING | {"deepspeed": shipped or _NEW_DEEPSPEED_FILE})
        automatic = dict.fromkeys(
            (*deepspeed.BATCH_KEYS.values(), "bf16.enabled", "fp16.enabled"), "auto"
        )
        yield from (
            ()
            if shipped
            else _written(reading, engine | automatic, Keys.of({}, _NEW_DEEPSPEED_FILE))
        )
    else:
        yield from _fsdp(reading, zero, bool(weights), is_new=before != "fsdp")


def _fsdp(reading: Reading, zero: int, offloads: bool, is_new: bool) -> Iterator[Edit]:
    if is_new:
        yield from _written(reading, {"deepspeed": None, **reading.tool.edits["backend=fsdp"]})
    changes = (
        (
            "zero",
            zero != (3 if is_new else reading.value("zero")),
            "reshard_after_forward",
            zero == 3,
        ),
        (
            "param_offload",
            offloads != bool(reading.value("param_offload")),
            "offload_params",
            offloads,
        ),
    )
    for name, differs, key, is_on in changes:
        stated = reading.stated.get(name, Setting(None))
        if differs and stated.file and _flipped(stated) is not None:
            yield _changed(reading, stated, is_on)
        elif differs and reading.recipe.keys.layers[-1].style == "key":
            key = (
                key
                if reading.tool.name == "axolotl"
                else key.replace("offload_params", "cpu_offload")
            )
            yield from _written(reading, {f"fsdp_config.{key}": is_on})


def _written(reading: Reading, new_keys: NewKeys, keys: Keys | None = None) -> Iterator[Edit]:
    keys = keys or reading.recipe.keys
    for names, value in new_keys.items():
        stated = keys.raw(*names.split("|"))
        if isinstance(value, list) and isinstance(stated.written, list):
            value = [*stated.written, *(each for each in value if each not in stated.written)]
        if stated.file or value is not None:
            yield _changed(reading, stated, value, keys.layers[-1].file)


def _changed(reading: Reading, stated: Setting, value: Any, file: str = "") -> Edit:
    """A key that is absent is added to `file`, or where the job's own keys are."""
    if value is True and reading.tool.has_bare_flags:
        value = FlagValues()
    home = stated.file or file or reading.recipe.keys.layers[-1].file
    old = stated.written if stated.file else None
    is_default = not stated.file and spelling_of(stated.written) == spelling_of(value)
    return (
        replace(Edit(home, stated.key, old, value), new=None)
        if is_default
        else Edit(home, stated.key, old, value)
    )


def _scaled(stated: Setting, size: int) -> int:
    """A key may count a batch in tokens."""
    is_scaled = isinstance(stated.written, int) and isinstance(stated.held, int) and stated.held > 0
    return int(size * stated.written // stated.held) if is_scaled else size


def _flipped(stated: Setting) -> bool | None:
    """The other value of a switch; None for any other key."""
    return {"true": False, "false": True, "null": True}.get(spelling_of(stated.written).lower())
