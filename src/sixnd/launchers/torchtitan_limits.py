"""What TorchTitan can express: its built-in shapes, and the settings that it has."""

from itertools import groupby
from typing import NamedTuple

from sixnd.errors import quoted
from sixnd.launchers.launch import LaunchSpec

REMAT = {
    "none": "None",
    "selective": "DefaultActivationRematConfig()",
    "full": "FullActivationRematConfig()",
}
# It fuses q, k and v, and gate and up, so adapters go on whole halves of a block.
LORA_HALVES = {
    "all": ("attention", "feed_forward"),
    "attention": ("attention",),
    "mlp": ("feed_forward",),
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


def check_recipe(launch: LaunchSpec) -> None:
    software, layout, model = launch.job.software, launch.layout, launch.job.architecture
    launch.refuse_settings({"precision": "fp8"}, "It has bf16, and mxfp8 and nvfp4 on Blackwell.")
    launch.refuse_settings(
        {"precision": "fp16", "attention": "unfused", "method": "qlora", "activation_offload": True}
    )
    if layout.recompute not in REMAT:
        launch.refuse("recomputing every second layer", f"It has {', '.join(REMAT)}.", "recompute")
    if layout.pp > 1:
        launch.refuse_settings(
            {"pipeline_schedule": "dualpipe"}, "Its DualPipeV is another schedule."
        )
        if layout.vp == 1:
            launch.refuse_settings({"pipeline_schedule": "zero-bubble"}, "It needs --vp 2 or more.")
    if model.is_moe:
        launch.refuse_settings({"routing": "balanced"})
    if layout.ep > 1:
        launch.refuse_settings({"cuda_graphs": True}, "With EP they would drop tokens.")
        launch.refuse_settings({"ep_overlap": True}, "Export it for Megatron.")
    launch.refuse_saves_to_memory()
    if launch.plan.scenario.checkpoints_kept == 1:
        advice = "It keeps two or more, as the latest may be half written."
        launch.refuse("--checkpoints-kept 1", advice, "checkpoints_kept")
    if layout.tp > 1 and not layout.sequence_parallel:
        launch.refuse_settings({"tp_overlap": True}, "It needs sequence parallelism.")
    if launch.job.method.trains_adapters and model.is_moe:
        launch.refuse(
            "the plan's adapters on a mixture of experts", "Export it for DeepSpeed.", "method"
        )
    if launch.job.method.trains_adapters and software.lora_targets not in LORA_HALVES:
        advice = f"Its projections are fused: choose one of {', '.join(LORA_HALVES)}."
        launch.refuse(f"adapters on {quoted(software.lora_targets)}", advice, "lora_targets")
