"""Families of models that the device wasn't built for."""

import pytest
import torch

import opyard as oy
from tests.torch.architectures import ARCHITECTURES, build
from tests.torch.comparing import moved

# transformers and what it imports use much that is deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def logits_and_gradients(model, inputs):
    logits = model(**inputs).logits
    logits.square().mean().backward()
    gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    with torch.no_grad():  # fused ops stay whole only here
        return logits.detach(), gradients, model(**inputs).logits


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_logits_and_gradients_are_the_cpus(sim, name):
    model, inputs = build(name)
    with oy.use_device(fallback="allow"), oy.trace() as log:
        actual = logits_and_gradients(*moved((model, inputs), sim))
    expected = logits_and_gradients(model, inputs)
    torch.testing.assert_close(actual, expected, rtol=2e-3, atol=2e-5, check_device=False)
    assert {call.op for call in log.fallbacks} == set()
