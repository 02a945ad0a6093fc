"""Plans the conversion of a checkpoint of floats to a quantized one."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from . import architectures
from .architectures import is_expert, is_matrix, is_projection, is_stack_of_experts, module_of
from .declared import quantization_config_of
from .errors import CheckpointError
from .formats import E4M3, EXPERT_SCHEMES, FLOATS, SCHEMES, WAY_BACK, Scheme
from .plan import Plan
from .quantizing import FusedSet, Quantize, QuantizeGptOss
from .selection import sized, skipped_on_request, with_fused_layers
from .source import Checkpoint
from .steps import Copy, Step
from .tensors import StoredTensor

_NOT_A_PROJECTION = "an embedding, an output head or a router"
_GPT_OSS_KEPT = [
    "model.layers.*.self_attn",
    "model.layers.*.mlp.router",
    "model.embed_tokens",
    "lm_head",
]


def plan_quantizing(
    checkpoint: Checkpoint,
    scheme: Scheme,
    group_size: int | None,
    skip: Sequence[str],
    uniform: bool,
) -> Plan:
    if quantization_config_of(checkpoint.config):
        raise CheckpointError(f"the model is already quantized; convert it to {WAY_BACK} first")
    model_type = architectures.model_type_of(checkpoint.config)
    if model_type == architectures.GPT_OSS:
        return _plan_gpt_oss(checkpoint, scheme, skip)
    tensors: list[StoredTensor] = []
    for tensor in checkpoint.tensors.values():
        is_stack = is_stack_of_experts(tensor)
        tensors += architectures.split_experts(tensor, model_type) if is_stack else [tensor]
    matrices, layers = list(filter(is_matrix, tensors)), list(filter(is_projection, tensors))

    skipped = with_fused_layers(layers, skipped_on_request(matrices, skip))
    wanted = [layer for layer in layers if layer.name not in skipped]
    expert_scheme = None if uniform else EXPERT_SCHEMES.get(scheme.name)
    apart = [layer for layer in wanted if expert_scheme and is_expert(layer.name)]
    others = [layer for layer in wanted if not (expert_scheme and is_expert(layer.name))]
    scheme, misfits = sized(scheme, others, group_size)
    expert_scheme, expert_misfits = sized(expert_scheme or scheme, apart, None)
    skipped = with_fused_layers(layers, skipped | misfits | expert_misfits)
    schemes = {
        layer.name: expert_scheme if is_expert(layer.name) else scheme
        for layer in layers
        if layer.name not in skipped
    }
    steps = _steps(tensors, schemes)
    if not schemes:
        why = (
            f": {next(iter(misfits))} is skipped, since {next(iter(misfits.values()))}"
            if misfits
            else ""
        )
        raise CheckpointError(f"there is no layer to quantize to {scheme.name}{why}")
    skipped = {
        module_of(each.name): skipped.get(each.name, _NOT_A_PROJECTION)
        for each in matrices
        if each.name not in schemes
    }

    experts = [layer.name for layer in layers if is_expert(layer.name)]
    quantized_experts = sum(name in schemes for name in experts)
    if experts and not quantized_experts:
        # transformers loses experts that are not quantized, unless their group is an FP8 one.
        expert_scheme = SCHEMES["fp8-channel"]
    groups = {"group_0": scheme.config_group("Linear")}
    if experts and expert_scheme != scheme:
        groups["group_1"] = expert_scheme.config_group(architectures.EXPERTS_TARGET)
    config = {**checkpoint.config, "quantization_config": _config(groups, list(skipped))}
    notes = _notes(scheme, expert_scheme, quantized_experts, len(experts))
    return Plan(steps, config, scheme.sizes[0] if scheme.sizes else None, skipped, notes)


def _steps(tensors: Sequence[StoredTensor], schemes: dict[str, Scheme]) -> list[Step]:
    fused_sets: defaultdict[str, FusedSet] = defaultdict(FusedSet)
    steps: list[Step] = []
    for tensor in tensors:
        scheme, fused = schemes.get(tensor.name), None
        if scheme and scheme.strategy == "tensor_group":
            fused = fused_sets[architectures.fused_set(tensor.name)]
            fused.members.append(tensor)
        steps.append(Quantize(tensor, scheme, fused) if scheme else Copy(tensor, tensor.dtype))
    return steps


def _config(groups: dict[str, Any], skipped: list[str]) -> dict[str, Any]:
    layouts = {group["format"] for group in groups.values()}
    return {
        "quant_method": "compressed-tensors",
        "format": layouts.pop() if len(layouts) == 1 else "mixed-precision",
        "quantization_status": "compressed",
        "config_groups": groups,
        # A tied output head is not in the file, and must be ignored all the same.
        "ignore": list(dict.fromkeys(["lm_head", *skipped])),
        "kv_cache_scheme": None,
    }


def _notes(scheme: Scheme, expert_scheme: Scheme, quantized: int, experts: int) -> list[str]:
    """What is known of how the loaders treat this result."""
    notes = []
    if quantized and expert_scheme != scheme:
        notes.append(
            f"transformers can't load experts in {scheme.name}, so they are in "
            f"{expert_scheme.name}. For vLLM alone, --uniform keeps them in {scheme.name}."
        )
    elif quantized and scheme.name in EXPERT_SCHEMES:
        notes.append(f"transformers can't load experts in {scheme.name}. This is for vLLM.")
    elif quantized and scheme.strategy == "tensor_group":
        notes.append(
            "transformers ignores the global scale of NVFP4 experts, and so loads wrong weights "
            "without an error. This is for vLLM. For transformers, use mxfp4 or int4, or convert "
            f"this back to {WAY_BACK}."
        )
    if 0 < quantized < experts and expert_scheme.codes != E4M3:
        notes.append(
            f"transformers can't load experts that are skipped beside others in {scheme.name}. "
            "This is for vLLM."
        )
    if scheme.strategy == "block" and scheme.sizes[0] != 128:
        notes.append(
            "vLLM's fastest FP8 kernels take only blocks of 128. fp8-channel may be faster."
        )
    elif scheme.strategy == "group" and scheme.sizes[0] not in (32, 64, 128):
        notes.append("vLLM's Marlin kernels take only groups of 32, 64 or 128.")
    return notes


def _plan_gpt_oss(checkpoint: Checkpoint, scheme: Scheme, skip: Sequence[str]) -> Plan:
    """gpt-oss has a layout of its own, in which all the experts and nothing else are MXFP4."""
    if scheme.name != "mxfp4":
        raise CheckpointError(
            f"gpt_oss (gpt-oss) converts only to mxfp4: transformers can't load its experts in "
            f"{scheme.name}"
        )
    tensors = list(checkpoint.tensors.values())
    stacks, matrices = list(filter(is_stack_of_experts, tensors)), list(filter(is_matrix, tensors))
    asked = skipped_on_request([*stacks, *matrices], skip)
    if not stacks:
        raise CheckpointError("this gpt_oss model has no experts.gate_up_proj to quantize")
    for stack in stacks:
        if stack.name in asked:
            raise CheckpointError(f"can't skip {stack.name}: all of gpt-oss's experts are MXFP4")
        if stack.dtype not in FLOATS or stack.shape[1] % scheme.sizes[0]:
            raise CheckpointError(
                f"{stack.name} is {stack.dtype} of shape {stack.shape}, but MXFP4 needs floats "
                f"whose second axis is a multiple of {scheme.sizes[0]}"
            )
    steps: list[Step] = [
        QuantizeGptOss(each, scheme) if is_stack_of_experts(each) else Copy(each, each.dtype)
        for each in tensors
    ]
    quantization = {"quant_method": "mxfp4", "modules_to_not_convert": _GPT_OSS_KEPT}
    skipped = {module_of(each.name): "gpt-oss quantizes only its experts" for each in matrices}
    config = {**checkpoint.config, "quantization_config": quantization}
    return Plan(steps, config, scheme.sizes[0], skipped)
