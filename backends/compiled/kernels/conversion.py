"""Casts between floats, integers and bool."""

from dataclasses import dataclass

from .... import ops
from ....ops.dtype_groups import CAST_INPUTS, CAST_WHOLES, INT64, UINT64
from ....ops.formats import BOOL, E5M2, FLOAT16, FLOAT_FORMATS, UINT8
from ....registry import DType, Layout, Spec
from ..codegen.launch import Run
from ..codegen.values import I8, I32, I64, Value, where, width
from ..declaration import kernel
from ..formats.decode import decode
from ..formats.encode import Encoding, encode, float16_to_e5m2
from ..formats.stored import Stored, storage_kind, working_kind
from ..loops import Elements, Recipe
from ..nests import elementwise, to_number


@dataclass(frozen=True)
class Cast(Recipe):
    encoding: Encoding

    def result(self, elements: Elements) -> Value:
        (x,), dtype = elements.sources, self.encoding.dtype
        if dtype == BOOL:
            return to_number(x).differs(0).to(I8)
        if x.dtype == BOOL:
            x = Stored(to_number(x), UINT8)
        if x.dtype not in FLOAT_FORMATS:
            if dtype in CAST_WHOLES:
                return x.bits.to(storage_kind(dtype), signed=x.dtype.kind == "i")
            return encode(decode(x, working_kind(dtype)), self.encoding, has_nans=False)
        if (x.dtype, dtype) == (FLOAT16, E5M2):
            return float16_to_e5m2(x.bits, self.encoding.saturate)
        values = to_number(x)
        return _truncate(values, dtype) if dtype in CAST_WHOLES else encode(values, self.encoding)


def _truncate(values: Value, dtype: DType) -> Value:
    """What doesn't fit gives the least value of the integer that it passes through, as on x86."""
    carrier = I64 if dtype == INT64 or dtype.kind == "u" else I32
    limit = 2.0 ** (width(carrier) - 1)
    if dtype == UINT64:
        values = where((values >= limit) & (values < 2 * limit), values - 2 * limit, values)
    return where(abs(values) < limit, values, -limit).to(carrier).to(storage_kind(dtype))


@kernel(ops.cast, CAST_INPUTS)
def cast(x: Layout, *, dtype: DType, saturate: bool, round_mode: str, out: Spec) -> Run:
    return elementwise(Cast(Encoding(dtype, round_mode, saturate)), [x], out)
