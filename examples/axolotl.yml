base_model: meta-llama/Llama-3.1-8B
datasets: [{path: tickets.jsonl, type: chat_template}]

adapter: qlora
load_in_4bit: true
lora_r: 32
lora_alpha: 32
lora_target_linear: true

sequence_len: 4096
sample_packing: true
micro_batch_size: 2
gradient_accumulation_steps: 8
gradient_checkpointing: true
learning_rate: 2e-4
