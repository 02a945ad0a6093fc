"""Tiny models of many families, with random weights, and inputs for them."""

import torch
import transformers as hf

TEXT = {"vocab_size": 99, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
TEXT |= {"num_attention_heads": 4, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = TEXT | {"num_key_value_heads": 2}
VISION = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "image_size": 32}
VISION |= {"num_attention_heads": 4, "patch_size": 8}
SEQ2SEQ = {"vocab_size": 99, "d_model": 32, "encoder_layers": 1, "decoder_layers": 1}
SEQ2SEQ |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4}
SEQ2SEQ |= {"encoder_ffn_dim": 48, "decoder_ffn_dim": 48}
T5 = {"vocab_size": 99, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 16}


def text():
    ids = torch.randint(3, 99, (2, 12))
    mask = torch.ones_like(ids)
    mask[1, -3:] = 0
    return {"input_ids": ids, "attention_mask": mask}


def text_pairs():
    return text() | {"decoder_input_ids": torch.randint(3, 99, (2, 7))}


def images():
    return {"pixel_values": torch.randn(2, 3, 32, 32)}


def large_images():
    return {"pixel_values": torch.randn(2, 3, 64, 64)}


def videos():
    return {"pixel_values": torch.randn(2, 4, 3, 32, 32)}


def sound():
    return {"input_values": torch.randn(2, 400)}


CAUSAL, MASKED = hf.AutoModelForCausalLM, hf.AutoModelForMaskedLM
TRANSLATING, CLASSIFYING = hf.AutoModelForSeq2SeqLM, hf.AutoModelForImageClassification

# The model type, its class, its configuration and its inputs.
ARCHITECTURES = {
    "mixtral": (CAUSAL, DECODER | {"num_local_experts": 4}, text),
    "qwen3_moe": (CAUSAL, DECODER | EXPERTS | {"num_experts": 4}, text),
    "gpt_oss": (CAUSAL, DECODER | {"num_local_experts": 4, "head_dim": 8}, text),
    "deepseek_v3": (
        CAUSAL,
        TEXT
        | EXPERTS
        | {"num_key_value_heads": 4, "n_routed_experts": 8, "n_group": 2, "topk_group": 1}
        | {"first_k_dense_replace": 1, "kv_lora_rank": 8, "q_lora_rank": 8, "v_head_dim": 8}
        | {"qk_rope_head_dim": 4, "qk_nope_head_dim": 4},
        text,
    ),
    "gemma2": (CAUSAL, DECODER | {"head_dim": 8, "sliding_window": 4}, text),
    "bloom": (CAUSAL, {"vocab_size": 99, "hidden_size": 32, "n_layer": 2, "n_head": 4}, text),
    "gptj": (CAUSAL, TEXT | {"rotary_dim": 4}, text),
    "mamba": (CAUSAL, TEXT | {"state_size": 4}, text),
    "deberta-v2": (MASKED, TEXT | {"relative_attention": True, "pos_att_type": ["c2p"]}, text),
    "modernbert": (MASKED, TEXT | {"cls_token_id": 1, "sep_token_id": 2}, text),
    "t5": (TRANSLATING, T5, text_pairs),
    "switch_transformers": (
        TRANSLATING,
        T5 | {"num_decoder_layers": 2, "num_experts": 4, "num_sparse_encoder_layers": 1},
        text_pairs,
    ),
    "bart": (TRANSLATING, SEQ2SEQ, text_pairs),
    "swin": (
        CLASSIFYING,
        {"image_size": 32, "embed_dim": 8, "depths": [2, 2], "num_heads": [2, 2], "window_size": 4},
        images,
    ),
    "convnext": (CLASSIFYING, {"hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4}, images),
    "mobilenet_v2": (CLASSIFYING, {"depth_multiplier": 0.25}, images),
    "poolformer": (CLASSIFYING, {"hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4}, large_images),
    "dinov2": (CLASSIFYING, VISION, large_images),
    "segformer": (
        hf.AutoModelForSemanticSegmentation,
        {"hidden_sizes": [8, 8, 10, 16], "depths": [1] * 4, "decoder_hidden_size": 8},
        large_images,
    ),
    "videomae": (hf.AutoModelForVideoClassification, VISION | {"num_frames": 4}, videos),
    "wav2vec2": (
        hf.AutoModelForCTC,
        TEXT
        | {"conv_dim": [8, 8], "conv_stride": [4, 2], "conv_kernel": [8, 3]}
        | {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2},
        sound,
    ),
}


def build(name):
    """The model, without dropout, and its inputs."""
    kind, options, inputs = ARCHITECTURES[name]
    torch.manual_seed(0)
    return kind.from_config(hf.AutoConfig.for_model(name, **options)).eval(), inputs()
