"""Small random models, which transformers itself builds and saves."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM

_SIZES = {
    "vocab_size": 256,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
_EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 256}
_SHARED = {**_EXPERTS, "n_routed_experts": 4, "n_shared_experts": 1, "first_k_dense_replace": 1}
_SHARED |= {"n_group": 1, "topk_group": 1}
_LATENT = {"q_lora_rank": 64, "kv_lora_rank": 32, "qk_rope_head_dim": 32, "qk_nope_head_dim": 32}
_LATENT |= {"v_head_dim": 32, "num_key_value_heads": 4}
_SPECIAL = {
    "deepseek_v2": _SHARED | _LATENT,
    "deepseek_v3": _SHARED | _LATENT,
    "glm4_moe": _SHARED,
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "minimax_m2": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "mixtral": {"num_local_experts": 4, "num_experts_per_tok": 2},
    "olmoe": {"num_experts": 4, "num_experts_per_tok": 2},
    "qwen2_moe": {**_EXPERTS, "num_experts": 4, "shared_expert_intermediate_size": 128},
    "qwen3_moe": {**_EXPERTS, "num_experts": 4},
}

TOKENS = torch.arange(3, 99).reshape(2, 48)


def save_tiny(model_type, folder, dtype=torch.bfloat16, change=None, **options):
    """Save a model in several shards, and return it."""
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **_SIZES | _SPECIAL.get(model_type, {}))
    model = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    if change:
        with torch.no_grad():
            change(model)
    model.save_pretrained(folder, max_shard_size="200KB", **options)
    return model
