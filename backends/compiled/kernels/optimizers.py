"""A step of AdamW, in one pass over the parameter, its gradient and its moments."""

from dataclasses import dataclass

from .... import ops
from ....ops.formats import FLOATS
from ....ops.optimizers import adam_factors
from ....registry import Layout
from ..codegen.launch import Run, float_words
from ..codegen.values import intrinsic
from ..declaration import kernel
from ..formats.stored import working_kind
from ..nests import Lines, Place, along_rows, axes_of

_PARAM, _GRAD, _MOMENT1, _MOMENT2 = range(4)


@dataclass(frozen=True)
class AdamStep:
    """The parameters are those of `AdamFactors`."""

    def emit(self, lines: Lines) -> None:
        factors = [lines.constant(k) for k in range(len(lines.parameters))]
        beta1, beta2, epsilon, decay, step_size, correction = factors
        kind = working_kind(lines.dtypes[_PARAM])
        # Differences from 1 are taken in float64, where they are accurate.
        gain1, gain2, growth = ((x).to(kind) for x in (1 - beta1, 1 - beta2, 1 / correction))
        beta1, beta2, epsilon, decay, step_size, _ = (factor.to(kind) for factor in factors)

        def visit(place: Place) -> None:
            grad = place.read(_GRAD)
            moment1 = beta1 * place.read(_MOMENT1) + gain1 * grad
            moment2 = beta2 * place.read(_MOMENT2) + gain2 * grad * grad
            change = moment1 / (intrinsic("sqrt", moment2) * growth + epsilon)
            place.write(_PARAM, decay * place.read(_PARAM) - step_size * change)
            place.write(_MOMENT1, moment1)
            place.write(_MOMENT2, moment2)

        lines.each(visit)


@kernel(ops.adamw, FLOATS)
def adamw(
    param: Layout,
    grad: Layout,
    moment1: Layout,
    moment2: Layout,
    *,
    step: int,
    learning_rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    weight_decay: float,
) -> Run:
    factors = adam_factors(
        step=step,
        learning_rate=learning_rate,
        beta1=beta1,
        beta2=beta2,
        epsilon=epsilon,
        weight_decay=weight_decay,
    )
    layouts = [param, grad, moment1, moment2]
    axes = axes_of(layouts, param.shape)
    return along_rows(AdamStep(), layouts, axes, float_words(*factors), cost=4)
