"""A short measurement of the local device, through torch."""

import os
import platform
import statistics
import time
from collections.abc import Callable
from typing import Any

from sixnd.errors import InputError
from sixnd.measurements.formats.probe import Probe
from sixnd.messages import Message
from sixnd.units import GB, GIB, MIB, TERA

REPEATS = 7
# Large enough to reach the device's best rate, and to fall outside its caches.
_MATRIX_SIDE = {"cuda": 8192, "cpu": 1024}
_COPY_BYTES = {"cuda": GIB, "cpu": 256 * MIB}
_CALLS_IN_A_BURST = {"cuda": 10, "cpu": 1}


def probe_device() -> Probe:
    """The first GPU that torch sees, or else the CPU."""
    try:
        import torch
    except ImportError:
        raise InputError(
            Message("{--probe} needs torch. Install it with: pip install 'sixnd[probe]'"), "probe"
        ) from None
    try:
        return _probe(torch, "cuda" if torch.cuda.is_available() else "cpu")
    except RuntimeError as error:  # torch's errors, out of memory among them
        reason = str(error).partition("\n")[0]
        raise InputError(f"the probe failed: {reason}\nIs the device idle?", "probe") from None


def _probe(torch: Any, device: str) -> Probe:
    def seconds(call: Callable[[], object]) -> float:
        """The median over bursts, after one that warms up."""
        times, calls = [], _CALLS_IN_A_BURST[device]
        for _ in range(REPEATS + 1):
            started = time.perf_counter()
            for _ in range(calls):
                call()
            if device == "cuda":
                torch.cuda.synchronize()
            times.append((time.perf_counter() - started) / calls)
        return statistics.median(times[1:])

    precision, dtype = "fp32", torch.float32
    name, memory_bytes = platform.processor() or platform.machine(), _host_memory_bytes()
    if device == "cuda":
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        precision, dtype = ("bf16", torch.bfloat16) if has_bf16 else ("fp16", torch.float16)
        properties = torch.cuda.get_device_properties(0)
        name, memory_bytes = properties.name, properties.total_memory

    # Random values, since zeros draw less power and so run at a higher clock.
    side = _MATRIX_SIDE[device]
    left, right, result = (torch.randn(side, side, dtype=dtype, device=device) for _ in range(3))
    matmul_s = seconds(lambda: torch.matmul(left, right.T, out=result))
    source = torch.ones(_COPY_BYTES[device] // 4, dtype=torch.float32, device=device)
    target = torch.empty_like(source)
    copy_s = seconds(lambda: target.copy_(source))
    return Probe(
        device=device,
        device_name=name,
        memory_bytes=memory_bytes,
        matmul_tflops={precision: 2 * side**3 / matmul_s / TERA},
        memory_gb_s=2 * _COPY_BYTES[device] / copy_s / GB,
        torch_version=str(torch.__version__),
    )


def _host_memory_bytes() -> int | None:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):  # Windows
        return None
