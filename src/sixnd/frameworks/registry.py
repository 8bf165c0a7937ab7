"""The frameworks that can be planned for."""

from sixnd.frameworks.deepspeed import DEEPSPEED
from sixnd.frameworks.fsdp import FSDP
from sixnd.frameworks.maxtext import MAXTEXT
from sixnd.frameworks.megatron import MEGATRON
from sixnd.frameworks.nanotron import NANOTRON
from sixnd.frameworks.other import OTHER
from sixnd.frameworks.torchtitan import TORCHTITAN
from sixnd.hardware.accelerators import Accelerator
from sixnd.job.framework import Framework
from sixnd.job.methods import Method

FRAMEWORKS: dict[str, Framework] = {
    framework.name: framework
    for framework in (MEGATRON, TORCHTITAN, FSDP, DEEPSPEED, NANOTRON, MAXTEXT, OTHER)
}


def default_framework(gpu: Accelerator, method: Method) -> str:
    if gpu.vendor == "Google":
        return MAXTEXT.name
    return FSDP.name if method.trains_adapters else MEGATRON.name
