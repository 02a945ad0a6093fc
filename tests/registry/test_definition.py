import inspect
import pydoc

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from tests.processes import run_python


def test_an_op_runs_by_itself_and_by_name(leaky, x):
    assert leaky(x, slope=0.25).tolist() == [-0.5, -0.25, 0, 1]
    assert oy.dispatch("leaky", x).tolist() == [-1, -0.5, 0, 1]
    assert oy.dispatch(leaky, x=x).tolist() == [-1, -0.5, 0, 1]
    assert oy.get_op("leaky") is leaky
    assert "leaky" in oy.op_names()


def test_an_unknown_op_gets_a_suggestion(x):
    with pytest.raises(oy.UnknownOpError, match="Did you mean 'logical_not'"):
        oy.dispatch("logical_nto", x)


def test_help_shows_the_real_signature(leaky):
    signature = "(x, *, slope: float = 0.5, device=None, out=None)"
    assert str(inspect.signature(leaky)) == signature
    page = pydoc.render_doc(leaky, renderer=pydoc.plaintext)
    assert f"leaky{signature}" in page
    assert "Leaky ReLU." in page


@pytest.mark.parametrize("name", sorted(set(ops.__all__) & set(oy.op_names())))
def test_built_in_ops_are_documented(name):
    op = getattr(ops, name)
    assert list(inspect.signature(op).parameters)[-2:] == ["device", "out"]
    assert op.__name__ == name
    assert op.__doc__


@pytest.mark.parametrize("device", ["cpu", "numpy", "numba", "sim:0"])
def test_inference_errors_read_the_same_everywhere(leaky, device):
    with pytest.raises(ValueError, match=r"^leaky: x must have at most 2 dimensions$"):
        leaky(np.zeros((1, 1, 1), np.float32), device=device)


@pytest.mark.parametrize(
    ("tensors", "keywords", "message"),
    [
        ((), {}, "the tensor x is required"),
        ((None,), {}, "the tensor x is required"),
        ((1.0, 0.2), {}, "attributes go by keyword"),
        ((1.0,), {"x": 1.0}, "x is given twice"),
        ((1.0,), {"slop": 1}, "Did you mean 'slope'"),
        (("text",), {}, "x must be an array of numbers, not str"),
        (({1: 2},), {}, "x must be an array of numbers, not dict"),
        ((np.array(["a"]),), {}, "x must be an array of numbers, not an array of <U1"),
        ((np.ma.array([1.0]),), {}, "x is a masked array"),
        ((oy.Spec((1,), "float32"),), {}, "a Spec has no values"),
    ],
)
def test_wrong_arguments_are_named(leaky, tensors, keywords, message):
    with pytest.raises(TypeError, match=f"^leaky: .*{message}"):
        leaky(*tensors, **keywords)


def test_a_required_attribute_must_be_given(x):
    with pytest.raises(TypeError, match=r"^cast: the keyword argument 'dtype' is required"):
        ops.cast(x)


def takes_out(x, out=None): ...
def takes_any_number(*xs): ...
def has_a_positional_attribute(x, slope=0.1): ...
def has_only_an_optional_tensor(x=None): ...
def leaky_again(x): ...


leaky_again.__name__ = "leaky"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (takes_out, "every op takes out= already"),
        (takes_any_number, "name each tensor"),
        (has_a_positional_attribute, r"put it after a \*"),
        (has_only_an_optional_tensor, "the first tensor can't be optional"),
        (leaky_again, r"an op of this name is at .*conftest\.py:\d+"),
    ],
)
@pytest.mark.usefixtures("leaky")
def test_bad_definitions_are_refused(body, message):
    with pytest.raises(oy.RegistrationError, match=message):
        oy.define_op(body)


@pytest.mark.parametrize(
    ("inferred", "message"),
    [
        (None, "must return a Spec"),
        ((), "must return a Spec"),
        (oy.Inferred(oy.Spec((), "bool"), attrs={"mdoe": 1}), "Inferred names 'mdoe'"),
        (oy.Inferred(oy.Spec((), "bool"), checks={"y": print}), "Inferred names 'y'"),
    ],
)
def test_a_body_must_return_specs_and_its_own_names(x, inferred, message):
    @oy.define_op
    def wrong(x, *, mode=0):
        return inferred

    with pytest.raises(TypeError, match=f"^wrong: .*{message}"):
        wrong(x)


def test_the_key_may_be_another_tensor(x):
    @oy.define_op(key="values")
    def gather(indices, values):
        return oy.Spec(indices.shape, values.dtype)

    oy.register_kernel(gather, "numpy", "float32", lambda indices, values: values[indices])
    assert gather([3, 0], x).tolist() == [1, -2]
    with pytest.raises(oy.KernelNotFoundError, match="float64"):
        gather([0], x.astype(np.float64))


def test_several_outputs_come_as_a_named_tuple(halves, x):
    oy.register_kernel(halves, "numpy", "float32", lambda x: np.split(x.copy(), 2))
    result = halves(x)
    assert (result.low.tolist(), result.high.tolist()) == ([-2, -1], [0, 1])


def test_value_checks_run_on_every_call():
    def positive(values):
        if (values <= 0).any():
            raise ValueError("x must be positive")

    @oy.define_op
    def logarithm(x):
        return oy.Inferred(oy.Spec(x.shape, x.dtype), checks={"x": positive})

    oy.register_kernel(logarithm, "numpy", "float64", lambda x: np.log2(x))
    for _ in range(3):
        assert logarithm(np.array([8.0])) == 3
        with pytest.raises(ValueError, match=r"^logarithm: x must be positive"):
            logarithm(np.array([0.0]))


def test_the_registry_refuses_to_be_imported_twice():
    assert "second table" in run_python("import registry", status=1).stderr


def test_our_errors_share_a_base():
    errors = [getattr(oy, name) for name in oy.__all__ if name.endswith("Error")]
    assert oy.DeviceError in errors
    assert all(issubclass(error, oy.OpyardError) for error in errors)
