"""A real training step of transformers and PEFT, with random weights, built from a table's row.

on_gpu.py times it, and oracles/test_memory.py runs it on fake tensors.
"""

import bitsandbytes as bnb
import torch
import transformers
from accelerate.utils import convert_to_fp32
from peft import LoraConfig, get_peft_model, prepare_model_for_kbit_training
from trl.trainer.utils import add_fused_lm_head, selective_log_softmax

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
TARGETS = {
    "qv": ["q_proj", "v_proj"],
    "attention": ["q_proj", "k_proj", "v_proj", "o_proj"],
    "all": "all-linear",
}
ATTENTION = {"flash": "sdpa", "unfused": "eager"}
# Every cell that the step reads, but for the batch's sizes.
USUAL = {
    "framework": "hf",
    "method": "full",
    "objective": "sft",
    "precision": "bf16",
    "weight_dtype": "bf16",
    "frozen_dtype": "bf16",
    "autocast": 1,
    "upcast": "none",
    "double_quant": 0,
    "lora_rank": 16,
    "lora_targets": "all",
    "train_embeddings": 0,
    "recompute": "full",
    "attention": "flash",
    "loss_kernel": "plain",
    "packed": 1,
}
LORA = {"method": "lora", "weight_dtype": "fp32"}
QLORA = LORA | {"method": "qlora", "frozen_dtype": "nf4"}


class TrainingStep:
    """Call it for one step of the optimizer. `models` are those of `models_for`."""

    def __init__(self, models, row, device, fused_optimizer=True):
        self.model, *self.reference = models
        self.row, self.device, self.is_dpo = row, device, row["objective"] == "dpo"
        trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        # Unless told, PyTorch takes all tensors at once on a GPU and one at a time on a CPU.
        kernel = {"fused": True} if fused_optimizer else {"foreach": True}
        self.optimizer = torch.optim.AdamW(trained, lr=1e-5, **kernel)
        self.scaler = torch.amp.GradScaler(device, enabled=row["precision"] == "fp16")
        sizes = (row["micro_batch"] * (1 + self.is_dpo), row["seq_len"])
        self.tokens = torch.randint(self.model.config.vocab_size, sizes, device=device)
        self.tokens_per_step = self.tokens.numel() * row["global_batch"] // row["micro_batch"]
        self.mask = None
        if not row["packed"]:  # one example is short
            self.mask = torch.ones_like(self.tokens)
            self.mask[-1, row["seq_len"] // 2 :] = 0

    def __call__(self):
        for _ in range(self.row["global_batch"] // self.row["micro_batch"]):
            self.backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()

    def backward(self):
        if self.is_dpo:
            self.scaler.scale(self.dpo_loss()).backward()
        else:
            outputs = self.forward(self.model, labels=self.tokens)
            self.scaler.scale(outputs.loss).backward()

    def forward(self, model, **inputs):
        if self.row["loss_kernel"] == "chunked":
            inputs |= {"labels": self.tokens, "fused_lm_head": True}
        dtype, enabled = DTYPES[self.row["precision"]], bool(self.row["autocast"])
        with torch.autocast(self.device, dtype if enabled else None, enabled):
            return model(input_ids=self.tokens, attention_mask=self.mask, use_cache=False, **inputs)

    def dpo_loss(self):
        """As TRL's DPOTrainer, without its metrics: 1.20 if chunked, and 1.7 if not."""
        outputs, policy = self.log_probs(self.model)
        with torch.no_grad():
            if self.reference:
                reference_outputs, reference = self.log_probs(*self.reference)
            else:
                with self.model.disable_adapter():
                    reference_outputs, reference = self.log_probs(self.model)
        chosen, rejected = (policy - reference).sum(1).chunk(2)
        del outputs, reference_outputs  # TRL holds both until here
        return -torch.nn.functional.logsigmoid(0.1 * (chosen - rejected)).mean()

    def log_probs(self, model):
        outputs = self.forward(model)
        if self.row["loss_kernel"] == "chunked":
            return outputs, outputs.log_probs
        if self.row["autocast"]:
            outputs = convert_to_fp32(outputs)  # as Accelerate does
        return outputs, selective_log_softmax(outputs.logits[:, :-1], self.tokens[:, 1:])


def models_for(config, row, device):
    """The model, and the reference if DPO needs another. `config` is that of a config.json."""
    models = [_model(config, row, device)]
    if row["objective"] == "dpo" and row["method"] == "full":
        models.append(_model(config, row, device).requires_grad_(False).eval())
    return models


def _model(config, row, device):
    half = torch.float16 if row["precision"] == "fp16" else torch.bfloat16
    stored = row["weight_dtype" if row["method"] == "full" else "frozen_dtype"]
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(**config),
            dtype=torch.float32 if stored in ("fp32", "mixed") else half,
            attn_implementation=ATTENTION[row["attention"]],
        )
    if stored == "nf4":
        _quantize(model, half, row)
    if row["recompute"] == "full":
        model.activation_checkpointing_enable()
    if row["loss_kernel"] == "chunked":
        add_fused_lm_head(model)
    if row["method"] != "full":
        adapters = LoraConfig(
            r=row["lora_rank"],
            target_modules=TARGETS[row["lora_targets"]],
            modules_to_save=["embed_tokens", "lm_head"] if row["train_embeddings"] else None,
        )
        model = get_peft_model(
            model, adapters, autocast_adapter_dtype=row["weight_dtype"] != "bf16"
        )
    return model.train()


def _quantize(model, half, row):
    """What `load_in_4bit` does to a checkpoint as it loads."""
    for name, layer in list(model.base_model.named_modules()):
        if isinstance(layer, torch.nn.Linear):
            nf4 = {"compress_statistics": bool(row["double_quant"]), "quant_type": "nf4"}
            packed, state = bnb.functional.quantize_4bit(layer.weight.detach(), **nf4)
            linear = bnb.nn.Linear4bit(*layer.weight.T.shape, False, half, device="meta", **nf4)
            linear.weight = bnb.nn.Params4bit(packed, False, state, bnb_quantized=True, **nf4)
            linear.bias = layer.bias
            model.base_model.set_submodule(name, linear)
    model.is_loaded_in_4bit = True
    if row["upcast"] != "none":
        prepare_model_for_kbit_training(model, use_gradient_checkpointing=False)
    if row["upcast"] == "norms":  # TRL then put these back
        for table in (model.get_input_embeddings(), model.get_output_embeddings()):
            table.weight.data = table.weight.data.to(half)
