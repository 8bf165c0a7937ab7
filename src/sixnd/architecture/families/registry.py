"""Every family by its model_type."""

from sixnd.architecture.families import deepseek, gemma, gpt, llama, mamba, mixtures, qwen
from sixnd.architecture.families.parts import Family

FAMILIES = {
    name: value
    for module in (deepseek, gemma, gpt, llama, mamba, mixtures, qwen)
    for name, value in vars(module).items()
    if isinstance(value, Family)
}

# Multimodal models, each with the family that its text_config has unless it names another.
MULTIMODAL = {
    "gemma3": "gemma3_text",
    "gemma4": "gemma4_text",
    "glm4v": "glm4v_text",
    "glm4v_moe": "glm4v_moe_text",
    "kimi_k25": "kimi_k2",
    "llama4": "llama4_text",
    "llava": "llama",
    "mistral3": "mistral",
    "mllama": "mllama_text_model",
    "muse_glimmer": "muse_glimmer_text",
    "qwen2_5_vl": "qwen2_5_vl_text",
    "qwen2_vl": "qwen2_vl_text",
    "qwen3_5": "qwen3_5_text",
    "qwen3_5_moe": "qwen3_5_moe_text",
    "qwen3_vl": "qwen3_vl_text",
    "qwen3_vl_moe": "qwen3_vl_moe_text",
}
