"""Other trainers on PyTorch's FSDP, such as LLM Foundry and OLMo-core."""

from sixnd.job.framework import Capabilities, Framework, Release

FSDP = Framework(
    name="fsdp",
    title="FSDP",
    capabilities=Capabilities(
        on_request=("tp", "cp", "ep"), zero_stages=(3, 2, 0), recompute=("none", "half", "full")
    ),
    releases=(
        Release(
            "PyTorch 1.11",
            2022.19,
            "released on 10 March 2022",
            {
                "torch_casts": True,
                "recomputes_matmuls": True,
                "keeps_gathered_inputs": True,
            },
        ),
        Release(
            "FSDP with FlashAttention",
            2022.87,
            "flash-attn 0.2.0, released on 15 November 2022; LLM Foundry and Lit-GPT took "
            "its fused layers and loss too",
            {"attention": "flash", "fused_layers": True, "loss_kernel": "fused"},
        ),
        Release(
            "PyTorch 2.2",
            2024.08,
            "released on 30 January 2024; that trainers then took its own kernels is unsourced",
            {"flash2": True, "fused_layers": False, "loss_kernel": "plain"},
        ),
        Release(
            "PyTorch 2.8",
            2025.6,
            "released on 6 August 2025; the runs of Ai2 and Prime Intellect since are compiled",
            {"compile": True, "compiles_loss": True},
        ),
    ),
)
