"""The peak that a real training step allocates, on tensors that hold no data or on real ones."""

import weakref
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from unittest import mock

import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.training_step import TrainingStep, models_for


class Allocations(TorchDispatchMode):
    """Bytes of the storages that operators have returned, and that are still alive.

    torch's MemTracker counts the same, but fails on frozen weights and slows with each module.
    """

    def __init__(self):
        super().__init__()
        self.sizes, self.now, self.peak = {}, 0, 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        for tensor in tree_leaves(result):
            if (
                torch.is_tensor(tensor)
                and id(storage := tensor.untyped_storage()) not in self.sizes
            ):
                self.sizes[id(storage)] = storage.nbytes()
                self.now += storage.nbytes()
                weakref.finalize(storage, self._free, id(storage))
        # CUDA's kernel first multiplies its two arguments, into a tensor that it does not return.
        inside = result.nbytes if operator is torch.ops.aten._softmax_backward_data.default else 0
        self.peak = max(self.peak, self.now + inside)
        return result

    def _free(self, key):
        self.now -= self.sizes.pop(key)


def fake_peak_bytes(config, row, step_type=TrainingStep, **options):
    """Of any step but the first, which starts without the optimizer's state."""
    # bitsandbytes caches a table on the first device that asks for it.
    with mock.patch.dict("bitsandbytes.functional.name2qmap", clear=True):
        models = models_for(config, row, "meta")
    with as_on_cuda(), FakeTensorMode(allow_non_fake_inputs=True), Allocations() as allocations:
        for model in models:
            _make_fake(model)
        step = step_type(models, row, "cpu", **options)
        _make_state(step.optimizer)
        allocations.peak = 0
        step()
    return allocations.peak


@contextmanager
def as_on_cuda():
    """Undoes what the libraries do differently on a CPU, or on tensors that they cannot read."""

    def in_place(*args, **kwargs):
        """Stands for a kernel that allocates nothing."""

    is_autocast_enabled = torch.is_autocast_enabled
    patches = {
        # Triton's kernels and cuBLAS overwrite a tile of logits, where the CPU makes copies.
        "trl.kernels.chunked_logprob._forward_tile": in_place,
        "trl.kernels.chunked_logprob._backward_tile": in_place,
        "trl.kernels.chunked_logprob._addmm_fp32": in_place,
        # PEFT asks without naming a device, which means CUDA.
        "torch.is_autocast_enabled": lambda device="cpu": is_autocast_enabled(device),
        # Unable to read the positions, transformers would assume that they need a mask.
        "transformers.masking_utils.find_packed_sequence_indices": lambda positions: None,
        "transformers.masking_utils.is_tracing": lambda mask=None: mask is not None,
    }
    with ExitStack() as stack:
        for name, replacement in patches.items():
            stack.enter_context(mock.patch(name, replacement))
        yield


def _make_fake(model):
    def fake(tensor):
        return torch.empty(tensor.shape, dtype=tensor.dtype)

    weights = {
        weight: torch.nn.Parameter(fake(weight), weight.requires_grad)
        for weight in model.parameters()
    }
    for old, new in weights.items():
        new.quant_state = state = getattr(old, "quant_state", None)
        while state is not None:
            vars(state).update({k: fake(v) for k, v in vars(state).items() if torch.is_tensor(v)})
            state = state.state2
    for module in model.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            setattr(module, name, weights[weight])
        for name, buffer in list(module.named_buffers(recurse=False)):
            setattr(module, name, fake(buffer))


def _make_state(optimizer):
    for weight in optimizer.param_groups[0]["params"]:
        weight.grad = torch.zeros_like(weight)
    optimizer.step()
    optimizer.zero_grad()


def real_peak_bytes(config, row):
    """The same by the CPU allocator's own record, for a model that is small enough to run."""
    with as_on_cuda(), torch.profiler.profile(profile_memory=True) as profile:
        step = TrainingStep(models_for(config, row, "cpu"), row, "cpu")
        _make_state(step.optimizer)
        step()
    events = [
        each for each in profile.profiler.kineto_results.events() if each.name() == "[memory]"
    ]
    return max(accumulate(each.nbytes() for each in sorted(events, key=lambda e: e.start_ns())))
