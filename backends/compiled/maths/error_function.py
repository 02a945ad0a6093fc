"""The error function."""

from ..codegen.values import F32, F64, Value, constant, intrinsic, minimum, where
from .exponential import exp_of_nonpositive
from .library import by_lane
from .polynomials import multiply_add, polynomial

# erf(x) / x - 1 as a polynomial in x^2, for |x| up to 1.
_NEAR_ZERO = (
    0.12837917,
    -0.37612626,
    0.11283579,
    -0.026853347,
    0.005187162,
    -0.0007997853,
    7.806903e-05,
)
# log(1 - erf(x)) / x, for x from 1 to 4.
_TAIL = (
    -1.1286943,
    -0.6349697,
    -0.10653054,
    0.02400976,
    -0.0037573169,
    0.00035054906,
    -1.3957796e-05,
)
_REACHES_ONE = 4.0


def erf(x: Value) -> Value:
    if x.kind == F64:
        return by_lane("erf", x)
    size = minimum(constant(_REACHES_ONE, F32), abs(x))
    near = multiply_add(size, polynomial(size * size, _NEAR_ZERO), size)
    far = 1 - exp_of_nonpositive(size * polynomial(size, _TAIL))
    return intrinsic("copysign", where(size < 1, near, far), x)
