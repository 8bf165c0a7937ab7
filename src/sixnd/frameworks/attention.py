"""Releases of the attention kernels that several frameworks take from outside."""

from sixnd.job.framework import Release


def flash_attention(framework: str) -> Release:
    source = "flash-attn 0.2.0, released on 15 November 2022"
    return Release(f"{framework} with FlashAttention", 2022.87, source, {"attention": "flash"})


def flash_attention_2(framework: str) -> Release:
    source = "flash-attn 2.1.0, released on 25 August 2023"
    return Release(f"{framework} with FlashAttention-2", 2023.65, source, {"flash2": True})
