"""Plans the way back to bfloat16. The tensors and the config say all that is needed."""

from collections import Counter
from collections.abc import Mapping, Sequence

from .declared import Declared, as_bfloat16, declared_in, refuse_quantized
from .errors import CheckpointError
from .formats import BFLOAT16, E2M1, E4M3, E5M2, E8M0, FLOAT16, FLOATS, INT8, INT32, UINT4, UINT8
from .plan import Plan
from .restoring import Restore, scale_shape
from .source import Checkpoint
from .steps import Copy, Step
from .tensors import DType, Shape, StoredTensor, ceiling

# The other tensors of a quantized weight are named by these suffixes.
_SCALES = ("_scale", "_scale_inv", "_scales")
_PARTS = (*_SCALES, "_zero_point", "_global_scale", "_shape", "_g_idx")
# A layer's activations and the attention cache have scales too, which a bfloat16 model lacks.
_ACTIVATION_PARTS = (
    *(f"{kind}_{part}" for kind in ("input", "output") for part in ("scale", "zero_point")),
    *("input_global_scale", "activation_scale"),
)
_CACHE_PARTS = tuple(
    f".{x}_{part}" for x in ("q", "k", "v", "kv") for part in ("scale", "zero_point")
)


def plan_restoring(checkpoint: Checkpoint) -> Plan:
    tensors = checkpoint.tensors
    restores: dict[str, Step] = {}
    dropped: set[str] = set()
    if (declared := declared_in(checkpoint.config)) is not None:
        dropped = {name for name in tensors if name.endswith(_CACHE_PARTS)}
        for codes in tensors.values():
            name = codes.name.removesuffix("_packed").removesuffix("_blocks")
            parts = {part: tensors[name + part] for part in _PARTS if name + part in tensors}
            if any(scale in parts for scale in _SCALES):
                restores[codes.name] = _restore(name, codes, parts, declared)
                dropped.update(part.name for part in parts.values())
                dropped.update(f"{name.rpartition('.')[0]}.{part}" for part in _ACTIVATION_PARTS)
    kept = [tensor for tensor in tensors.values() if tensor.name not in dropped]
    plain = [tensor for tensor in kept if tensor.name not in restores]
    for tensor in plain:
        refuse_quantized(tensor)
    rounded = FLOAT16, _main_dtype(plain)
    steps = [
        restores.get(each.name) or Copy(each, BFLOAT16 if each.dtype in rounded else each.dtype)
        for each in kept
    ]
    return Plan(steps, as_bfloat16(checkpoint.config))


def _main_dtype(tensors: Sequence[StoredTensor]) -> DType:
    """The float dtype of most weights. A 16-bit model's few float32 tensors are so on purpose."""
    sizes: Counter[DType] = Counter()
    for tensor in tensors:
        sizes[tensor.dtype] += tensor.size
    return max(FLOATS, key=sizes.__getitem__)


def _restore(
    name: str, codes: StoredTensor, parts: Mapping[str, StoredTensor], declared: Sequence[Declared]
) -> Restore:
    """The step for the one declared scheme that the dtypes and shapes of a layer agree with."""
    readings = {_reading(name, codes, parts, each) for each in declared} - {None}
    if len(readings) == 1 and (reading := readings.pop()):
        return reading
    found = ", ".join(f"{x.name} is {x.dtype}{list(x.shape)}" for x in (codes, *parts.values()))
    amount = "several of the schemes" if readings else "no scheme"
    raise CheckpointError(f"the layer {name} agrees with {amount} in config.json: {found}")


def _reading(
    name: str, codes: StoredTensor, parts: Mapping[str, StoredTensor], declared: Declared
) -> Restore | None:
    """The step that reads a layer as this scheme, or None if its tensors don't fit that."""
    if len(codes.shape) < 2 or codes.size == 0:
        return None
    is_gpt_oss = codes.name.endswith("_blocks")
    if is_gpt_oss:
        codes = codes.viewed((*codes.shape[:-2], codes.shape[-2] * codes.shape[-1]))
    elements = _elements(codes, parts.get("_shape"), declared, is_packed=name != codes.name)
    if elements is None or len(codes.shape) < 2:
        return None
    shape, dtype = elements
    block = declared.block(shape)
    scales = scale_shape(shape, block)
    scale = next(parts[part] for part in _SCALES if part in parts)
    scale_dtypes = FLOATS if declared.is_integer else (*FLOATS, E4M3, E8M0, UINT8)
    if scale.dtype not in scale_dtypes or not _has_shape(scale, scales):
        return None

    zero_point, global_scale = parts.get("_zero_point"), parts.get("_global_scale")
    if declared.symmetric:
        zero_point = None
    elif not zero_point or not declared.is_integer or len(shape) > 2:
        return None
    elif zero_point.dtype == INT8 and _has_shape(zero_point, scales):
        zero_point = zero_point.viewed(scales)
    elif (zero_point.dtype, zero_point.shape, codes.dtype) != (
        INT32,
        (ceiling(scales[0] * declared.bits, 32), scales[1]),
        INT32,
    ):
        return None
    if declared.has_global_scale != bool(global_scale):
        return None
    if global_scale and (global_scale.size != 1 or global_scale.dtype not in FLOATS):
        return None
    if group_index := parts.get("_g_idx"):
        if group_index.shape != shape[-1:] or group_index.dtype.kind != "i":
            return None
        group_index = group_index.viewed((1, shape[-1]))

    if codes.dtype == INT32:
        codes = codes.viewed((*codes.shape[:-1], codes.shape[-1] * INT32.itemsize), UINT8)
    optional = zero_point, global_scale, group_index
    return Restore(name, shape, codes, dtype, scale.viewed(scales), block, *optional, is_gpt_oss)


def _has_shape(tensor: StoredTensor, shape: Shape) -> bool:
    """Whether the shapes are the same but for axes of length 1."""
    return [n for n in tensor.shape if n != 1] == [n for n in shape if n != 1]


def _elements(
    codes: StoredTensor, stored_shape: StoredTensor | None, declared: Declared, *, is_packed: bool
) -> tuple[Shape, DType] | None:
    """The shape and the dtype of the codes that a tensor holds."""
    *rows, words = codes.shape
    if not is_packed:
        allowed = (INT8,) if declared.is_integer else (E4M3, E5M2) if declared.bits == 8 else ()
        return (codes.shape, codes.dtype) if codes.dtype in allowed else None
    if not declared.is_integer:
        return ((*rows, 2 * words), E2M1) if (codes.dtype, declared.bits) == (UINT8, 4) else None
    if codes.dtype != INT32 or not stored_shape:
        return None
    if stored_shape.shape != (len(codes.shape),) or stored_shape.dtype.kind != "i":
        return None
    shape = tuple(stored_shape.read().tolist())
    if (*shape[:-1], ceiling(shape[-1] * declared.bits, 32)) != codes.shape:
        return None
    return shape, UINT4 if declared.bits == 4 else UINT8
