"""Plans the conversion of a checkpoint of floats to a quantized one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from . import architectures
from .architectures import is_matrix, is_projection, is_stack_of_experts, module_of
from .declared import quantization_config_of, refuse_quantized
from .errors import CheckpointError
from .formats import FLOATS, WAY_BACK, Scheme
from .loaders import config_and_notes
from .plan import Plan
from .quantizing import FusedSet, Quantize, QuantizeGptOss
from .selection import select, skipped_on_request
from .source import Checkpoint
from .steps import Copy, Step
from .tensors import StoredTensor

_NOT_A_PROJECTION = "not a projection of attention or of an MLP"
_GPT_OSS_KEPT = [
    "model.layers.*.self_attn",
    "model.layers.*.mlp.router",
    "model.embed_tokens",
    "lm_head",
]


def quantizable_type(config: Mapping[str, Any], scheme: Scheme) -> str:
    """The model's type, if its config allows a conversion to this scheme."""
    if quantization_config_of(config):
        raise CheckpointError(f"the model is already quantized; convert it to {WAY_BACK} first")
    model_type = architectures.model_type_of(config)
    if model_type == architectures.GPT_OSS and scheme.name != "mxfp4":
        raise CheckpointError(
            f"gpt_oss (gpt-oss) converts only to mxfp4: transformers can't load its experts in "
            f"{scheme.name}"
        )
    return model_type


def plan_quantizing(
    checkpoint: Checkpoint,
    scheme: Scheme,
    group_size: int | None,
    skip: Sequence[str],
    uniform: bool,
) -> Plan:
    model_type = quantizable_type(checkpoint.config, scheme)
    if model_type == architectures.GPT_OSS:
        return _plan_gpt_oss(checkpoint, scheme, skip)
    tensors: list[StoredTensor] = []
    for tensor in checkpoint.tensors.values():
        refuse_quantized(tensor)
        is_stack = is_stack_of_experts(tensor)
        tensors += architectures.split_experts(tensor, model_type) if is_stack else [tensor]
    matrices, layers = list(filter(is_matrix, tensors)), list(filter(is_projection, tensors))
    selection = select(layers, scheme, group_size, skipped_on_request(matrices, skip), uniform)
    skipped = {
        module_of(each.name): selection.skipped.get(each.name, _NOT_A_PROJECTION)
        for each in matrices
        if each.name not in selection.schemes
    }
    ignored = [*architectures.output_heads(model_type), *skipped]
    config, notes = config_and_notes(checkpoint.config, selection, layers, ignored)
    size = selection.scheme.sizes[0] if scheme.sizes else None
    return Plan(_steps(tensors, selection.schemes), config, size, skipped, notes)


def _steps(tensors: Sequence[StoredTensor], schemes: Mapping[str, Scheme]) -> list[Step]:
    fused_sets: defaultdict[str, FusedSet] = defaultdict(FusedSet)
    steps: list[Step] = []
    for tensor in tensors:
        scheme, fused = schemes.get(tensor.name), None
        if scheme and scheme.strategy == "tensor_group":
            fused = fused_sets[architectures.fused_set(tensor.name)]
            fused.members.append(tensor)
        steps.append(Quantize(tensor, scheme, fused) if scheme else Copy(tensor, tensor.dtype))
    return steps


def _plan_gpt_oss(checkpoint: Checkpoint, scheme: Scheme, skip: Sequence[str]) -> Plan:
    """gpt-oss has a layout of its own, in which all the experts and nothing else are MXFP4."""
    tensors = list(checkpoint.tensors.values())
    for tensor in tensors:
        refuse_quantized(tensor)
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
