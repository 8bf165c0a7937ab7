"""LitGPT, with the settings of its config hub."""

from sixnd.job.framework import Capabilities, Framework, Release

LITGPT = Framework(
    name="litgpt",
    title="LitGPT",
    aliases=("lit-gpt",),
    capabilities=Capabilities(zero_stages=(3, 0), recompute=("none", "full"), chunked_loss=False),
    default_seq_len=512,
    terms={
        "micro_batch": "--train.micro_batch_size",
        "seq_len": "--train.max_seq_length",
        "optimizer=paged-adamw-8bit": "--optimizer bitsandbytes.optim.PagedAdamW8bit",
        "method=lora": "litgpt finetune_lora",
        "method=qlora": "--quantize bnb.nf4",
    },
    releases=(
        Release(
            "litgpt 0.2",
            2024.21,
            "released on 18 March 2024",
            {
                "objective": "sft",
                "weight_dtype": "bf16",
                "adapter_dtype": "bf16",
                "packed": False,
                "attention": "flash",
                "flash2": True,
                "in_place_loss": True,
                "defers_reduction": True,
                "unties_head": True,
                "joins_qkv": True,
                "adapter_dropout": True,
                "unfused_optimizer": True,
                "expert_kernels": "loop",
                "torch_casts": True,
            },
        ),
        Release("litgpt 0.5", 2024.76, "released on 4 October 2024"),
    ),
)
