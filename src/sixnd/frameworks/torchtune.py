"""torchtune's recipes, which train in pure BF16."""

from sixnd.job.framework import Capabilities, Framework, Release

TORCHTUNE = Framework(
    name="torchtune",
    title="torchtune",
    capabilities=Capabilities(
        on_request=("tp", "cp"), zero_stages=(3, 2, 0), recompute=("none", "full")
    ),
    empty_cells=lambda row: {"recompute": "full"},
    default_seq_len=2048,
    terms={
        "micro_batch": "batch_size",
        "grad_accum": "gradient_accumulation_steps",
        "seq_len": "tokenizer.max_seq_len",
        "recompute=full": "enable_activation_checkpointing=True",
        "activation_offload=True": "enable_activation_offloading=True",
        "step_in_backward=True": "optimizer_in_bwd=True",
        "optimizer=adamw-8bit": "optimizer=bitsandbytes.optim.AdamW8bit",
        "optimizer=paged-adamw-8bit": "optimizer=bitsandbytes.optim.PagedAdamW8bit",
        "optimizer_offload=True": "optimizer=torchao.optim.CPUOffloadOptimizer",
        "param_offload=True": "fsdp_cpu_offload=True",
        "method=lora": "a lora_ model and recipe",
        "method=qlora": "a qlora_ model",
    },
    releases=(
        Release(
            "torchtune 0.1",
            2024.29,
            "released on 16 April 2024",
            {
                "objective": "sft",
                "weight_dtype": "bf16",
                "adapter_dtype": "bf16",
                "double_quant": True,
                "packed": False,
                "attention": "flash",
                "flash2": True,
                "torch_casts": True,
                "torch_dequantizes": True,
                "offloads_all_activations": True,
                "unfused_optimizer": True,
            },
        ),
        Release(
            "torchtune 0.3",
            2024.71,
            "released on 18 September 2024; its runs have a fused AdamW and a chunked loss",
            {"loss_kernel": "chunked", "chunks_after_head": True, "unfused_optimizer": False},
        ),
        Release("torchtune 0.6", 2025.23, "released on 25 March 2025"),
    ),
)
