"""The ops that a chip must port in order to run models. Every other model op decomposes."""

PRIMITIVES: tuple[str, ...] = (
    *("strided_copy", "strided_update", "concat", "full", "arange", "gather", "scatter"),
    *("cast", "where"),
    *("add", "subtract", "multiply", "divide", "floor_divide", "fmod", "pow", "maximum", "floor"),
    *("exp", "log", "sqrt", "tanh", "erf", "sin", "cos", "atan2"),
    *("equal", "less_than", "logical_and", "logical_or", "logical_not"),
    *("bitwise_and", "bitwise_xor"),
    *("reduce_sum", "reduce_max", "argmax", "cumsum", "argsort"),
    "matmul",
)
