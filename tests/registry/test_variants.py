"""Several kernels for one op, back end and dtype."""

import numpy as np
import pytest

import opyard as oy


def giving(number):
    return lambda x: np.full_like(x, number)


def multiple_of(width):
    return lambda x: None if x.size % width == 0 else f"the size must be a multiple of {width}"


@pytest.fixture
def run(leaky, chip):
    """A chip with a general kernel and two quick ones, each of which gives its tile's width."""
    register = oy.register_kernel
    register(leaky, chip, "float32", giving(1))
    register(leaky, chip, "float32", giving(4), variant="x4", supports=multiple_of(4))
    register(leaky, chip, "float32", giving(8), variant="x8", supports=multiple_of(8), priority=1)
    return lambda size, device=chip: leaky(np.ones(size, np.float32), device=device)[0]


def test_variants_are_tried_by_priority_and_the_unnamed_kernel_last(run, leaky, chip):
    assert [run(size) for size in (8, 4, 3)] == [8, 4, 1]
    assert [kernel.variant for kernel in oy.kernels(leaky, chip)] == ["x8", "x4", None]


def test_variants_of_equal_priority_go_by_their_own_registration(leaky, chip, run):
    with oy.register_backend("other"):
        for name, number in [("x8", 8), ("x4", 4)]:
            oy.register_kernel(leaky, "other", "float32", giving(number), variant=name)
        assert run(4, "other") == 8


def test_explain_and_traces_say_which_ran_and_why_the_others_declined(run, leaky, chip, x):
    explanation = oy.explain(leaky, x, device=chip)
    assert explanation.kernel.variant == "x4"
    assert "not chip/x8: the size must be a multiple of 8\n  runs on chip/x4" in str(explanation)
    with oy.trace() as log:
        run(3)
    assert log.calls[0].variant is None
    assert [refusal.candidate for refusal in log.calls[0].refusals] == ["chip/x8", "chip/x4"]


def test_one_variant_can_be_asked_for(run, leaky, chip):
    for kernel, expected in zip(oy.kernels(leaky, chip), [8, 4, 1], strict=True):
        with oy.use_kernel(kernel):
            assert run(8) == expected
    with oy.use_kernel(oy.kernels(leaky, chip)[0]), oy.use_device(fallback="error"):
        with pytest.raises(oy.KernelNotFoundError, match="a multiple of 8"):
            run(4)
        assert run(4, "numpy") == 1


def test_a_variant_registered_twice_is_an_error(run, leaky, chip):
    with pytest.raises(oy.DuplicateKernelError, match="chip/x4"):
        oy.register_kernel(leaky, chip, "float32", giving(0), variant="x4")
    with oy.register_kernel(leaky, chip, "float32", giving(5), variant="x4", replace=True):
        assert run(3) == 5
    assert run(3) == 1


def test_an_heir_adds_variants_until_it_has_a_general_kernel(run, leaky, chip):
    with oy.register_backend("heir", inherits=chip):
        options = {"variant": "x3", "supports": multiple_of(3)}
        oy.register_kernel(leaky, "heir", "float32", giving(3), **options)
        assert [run(size, "heir") for size in (24, 8, 5)] == [3, 8, 1]
        oy.register_kernel(leaky, "heir", "float32", giving(2))
        assert [run(size, "heir") for size in (24, 8, 5)] == [3, 2, 2]


@pytest.mark.parametrize("options", [{"variant": "a b"}, {"variant": 1}, {"priority": "high"}])
def test_a_wrong_name_or_priority_is_refused(leaky, chip, options):
    with pytest.raises((TypeError, ValueError), match=r"^leaky: .*(variant|priority)"):
        oy.register_kernel(leaky, chip, "float32", giving(0), **options)
