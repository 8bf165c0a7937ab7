"""Unsloth: Transformers and PEFT, with its own fused kernels."""

from sixnd.frameworks.backends import BACKENDS, backend_rules
from sixnd.frameworks.hf import HF
from sixnd.job.framework import Capabilities, Framework, Release

UNSLOTH = Framework(
    name="unsloth",
    title="Unsloth",
    capabilities=Capabilities(zero_stages=(0,), recompute=("none", "full")),
    rules=backend_rules,
    backends=BACKENDS,
    empty_cells=lambda row: {"recompute": "full"},
    default_seq_len=2048,
    terms={
        **HF.terms,
        "seq_len": "max_seq_length",
        "recompute=full": 'use_gradient_checkpointing="unsloth"',
        "activation_offload=True": 'use_gradient_checkpointing="unsloth"',
        "method=lora": "get_peft_model()",
    },
    releases=(
        Release(
            "Unsloth of 2023",
            2023.92,
            "the settings of its runs in LLaMA-Factory's wiki",
            {
                **HF.releases[0].defaults,
                "adapter_dtype": "fp32",
                "upcast": "none",
                "double_quant": True,
                "attention": "flash",
                "flash2": True,
                "fused_layers": True,
                "fused_adapters": True,
                "loss_kernel": "fused",
                "upcasts_logits": False,
                "follows_input_dtype": False,
                "unfused_optimizer": False,
            },
        ),
        Release(
            "unsloth 2024.8",
            2024.59,
            "released on 4 August 2024; that it offloads checkpoints by then is unsourced",
            {"activation_offload": True},
        ),
        Release(
            "Unsloth of 2025",
            2025.0,
            "its runs of late 2025 have the chunked loss; the start is unsourced",
            {"loss_kernel": "chunked"},
        ),
    ),
)
