"""What is known of each architecture: which matrices are linear layers, and which are fused.

A file does not say what kind of layer a matrix belongs to. GPT-2's Conv1D, for one, looks like a
linear layer but is transposed. So only the model types listed here are quantized, and a test loads
each of them in transformers.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from .errors import CheckpointError
from .tensors import StoredTensor

_DENSE = (
    *("apertus", "arcee", "cohere", "cohere2", "ernie4_5", "exaone4", "gemma", "gemma2"),
    *("gemma3_text", "glm", "glm4", "gpt_neox", "granite", "hunyuan_v1_dense", "llama"),
    *("ministral", "ministral3", "mistral", "nemotron", "olmo", "olmo2", "olmo3", "phi", "phi3"),
    *("qwen2", "qwen3", "seed_oss", "smollm3", "stablelm", "starcoder2"),
)
# The names of an expert's gate, up and down projections.
_EXPERTS = {
    **dict.fromkeys(
        ("deepseek_v2", "deepseek_v3", "glm4_moe", "olmoe", "qwen2_moe", "qwen3_moe"),
        ("gate_proj", "up_proj", "down_proj"),
    ),
    **dict.fromkeys(("minimax_m2", "mixtral"), ("w1", "w3", "w2")),
}
GPT_OSS = "gpt_oss"
MODEL_TYPES = tuple(sorted((*_DENSE, *_EXPERTS, GPT_OSS)))

# vLLM joins each of these sets into one matrix, which has one format and one tensor scale.
_FUSED = (
    ("q_proj", "k_proj", "v_proj"),
    ("gate_proj", "up_proj"),
    ("w1", "w3"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
)
_FIRST_OF_FUSED = {name: names[0] for names in _FUSED for name in names}
_PROJECTIONS = {
    *_FIRST_OF_FUSED,
    *("o_proj", "qkv_proj", "q_b_proj", "kv_b_proj", "query_key_value", "dense"),
    *("down_proj", "gate_up_proj", "w2", "fc1", "fc2", "c_fc", "c_proj"),
    *("dense_h_to_4h", "dense_4h_to_h"),
}

_MOST_EXPERTS = 4096
EXPERTS_TARGET = r"re:.*\.experts\..*"
_STACKED = re.compile(r"(.*\.experts)\.(gate_up_proj|down_proj)")


def model_type_of(config: Mapping[str, Any]) -> str:
    model_type = config.get("model_type")
    if not isinstance(model_type, str):
        raise CheckpointError("config.json has no model_type, so the architecture is unknown")
    if model_type not in MODEL_TYPES:
        classes = config.get("architectures")
        known_as = f" ({classes[0]})" if isinstance(classes, list) and classes else ""
        raise CheckpointError(
            f"the architecture {model_type}{known_as} is not supported, since its linear layers "
            f"are not known; the supported model types are {', '.join(MODEL_TYPES)}"
        )
    return model_type


def output_heads(model_type: str) -> list[str]:
    """The names of the output head, which is not in the files if it is tied to the embedding."""
    return ["lm_head", "embed_out"] if model_type == "gpt_neox" else ["lm_head"]


def module_of(name: str) -> str:
    return name.removesuffix(".weight")


def is_matrix(tensor: StoredTensor) -> bool:
    """Whether a tensor is the weight of a linear layer or an embedding, by its name and shape."""
    return tensor.name.endswith(".weight") and len(tensor.shape) == 2


def is_projection(tensor: StoredTensor) -> bool:
    """Whether a tensor is the weight of a linear layer in attention, an MLP or an expert."""
    in_layers = ".layers." in f".{tensor.name}"
    is_known = module_of(tensor.name).rpartition(".")[2] in _PROJECTIONS
    return is_matrix(tensor) and in_layers and is_known and tensor.size > 0


def is_expert(name: str) -> bool:
    return ".experts." in name


def is_stack_of_experts(tensor: StoredTensor) -> bool:
    return len(tensor.shape) == 3 and tensor.size > 0 and bool(_STACKED.fullmatch(tensor.name))


def fused_set(name: str) -> str:
    """A key that is the same for the matrices that vLLM joins into one."""
    parent, _, leaf = module_of(name).rpartition(".")
    return f"{parent}.{_FIRST_OF_FUSED.get(leaf, leaf)}"


def loaded_together(name: str) -> str:
    """A key that is the same for the matrices that must all be quantized, or all be skipped."""
    return name.partition(".experts.")[0] + ".experts" if is_expert(name) else fused_set(name)


def split_experts(stack: StoredTensor, model_type: str) -> Iterator[StoredTensor]:
    """The matrices of a tensor of [experts, out, in], under the names that loaders look for."""
    prefix, _, leaf = stack.name.rpartition(".")
    names = _EXPERTS.get(model_type, ())
    parts = names[:2] if leaf == "gate_up_proj" else names[2:]
    if not parts or stack.shape[1] % len(parts) or stack.shape[0] > _MOST_EXPERTS:
        raise CheckpointError(f"can't split {stack.name} of shape {stack.shape} into experts")
    for expert in range(stack.shape[0]):
        for index, part in enumerate(parts):
            matrix = stack.matrix(expert * len(parts) + index, stack.shape[0] * len(parts))
            yield replace(matrix, name=f"{prefix}.{expert}.{part}.weight")
