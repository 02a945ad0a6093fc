"""The config that transformers and vLLM need, and what is known of how they treat a result."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .architectures import EXPERTS_TARGET, is_expert
from .declared import as_bfloat16
from .formats import BFLOAT16, E4M3, EXPERT_SCHEMES, MARLIN_SIZES, SCHEMES, WAY_BACK
from .selection import Selection
from .tensors import StoredTensor


def config_and_notes(
    config: Mapping[str, Any],
    selection: Selection,
    layers: Sequence[StoredTensor],
    ignored: Sequence[str],
) -> tuple[dict[str, Any], list[str]]:
    """The model's config with a compressed-tensors quantization_config, and notes for the user."""
    scheme, expert_scheme = selection.scheme, selection.expert_scheme
    quantized = {layer.name in selection.schemes for layer in layers if is_expert(layer.name)}
    notes = [*_expert_notes(selection, quantized), *_size_notes(selection)]
    if quantized == {False}:
        # transformers loses experts that are not quantized, unless their group is an FP8 one.
        expert_scheme = SCHEMES["fp8-channel"]
    groups = {"group_0": scheme.config_group("Linear")}
    if quantized and expert_scheme != scheme:
        groups["group_1"] = expert_scheme.config_group(EXPERTS_TARGET)
    if scheme.scale_dtype is not None:
        # Whatever the model's dtype, compressed-tensors decompresses these formats to bfloat16.
        config = as_bfloat16(config)
        if any(layer.dtype != BFLOAT16 for layer in layers):
            notes.append(
                f"transformers runs {scheme.name} only in bfloat16, so config.json now says so."
            )
    layouts = {group["format"] for group in groups.values()}
    quantization = {
        "quant_method": "compressed-tensors",
        "format": layouts.pop() if len(layouts) == 1 else "mixed-precision",
        "quantization_status": "compressed",
        "config_groups": groups,
        "ignore": list(dict.fromkeys(ignored)),
        "kv_cache_scheme": None,
    }
    return {**config, "quantization_config": quantization}, notes


def _expert_notes(selection: Selection, quantized: set[bool]) -> Iterator[str]:
    """`quantized` holds True if some experts are quantized, and False if some are not."""
    name, expert_scheme = selection.scheme.name, selection.expert_scheme
    if True not in quantized:
        return
    if expert_scheme != selection.scheme:
        yield (
            f"transformers can't load experts in {name}, so they are in {expert_scheme.name}. "
            f"For vLLM alone, --uniform keeps them in {name}."
        )
    elif name in EXPERT_SCHEMES:
        yield f"transformers can't load experts in {name}. This checkpoint is for vLLM."
    elif name == "nvfp4":
        yield (
            "transformers ignores the global scale of NVFP4 experts, and so loads wrong weights "
            "without an error. This checkpoint is for vLLM. For transformers, use int4 or mxfp4, "
            f"or convert this one back to {WAY_BACK}."
        )
    if False in quantized and expert_scheme.codes != E4M3:
        yield (
            f"transformers can't load skipped experts beside others in {name}. This checkpoint is "
            "for vLLM."
        )


def _size_notes(selection: Selection) -> Iterator[str]:
    scheme = selection.scheme
    if scheme.strategy == "block" and scheme.sizes[0] != 128:
        yield "vLLM's fastest kernels for fp8-block need blocks of 128. fp8-channel may be faster."
    if scheme.strategy == "group" and scheme.sizes[0] not in MARLIN_SIZES:
        yield "vLLM's Marlin kernels take only groups of 32, 64 or 128."
