"""The steps that the recipes of several quantizers share."""

from ....ops.formats import FLOAT32, SCALE_SHIFT, largest
from ....registry import DType
from ..codegen.control import Attempt
from ..codegen.values import Value, constant, minimum, where
from ..formats.decode import decode
from ..formats.division import divide, suits_quantizing
from ..formats.integers import attempt_small_integers
from ..formats.stored import working_kind
from ..loops import Blocks, Elements


def given_scale(blocks: Blocks) -> dict[str, Value]:
    """The magnitude of the operand `scale`, in the kind of float that x is computed in.

    A float64 scale may be too large for float32. The factor `shift` is the power of two that the
    scale was multiplied by to fit, and `shifted_input` multiplies x by the same.
    """
    kind = working_kind(blocks.dtypes["x"])
    # A scale of -0.0 must not flip signs.
    scale = abs(
        decode(blocks.read("scale"), working_kind(blocks.dtypes["x"], blocks.dtypes["scale"]))
    )
    if scale.kind == kind:
        return {"scale": scale}
    shift = where(scale > largest(FLOAT32), constant(1 / SCALE_SHIFT, scale.kind), 1)
    blocks.allow_shortcut(shift.equals(1))
    return {"scale": minimum(scale * shift, largest(FLOAT32)).to(kind), "shift": shift.to(kind)}


def shifted_input(elements: Elements) -> Value:
    """The values of x, times the factor `shift` if there is one."""
    x = decode(elements.sources[0], working_kind(elements.dtypes["x"]))
    if "shift" not in elements.factors:
        return x
    return elements.unless_ordinary(x, lambda x: x * elements.factors["shift"])


def reciprocal_for_quick_division(blocks: Blocks, scale: Value) -> Value:
    """The factor `reciprocal`. Blocks whose scale is outside its range take the careful path."""
    blocks.allow_shortcut(suits_quantizing(scale))
    return 1 / scale


def attempt_quick_division(elements: Elements, dtype: DType) -> Attempt:
    """`round(x / scale) + zero_point` as integers of 8 bits or fewer, by way of the reciprocal.

    These codes take so little other work that the CPU's divider alone would limit the speed.
    """
    factors = elements.factors
    steps = divide(shifted_input(elements), factors["scale"], factors["reciprocal"])
    return attempt_small_integers(steps, dtype, factors.get("zero_point"))
