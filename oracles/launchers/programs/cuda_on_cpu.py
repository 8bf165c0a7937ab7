"""Import this first, and a program that asks for CUDA gets the CPU."""

import contextlib
import typing
from collections import defaultdict
from types import SimpleNamespace

import torch
import torch._dynamo  # it lists the functions of torch.cuda, so it must see the real ones
from torch.overrides import TorchFunctionMode


class _Idle(contextlib.nullcontext):
    """A stream or an event. Work on the CPU has always finished."""

    def __init__(self, *_, **__):
        super().__init__()

    def __getattr__(self, name):
        return lambda *_, **__: self


class _CurrentDevice(int):
    """An index that can be told from other numbers."""


def _on_cpu(value):
    is_cuda = isinstance(value, str | torch.device) and str(value).startswith("cuda")
    return "cpu" if is_cuda or isinstance(value, _CurrentDevice) else value


class _CpuForCuda(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = {name: _on_cpu(value) for name, value in (kwargs or {}).items()}
        if function is torch.device and _on_cpu(args[0]) == "cpu":
            return function("cpu")
        if function in (torch.Tensor.cuda, torch.Tensor.pin_memory):
            return args[0]
        if function is torch.Tensor.type and len(args) == 1:
            return args[0].type().replace("torch.", "torch.cuda.")
        if function is torch.distributed.all_to_all_single:  # a copy from CUDA would make lists
            sizes = {name: size for name, size in kwargs.items() if name.endswith("_split_sizes")}
            kwargs |= {name: size.tolist() for name, size in sizes.items() if torch.is_tensor(size)}
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        return function(*map(_on_cpu, args), **kwargs)


def _returning(value):
    return lambda *_, **__: value


_CUDA = {
    "is_available": _returning(True),
    "device_count": _returning(8),
    "current_device": _returning(_CurrentDevice()),
    "get_device_properties": _returning(SimpleNamespace(major=9, minor=0, total_memory=2**36)),
    "get_device_capability": _returning((9, 0)),
    "get_device_name": _returning("CPU"),
    "is_current_stream_capturing": _returning(False),
    "get_rng_state": lambda *_, **__: torch.get_rng_state(),
    "manual_seed": torch.default_generator.manual_seed,
    "memory_stats": _returning(defaultdict(int)),
}
_CUDA |= dict.fromkeys(["set_device", "synchronize", "_lazy_call"], _returning(None))
_CUDA |= dict.fromkeys(["Stream", "Event", "stream", "current_stream", "default_stream"], _Idle)
_CUDA |= dict.fromkeys(
    ["memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"],
    _returning(0),
)

typing.override = lambda method: method  # from Python 3.12
vars(torch.cuda).update(_CUDA)
torch.cuda.random.get_rng_state = torch.cuda.get_rng_state
_CpuForCuda().__enter__()
