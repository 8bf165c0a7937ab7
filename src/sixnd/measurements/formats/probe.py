"""The file that `sixnd audit --probe` writes."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from sixnd.errors import InputError, quoted, within
from sixnd.files import FORMAT_VERSION, check_format_version
from sixnd.measurements.source import Source
from sixnd.measurements.text import positive
from sixnd.messages import Message

KIND = "sixnd probe"


@dataclass(frozen=True, kw_only=True)
class Probe:
    """What one device did in short bursts."""

    files: tuple[str, ...] = ()
    device: str  # cuda, which includes ROCm, or cpu
    device_name: str
    memory_bytes: float | None
    matmul_tflops: Mapping[str, float]  # by precision
    memory_gb_s: float  # read and written together
    torch_version: str = ""
    notes: tuple[str, ...] = ()

    @property
    def half_precision_tflops(self) -> float | None:
        return self.matmul_tflops.get("bf16") or self.matmul_tflops.get("fp16")

    def to_json(self) -> str:
        figures = {name: v for name, v in asdict(self).items() if name not in ("files", "notes")}
        return json.dumps({"format_version": FORMAT_VERSION, "kind": KIND, **figures}, indent=2)


def probe_file(source: Source) -> list[Probe] | None:
    if not re.match(rf'(?s)\s*\{{.{{0,2000}}"kind"\s*:\s*"{KIND}"', source.head):
        return None
    try:
        data: dict[str, Any] = json.loads(source.head)
    except (ValueError, RecursionError) as error:
        raise InputError(
            Message("{} is a probe file, but not valid JSON: {}.", source.name, error)
        ) from None
    with within(source.name):
        check_format_version(data.get("format_version"))

    def figure(name: str, value: object) -> float:
        number = positive(value) if isinstance(value, int | float) else None
        if number is None:
            raise InputError(f"{source.name}: {name} must be above zero, not {quoted(value)}.")
        return number

    rates, memory = data.get("matmul_tflops"), data.get("memory_bytes")
    if not isinstance(rates, dict) or not rates:
        raise InputError(f"{source.name}: matmul_tflops must give a rate for each precision.")
    if (device := data.get("device")) not in ("cuda", "cpu"):
        raise InputError(f"{source.name}: device must be cuda or cpu, not {quoted(device)}.")
    probe = Probe(
        files=(source.name,),
        device=device,
        device_name=str(data.get("device_name", "")),
        memory_bytes=None if memory is None else figure("memory_bytes", memory),
        matmul_tflops={name: figure("matmul_tflops", rate) for name, rate in rates.items()},
        memory_gb_s=figure("memory_gb_s", data.get("memory_gb_s")),
        torch_version=str(data.get("torch_version", "")),
    )
    return [probe]
