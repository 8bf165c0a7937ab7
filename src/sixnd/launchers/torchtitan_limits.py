"""What TorchTitan can express: its built-in shapes, and the settings that it has."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from sixnd.launchers.launch import LaunchSpec
from sixnd.launchers.settings import ANY, Table, only
from sixnd.messages import flag

# It fuses q, k and v, and gate and up, so adapters go on whole halves of a block.
LORA_HALVES = {
    "all": ("attention", "feed_forward"),
    "attention": ("attention",),
    "mlp": ("feed_forward",),
}
_SETTINGS = {
    "method": only("full", "lora", advice="Export it for TRL or Axolotl."),
    "objective": only("pretrain", "sft", advice="Export it for TRL or Axolotl."),
    "precision": only(
        "bf16", "mxfp8", "nvfp4", advice="It has bf16, and mxfp8 and nvfp4 on Blackwell."
    ),
    "pipeline_schedule": only("1f1b", "zero-bubble", advice="Its DualPipeV is another schedule."),
    "attention": only("flash"),
    "compile": ANY,
    "fused_layers": only(False, advice="It fuses layers by compiling them."),
    "tp_overlap": ANY,
    "ep_overlap": only(False, advice="Export it for Megatron."),
    "cuda_graphs": ANY,
    "routing": only("real"),
    "dispatcher": only("alltoall", "deepep"),
    "grad_bytes": only(4, 2),
    "loss_kernel": only("chunked", "fused", "plain"),
    "activation_offload": only(False),
    "optimizer_offload": ANY,
    "param_offload": ANY,
    "lora_rank": ANY,
    "lora_targets": only(
        *LORA_HALVES, advice=f"Its projections are fused: choose one of {', '.join(LORA_HALVES)}."
    ),
    "recompute": only("full", "selective", "none", advice="It cannot skip every second layer."),
    "checkpoint_mode": only("async", "blocking", advice="It has async and blocking."),
}


class Flavor(NamedTuple):
    """A built-in shape, known by its depth and its exact parameter count."""

    package: str
    name: str
    layers: int
    params: int
    max_seq_len: int


FLAVORS = (
    Flavor("llama3", "1B", 16, 1_235_814_400, 131_072),
    Flavor("llama3", "3B", 28, 3_212_749_824, 131_072),
    Flavor("llama3", "8B", 32, 8_030_261_248, 131_072),
    Flavor("llama3", "70B", 80, 70_553_706_496, 131_072),
    Flavor("llama3", "405B", 126, 405_853_388_800, 131_072),
    Flavor("qwen3", "0.6B", 28, 596_049_920, 40_960),
    Flavor("qwen3", "1.7B", 28, 1_720_574_976, 40_960),
    Flavor("qwen3", "4B", 36, 4_022_468_096, 40_960),
    Flavor("qwen3", "8B", 36, 8_190_735_360, 40_960),
    Flavor("qwen3", "14B", 40, 14_768_307_200, 40_960),
    Flavor("qwen3", "32B", 64, 32_762_123_264, 40_960),
    Flavor("qwen3", "30B-A3B", 48, 30_532_122_624, 40_960),
    Flavor("qwen3", "235B-A22B", 94, 235_093_634_560, 40_960),
    Flavor("deepseek_v3", "16B", 27, 15_706_484_224, 16_384),
    Flavor("deepseek_v3", "236B", 60, 235_741_434_880, 16_384),
    Flavor("deepseek_v3", "671B", 61, 671_026_404_352, 16_384),
    Flavor("gpt_oss", "20b", 24, 20_914_757_184, 131_072),
    Flavor("gpt_oss", "120b", 36, 116_829_156_672, 131_072),
)


def flavor_of(launch: LaunchSpec) -> Flavor:
    model = launch.job.architecture
    shape = (len(model.blocks), model.params)
    flavor = next((each for each in FLAVORS if (each.layers, each.params) == shape), None)
    if flavor is None:
        known = "; ".join(
            f"{package} {', '.join(each.name for each in group)}"
            for package, group in groupby(FLAVORS, lambda each: each.package)
        )
        advice = f"Its shapes are built in, and sixnd knows these: {known}. Export it for Megatron."
        launch.refuse(f"the shape of {model.name}", advice, "model")
    if launch.job.seq_len > flavor.max_seq_len:
        limit = f"Its {flavor.package} {flavor.name} stops at {flavor.max_seq_len:,}."
        launch.refuse(f"sequences of {launch.job.seq_len:,} tokens", limit, "seq_len")
    return flavor


def settings(launch: LaunchSpec) -> Table:
    table, job = dict(_SETTINGS), launch.job
    if launch.layout.ep > 1:
        table["cuda_graphs"] = only(False, advice="With EP they would drop tokens.")
    if job.software.optimizer_offload:
        table["param_offload"] = only(True, advice="FSDP offloads both, or neither.")
    elif job.software.param_offload:
        table["optimizer_offload"] = only(True, advice="FSDP offloads both, or neither.")
    if job.architecture.is_moe:
        table["method"] = only("full", advice="For adapters on experts, export it for TRL.")
    return table


def check_recipe(launch: LaunchSpec) -> None:
    if launch.plan.scenario.checkpoints_kept == 1:
        advice = "It keeps two or more, as the latest may be half written."
        launch.refuse(flag("checkpoints_kept", 1), advice, "checkpoints_kept")


def notes(launch: LaunchSpec) -> Iterator[str]:
    job, layout = launch.job, launch.layout
    yield "The tokenizer's folder, the data and the learning rate are placeholders: set yours."
    needs = "torch 2.15 or later" + ", built for ROCm" * (job.machine.gpu.vendor == "AMD")
    if layout.ep > 1 and job.software.dispatcher == "deepep":
        needs += ", and DeepEP" + ("'s hybrid-ep branch" if job.machine.is_rack_scale else " 2")
    yield f"Beside {launch.target}, it needs {needs}."
    if launch.starts_from_a_base_model:
        source = " Convert the earlier phase's to that format." if launch.folders.earlier else ""
        yield f"The base model's safetensors must be in the tokenizer's folder.{source}"
        yield from replace(launch.folders, earlier="").notes()
    else:
        yield from launch.folders.notes()
    if job.software.compile:
        yield (
            "The plan counts on compiled layers, and TorchTitan compiles only the loss, the "
            "activation and RoPE. With eager layers throughout, this layout "
            f"{launch.outcome(compile=False)}."
        )
    if layout.recompute == "selective" and job.architecture.is_moe:
        yield (
            "To keep to the plan's memory, the recipe recomputes all of the experts, where the "
            "plan's speed counts half. With everything recomputed, this layout "
            f"{launch.outcome(recompute='full')}."
        )
