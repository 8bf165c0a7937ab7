"""A fitted law as a TOML file."""

from collections.abc import Mapping
from dataclasses import asdict, astuple, fields
from pathlib import Path
from typing import Any

from sixnd.errors import InputError, did_you_mean, for_input, quoted, within
from sixnd.files import FORMAT_VERSION, check_format_version, read_mapping
from sixnd.scaling.forms import Law, LossCurve, Reach
from sixnd.units import COUNT

MAX_SAMPLES = 2000

# Wide enough for any language model, and narrow enough that no power of them overflows.
CONSTANT_LIMITS = {
    "E": (0.0, 100.0),
    "A": (1e-6, 1e30),
    "B": (1e-6, 1e30),
    "alpha": (0.02, 1.5),
    "beta": (0.02, 1.5),
}
_KEYS = ("format_version", "source", *CONSTANT_LIMITS, "warnings", "samples", "fitted")


def law_text(law: Law) -> str:
    """The file's content. Each sample stays one row, since its constants err together."""
    import tomli_w

    assert isinstance(law.form, LossCurve)
    head = {"format_version": FORMAT_VERSION, "source": law.source, **asdict(law.form)}
    return "\n".join(
        [
            "# loss = E + A / params^alpha + B / tokens^beta",
            tomli_w.dumps(head | {"warnings": law.warnings}),
            "# The lowest and the highest among the fitted runs.",
            *(f"fitted.{name} = {list(span)}" for name, span in law.fitted.items()),
            f"\n# Bootstrap refits: {', '.join(CONSTANT_LIMITS)}.",
            "samples = [",
            *(f"    {list(astuple(sample))}," for sample in law.samples),
            "]\n",
        ]
    )


def read_law(path: Path) -> Law:
    """The law in a file. Only the five constants are required."""
    with for_input("law"):
        data = read_mapping(path)
        with within(path):
            return _law(str(path), data)


def _law(name: str, data: Mapping[str, Any]) -> Law:
    check_format_version(data.get("format_version"))
    if missing := [key for key in CONSTANT_LIMITS if key not in data]:
        raise InputError(
            f"a law needs E, A, B, alpha and beta, and this has no {' or '.join(missing)}. "
            "`sixnd scale fit runs.csv -o law.toml` writes one."
        )
    fitted = data.get("fitted", {})
    if not isinstance(fitted, dict):
        raise InputError("fitted must be a table, such as fitted.params = [5e7, 1e9].")
    _refuse_unknown(data, _KEYS)
    _refuse_unknown(fitted, tuple(field.name for field in fields(Reach)))
    samples = _list("samples", data.get("samples", []))
    if len(samples) > MAX_SAMPLES:
        raise InputError(f"has more than the limit of {MAX_SAMPLES:,} samples.")
    return Law(
        name=name,
        source=str(data.get("source", name)),
        form=_curve([data[key] for key in CONSTANT_LIMITS]),
        fitted={key: _span(f"fitted.{key}", span) for key, span in fitted.items()},
        samples=tuple(_curve(_list("a sample", sample, 5)) for sample in samples),
        warnings=tuple(map(str, _list("warnings", data.get("warnings", [])))),
    )


def _refuse_unknown(data: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for key in data:
        if key not in known:
            raise InputError(f"{quoted(key)} is not a key of a law." + did_you_mean(key, known))


def _curve(values: list[Any]) -> LossCurve:
    limited = zip(CONSTANT_LIMITS.items(), values, strict=True)
    return LossCurve(*(_number(key, value, *limits) for (key, limits), value in limited))


def _span(key: str, span: Any) -> tuple[float, float]:
    low, high = sorted(_number(key, end, 1e-30, 1e40) for end in _list(key, span, 2))
    return low, high


def _list(key: str, value: Any, length: int | None = None) -> list[Any]:
    if not isinstance(value, list) or length not in (None, len(value)):
        raise InputError(f"{key} must be a list{f' of {length} numbers' if length else ''}.")
    return value


def _number(key: str, typed: Any, low: float, high: float) -> float:
    try:
        value = COUNT.read(typed)
    except InputError:
        raise InputError(f"{key} must be a number, not {quoted(typed)}.") from None
    if not low <= value <= high:
        raise InputError(f"{key} must be from {low:g} to {high:g}, not {quoted(typed)}.")
    return value
