"""A team's own training code, taken to be like that of others in its year."""

from sixnd.frameworks.attention import flash_attention, flash_attention_2
from sixnd.job.framework import DEGREES, RECOMPUTE, Capabilities, Framework, Option, Release

OTHER = Framework(
    name="other",
    title="this framework",
    capabilities=Capabilities(
        replicates_kv_heads=True, degrees=DEGREES, zero_stages=(1, 3, 2, 0), recompute=RECOMPUTE
    ),
    options=(
        Option({"ep_overlap": True}, since_year=2024.25, needs_experts=True),
        Option(
            {"pipeline_schedule": "dualpipe"}, since_year=2024.9, needs_experts=True
        ),  # DeepSeek-V3
    ),
    releases=(
        Release(
            "in-house code of 2022",
            2022,
            "unsourced; like Aleph Alpha's in its published sweep",
            {
                "grad_bytes": 2,
                "backend": "ddp",
                "master_copy": True,
                "vectorized_host_adam": True,
                "partly_fused": True,
                "gathers_logits": True,
                "keeps_gathered_inputs": True,
                "dp_overlap": False,
                "pipeline_overlap": False,
                "all_reduces": True,
                "balances_head": True,
            },
        ),
        flash_attention("in-house code"),
        flash_attention_2("in-house code"),
        Release(
            "in-house code of 2024",
            2024.25,
            "unsourced; like that of Llama 3 (arXiv 2407.21783) and DeepSeek-V3 (arXiv 2412.19437)",
            {
                "fused_layers": True,
                "tp_overlap": True,
                "loss_kernel": "fused",
                "vendor_attention": True,
                "keeps_gathered_inputs": False,
                "dp_overlap": True,
                "pipeline_overlap": True,
                "all_reduces": False,
            },
        ),
        Release(
            "in-house code of 2025",
            2025.15,
            "DeepSeek published DeepEP on 25 February 2025; that teams use it is unsourced",
            {"dispatcher": "deepep"},
        ),
    ),
)
