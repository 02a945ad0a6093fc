"""Chooses the layers to quantize, and the size of their groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from .architectures import is_expert, loaded_together, module_of
from .errors import CheckpointError
from .formats import EXPERT_SCHEMES, FLOATS, Scheme
from .tensors import LARGEST_BLOCK, StoredTensor

# int4 codes are stored eight to a word.
_CODES_PER_WORD = 8
_LARGEST_GROUP = 2048


@dataclass(frozen=True)
class Selection:
    """The scheme of each layer that is quantized, and the reason for each that is skipped."""

    scheme: Scheme
    expert_scheme: Scheme
    schemes: dict[str, Scheme]
    skipped: dict[str, str]


def select(
    layers: Sequence[StoredTensor],
    scheme: Scheme,
    group_size: int | None,
    asked_to_skip: Mapping[str, str],
    uniform: bool,
) -> Selection:
    skipped = _with_fused_layers(layers, asked_to_skip)
    wanted = [layer for layer in layers if layer.name not in skipped]
    if substitute := None if uniform else EXPERT_SCHEMES.get(scheme.name):
        experts = [layer for layer in wanted if is_expert(layer.name)]
        wanted = [layer for layer in wanted if not is_expert(layer.name)]
        substitute, misfits = _sized(substitute, experts, None)
        skipped |= misfits
    scheme, misfits = _sized(scheme, wanted, group_size)
    skipped, expert_scheme = _with_fused_layers(layers, misfits | skipped), substitute or scheme
    schemes = {
        layer.name: expert_scheme if is_expert(layer.name) else scheme
        for layer in layers
        if layer.name not in skipped
    }
    if not schemes:
        why = f"{layers[0].name} is skipped ({skipped[layers[0].name]})" if layers else ""
        raise CheckpointError(
            f"there is no layer to quantize to {scheme.name}: "
            f"{why or 'no tensor has the name and shape of a projection'}"
        )
    return Selection(scheme, expert_scheme, schemes, skipped)


def check_group_size(scheme: Scheme, size: int) -> None:
    """Refuse a size that the format can't have, whatever the model."""
    if isinstance(size, bool) or not isinstance(size, int):
        raise TypeError(f"the group size must be an integer, not {size!r}")
    if not scheme.sizes:
        raise CheckpointError(f"{scheme.name} has one scale for each row, and takes no group size")
    if len(scheme.sizes) == 1 and size != scheme.sizes[0]:
        raise CheckpointError(f"the group size of {scheme.name} is always {scheme.sizes[0]}")
    if not 0 < size <= _LARGEST_GROUP or size % _CODES_PER_WORD:
        raise CheckpointError(
            f"the group size must be a multiple of {_CODES_PER_WORD} from {_CODES_PER_WORD} to "
            f"{_LARGEST_GROUP}, not {size}"
        )


def skipped_on_request(matrices: Sequence[StoredTensor], patterns: Sequence[str]) -> dict[str, str]:
    """The reason for each tensor that a pattern names. A pattern matches whole parts of a name."""
    skipped: dict[str, str] = {}
    for pattern in patterns:
        names = [x.name for x in matrices if fnmatchcase(f".{x.name}.", f"*.{pattern}.*")]
        # A tied output head is not in the files, and is skipped in any case.
        if not names and pattern != "lm_head":
            example = f", such as {module_of(matrices[-1].name)}" if matrices else ""
            raise CheckpointError(f"the pattern to skip, {pattern!r}, matches no layer{example}")
        skipped |= dict.fromkeys(names, "as asked")
    return skipped


def _with_fused_layers(
    layers: Sequence[StoredTensor], skipped: Mapping[str, str]
) -> dict[str, str]:
    """The skipped layers, and those that a loader joins with one of them."""
    keys = set(map(loaded_together, skipped))
    joined = [layer.name for layer in layers if loaded_together(layer.name) in keys]
    return dict.fromkeys(joined, "loaders fuse it with a skipped layer") | dict(skipped)


def _sized(
    scheme: Scheme, layers: Sequence[StoredTensor], size: int | None
) -> tuple[Scheme, dict[str, str]]:
    """The scheme with one group size, and the reason for each layer that this does not divide.

    By default, the size is the largest of those that divide the most weights.
    """
    for layer in layers:
        _check_layer(scheme, layer)
    if not scheme.sizes:
        return scheme, {}
    options = map(scheme.with_size, scheme.sizes if size is None else (size,))
    best = max(options, key=lambda each: sum(x.size for x in layers if each.fits(x.shape)))
    misfits = [layer for layer in layers if not best.fits(layer.shape)]
    if misfits and size is not None:
        raise CheckpointError(
            f"the group size {size} does not divide {misfits[0].name}, of shape "
            f"{misfits[0].shape}; give another size or none, or skip that layer"
        )
    return best, {layer.name: f"{best.sizes[0]} does not divide its shape" for layer in misfits}


def _check_layer(scheme: Scheme, layer: StoredTensor) -> None:
    if layer.dtype not in FLOATS:
        raise CheckpointError(
            f"{layer.name} is {layer.dtype}; only float32, float16 and bfloat16 can be quantized"
        )
    if scheme.strategy == "channel" and layer.shape[-1] > LARGEST_BLOCK:
        raise CheckpointError(
            f"{layer.name} has rows of {layer.shape[-1]:,} weights, and {scheme.name} takes at "
            f"most {LARGEST_BLOCK:,}"
        )
