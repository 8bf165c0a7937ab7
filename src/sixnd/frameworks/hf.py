"""Transformers' Trainer with PEFT and bitsandbytes, and TRL, Axolotl and others on top of it.

The defaults are the Trainer's, with the model loaded in 16 bits. A wrapper's own, such as TRL's
chunked loss, only ever save memory, so what fits here fits there.
"""

from sixnd.frameworks.backends import BACKENDS, SHARDING, backend_rules
from sixnd.job.framework import Capabilities, Framework, Release

HF = Framework(
    name="hf",
    title="Transformers",
    aliases=(
        "huggingface",
        "transformers",
        "trainer",
        "trl",
        "axolotl",
        "llama-factory",
        "ms-swift",
    ),
    capabilities=Capabilities(
        on_request=("tp", "cp", "ep"),
        zero_stages=(0, 3, 2, 1),
        recompute=("none", "full"),
        sequence_parallel=False,
    ),
    rules=backend_rules,
    backends=BACKENDS,
    options=SHARDING,
    default_seq_len=1024,  # TRL's max_length
    terms={
        "micro_batch": "per_device_train_batch_size",
        "grad_accum": "gradient_accumulation_steps",
        "seq_len": "max_length",
        "lora_rank": "r",
        "lora_targets=attention": "target_modules in attention only",
        "recompute=full": "gradient_checkpointing=True",
        "loss_kernel=chunked": "use_liger_kernel=True",
        "fused_layers=True": "use_liger_kernel=True",
        "packed=True": "packing=True",
        "backend=fsdp": 'fsdp="full_shard"',
        "backend=deepspeed": "a DeepSpeed config",
        "optimizer=adamw-8bit": 'optim="adamw_8bit"',
        "optimizer=paged-adamw-8bit": 'optim="paged_adamw_8bit"',
        "weight_dtype=bf16": 'dtype="bfloat16"',
        "frozen_dtype=bf16": 'dtype="bfloat16"',
        "attention=flash": 'attn_implementation="sdpa"',
        "upcast=none": "no prepare_model_for_kbit_training",
        "activation_offload=True": "activation_offloading=True",
        "optimizer_offload=True": "DeepSpeed's offload_optimizer",
        "param_offload=True": "offload_param, or FSDP's offload",
        "method=lora": "peft_config=LoraConfig()",
        "method=qlora": "load_in_4bit=True, with LoRA",
    },
    releases=(
        Release(
            "transformers 4.30",
            2023.43,
            "released on 8 June 2023 with 4-bit loading",
            {
                "objective": "sft",
                "backend": "ddp",
                "weight_dtype": "bf16",
                "adapter_dtype": "bf16",
                "autocast": True,
                "upcast": "norms",
                "packed": False,
                "fp32_softmax": True,
                "upcasts_logits": True,
                "tiled_loss": True,
                "defers_reduction": True,
                "unfused_optimizer": True,
                "fp32_embedding_state": True,
                "follows_input_dtype": True,
                "expert_kernels": "loop",
                "offloads_all_activations": True,
                "torch_casts": True,
            },
        ),
        Release(
            "transformers 4.36",
            2023.94,
            "released on 11 December 2023; that SDPA became the default with it is unsourced",
            {"attention": "flash", "flash2": True, "masks_attention": True},
        ),
        Release(
            "transformers 4.43 with peft 0.12",
            2024.56,
            "released on 24 July 2024; adapters are in FP32",
            {"adapter_dtype": "fp32"},
        ),
        Release(
            "transformers 4.57 with bitsandbytes 0.47",
            2025.61,
            "the latter, of 11 August 2025, keeps its compute dtype; AdamW is fused",
            {"unfused_optimizer": False, "follows_input_dtype": False},
        ),
        Release(
            "transformers 5.0",
            2026.07,
            "released on 26 January 2026; TRL no longer upcasts a 4-bit model",
            {"upcast": "none", "expert_kernels": "grouped"},
        ),
        Release("transformers 5.27", 2026.93, "released on 7 December 2026"),
    ),
)
