"""The cells of LSTMs and GRUs, which PyTorch asks an outside device for but has only for GPUs.

They are written in differentiable ops and run above autograd, so they need no backward kernels.
"""

from torch import Tensor

from ..private import Kernel


def cell_kernels() -> dict[str, Kernel]:
    return {"_thnn_fused_lstm_cell": lstm_cell, "_thnn_fused_gru_cell": gru_cell}


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def lstm_cell(
    from_input: Tensor,
    from_hidden: Tensor,
    cell: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The hidden state, the cell, and a workspace that nothing reads."""
    gates = _biased(from_input, input_bias) + _biased(from_hidden, hidden_bias)
    admit, forget, candidate, emit = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, gates


def gru_cell(
    from_input: Tensor,
    from_hidden: Tensor,
    hidden: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The hidden state, and a workspace that nothing reads."""
    input_reset, input_update, input_new = _biased(from_input, input_bias).chunk(3, 1)
    hidden_reset, hidden_update, hidden_new = _biased(from_hidden, hidden_bias).chunk(3, 1)
    new = (input_new + (input_reset + hidden_reset).sigmoid() * hidden_new).tanh()
    return (hidden - new) * (input_update + hidden_update).sigmoid() + new, new
