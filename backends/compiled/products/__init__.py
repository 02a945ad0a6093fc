"""Matrix products, and attention.

Large products of float32, and all of float64, go to NumPy's BLAS. It has no 16-bit products, and
it copies the weights into a layout of its own, which takes most of the time if the other side has
few rows. For those cases a loop of ours reads the weights where they lie, and sums in float32.

In that loop, one side is packed into a *panel*: scratch memory with a row of up to three registers
for each step of the sum. The other side is read one element at a time, and broadcast to a register.
"""

from .planning import product

__all__ = ["product"]
