"""Nanotron."""

from sixnd.job.framework import Capabilities, Framework, Release

NANOTRON = Framework(
    name="nanotron",
    title="Nanotron",
    capabilities=Capabilities(
        degrees=("tp", "pp", "cp", "ep"),
        on_request=("etp",),
        zero_stages=(1, 0),
        recompute=("none", "full"),
        shards_in_groups=False,
    ),
    releases=(
        Release(
            "nanotron 0.4",
            2024.18,
            "released on 5 March 2024; its settings are those of the Ultra-Scale Playbook's runs",
            {
                "attention": "flash",
                "flash2": True,
                "backend": "ddp",
                "master_copy": True,
                "persistent_gradients": True,
                "partly_fused": True,
                "in_place_loss": True,
                "separate_accumulator": True,
                "frees_gathers_late": True,
                "pipeline_overlap": False,
                "all_reduces": True,
                "balances_head": True,
            },
        ),
    ),
)
