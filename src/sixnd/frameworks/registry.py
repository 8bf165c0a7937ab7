"""The frameworks that can be planned for."""

from sixnd.frameworks.deepspeed import DEEPSPEED
from sixnd.frameworks.fsdp import FSDP
from sixnd.frameworks.hf import HF
from sixnd.frameworks.litgpt import LITGPT
from sixnd.frameworks.maxtext import MAXTEXT
from sixnd.frameworks.megatron import MEGATRON
from sixnd.frameworks.nanotron import NANOTRON
from sixnd.frameworks.other import OTHER
from sixnd.frameworks.torchtitan import TORCHTITAN
from sixnd.frameworks.torchtune import TORCHTUNE
from sixnd.frameworks.unsloth import UNSLOTH
from sixnd.hardware.accelerators import Accelerator
from sixnd.job.framework import Framework

FRAMEWORKS: dict[str, Framework] = {
    framework.name: framework
    for framework in (
        MEGATRON,
        TORCHTITAN,
        FSDP,
        DEEPSPEED,
        NANOTRON,
        MAXTEXT,
        OTHER,
        HF,
        UNSLOTH,
        TORCHTUNE,
        LITGPT,
    )
}


def default_framework(gpu: Accelerator, is_fine_tune: bool) -> str:
    if gpu.vendor == "Google":
        return MAXTEXT.name
    return HF.name if is_fine_tune else MEGATRON.name
