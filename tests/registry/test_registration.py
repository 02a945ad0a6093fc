import importlib
import sys

import ml_dtypes
import numpy as np
import pytest

import opyard as oy
from opyard import ops

CELL = """
import numpy as np
import opyard as oy

@oy.define_op
def filled(x{attributes}):
    return oy.Spec(x.shape, x.dtype)

@oy.register_kernel(filled, "numpy", "float32")
def fill(x):
    return np.full_like(x, {value})
"""


def sevens(x):
    return np.full_like(x, 7)


def test_dtypes_may_be_spelt_in_any_way(leaky, chip):
    oy.register_kernel(leaky, chip, ["f4", np.float32, ml_dtypes.bfloat16, "hifloat8"], sevens)
    oy.register_kernel("leaky", " Chip ", np.dtype(">f8"), sevens)
    found = [(k.op, k.backend, oy.dtype_name(k.dtype)) for k in oy.kernels(backend=chip)]
    names = ["bfloat16", "float32", "float64", "hifloat8"]
    assert sorted(found) == [("leaky", "chip", name) for name in names]


def test_kernels_can_be_listed_by_any_part_of_the_key(leaky):
    assert [k.dtype for k in oy.kernels(leaky)] == [np.float32, np.float64]
    assert len(oy.kernels("leaky", "cpu", "float64")) == 1
    assert {k.backend for k in oy.kernels(op="logical_and", backend="numpy")} == {"numpy"}


def test_the_decorator_gives_the_function_back(leaky, chip):
    assert oy.register_kernel(leaky, chip, "float32")(sevens) is sevens


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("leeky", "numpy", "float16"), {}, "Did you mean 'leaky'"),
        (("leaky", "nunpy", "float16"), {}, "Did you mean 'numpy'"),
        (("leaky", "cpu", "float16"), {}, "its back ends are numba and numpy"),
        (("leaky", "sim:0", "float16"), {}, "without a device index"),
        (("leaky", "numpy", ["float16", "flaot16"]), {}, "Did you mean 'float16'"),
        (("leaky", "numpy", []), {}, "at least one dtype"),
        (("leaky", "numpy", "float16"), {"limit": {}}, "Did you mean 'limits'"),
        (("leaky", "numpy", "float16"), {"limits": {"slop": {1}}}, "Did you mean 'slope'"),
        (("leaky", "numpy", "float16"), {"limits": {"slope": {1}}}, "would ignore the value"),
        (("logical_not", "numpy", "V3"), {"limits": {"z": {"bool"}}}, "no attribute, tensor or"),
    ],
)
def test_a_misspelling_fails_at_registration(leaky, arguments, options, message):
    with pytest.raises((oy.OpyardError, TypeError), match=message):
        oy.register_kernel(*arguments, sevens, **options)
    assert len(oy.kernels(leaky)) == 2


@pytest.mark.parametrize(
    ("kernel", "message"),
    [(lambda: 0, "must begin with the tensors"), (lambda x, *, slop: 0, "Did you mean 'slope'")],
)
def test_a_kernel_must_fit_the_op(leaky, kernel, message):
    with pytest.raises(oy.RegistrationError, match=message):
        oy.register_kernel(leaky, "numpy", "float16", kernel)


def test_a_duplicate_names_both_lines_and_adds_nothing(leaky):
    both = r"conftest\.py:\d+ and again at .*test_registration\.py:\d+"
    with pytest.raises(oy.DuplicateKernelError, match=both):
        oy.register_kernel(leaky, "numpy", ["float16", "float32"], sevens)
    assert oy.kernels(leaky, dtype="float16") == []


def make_closure():
    def kernel(x):
        return x

    return kernel


@pytest.mark.parametrize("make", [make_closure, lambda: lambda x: x, lambda: sevens])
def test_only_a_new_run_of_a_top_level_definition_replaces(leaky, chip, make):
    oy.register_kernel(leaky, chip, "float32", make())
    with pytest.raises(oy.DuplicateKernelError):
        oy.register_kernel(leaky, chip, "float32", make())


def test_replacements_can_be_undone_in_any_order(leaky, x):
    first = oy.register_kernel(leaky, "numpy", "float32", sevens, replace=True)
    second = oy.register_kernel(leaky, "numpy", "float32", lambda x: x * 0, replace=True)
    first.undo()
    assert leaky(x)[0] == 0
    second.undo()
    second.undo()
    assert leaky(x)[0] == -1


def test_a_with_block_undoes_after_an_error_too(leaky, x):
    handle = oy.register_kernel(leaky, "numpy", "float32", lambda x: 1 / 0, replace=True)
    with pytest.raises(ZeroDivisionError), handle:
        leaky(x)
    assert leaky(x)[0] == -1


def test_a_notebook_cell_can_be_run_again(x):
    notebook = {"__name__": "__main__"}
    for value, attributes in enumerate(["", "", ", *, mode=0"]):
        cell = compile(CELL.format(value=value, attributes=attributes), f"<cell {value}>", "exec")
        exec(cell, notebook)
        exec(cell, notebook)
        assert notebook["filled"](x)[0] == value
    assert len(oy.kernels("filled")) == 1


def test_a_module_can_be_reloaded(tmp_path, monkeypatch, x):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_kernels.py").write_text(CELL.format(value=1, attributes=""))
    module = importlib.import_module("my_kernels")
    importlib.reload(module)
    (tmp_path / "my_kernels.py").write_text(CELL.format(value=22, attributes=""))
    importlib.reload(module)
    del sys.modules["my_kernels"]
    assert oy.dispatch("filled", x)[0] == 22


def test_one_name_used_twice_in_a_file_is_a_duplicate():
    cell = CELL.format(value=1, attributes="")
    with pytest.raises(oy.DuplicateKernelError):
        exec(cell + cell[cell.index("@oy.register_kernel") :], {"__name__": "twice"})


def test_a_namesake_in_another_script_is_a_duplicate(leaky, chip):
    script = "@oy.register_kernel('leaky', 'chip', 'float32')\ndef kernel(x): ..."
    exec(compile(script, "first.py", "exec"), {"__name__": "__main__", "oy": oy})
    with pytest.raises(oy.DuplicateKernelError, match=r"first\.py:1 and again at second\.py:1"):
        exec(compile(script, "second.py", "exec"), {"__name__": "__main__", "oy": oy})


def test_a_back_end_inherits_later_kernels_and_overrides_them(leaky, x):
    with oy.register_backend("heir", inherits="numpy", exclude=["cast"]):
        assert oy.explain(ops.logical_not, x, device="heir").backend == "heir"
        assert oy.explain(ops.cast, x, dtype="float16", device="heir").fallback
        with oy.register_kernel(leaky, "numpy", "float16", sevens):
            assert leaky(x.astype(np.float16), device="heir")[0] == 7
        with oy.register_kernel(leaky, "heir", "float32", sevens):
            assert [leaky(x, device="heir")[0], leaky(x, device="numpy")[0]] == [7, -1]
        assert leaky(x, device="heir")[0] == -1
    with pytest.raises(oy.DeviceError):
        leaky(x, device="heir")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("chip", {}, "already"),
        ("numpy", {"replace": True}, "belongs to the host"),
        ("cpu", {}, "belongs to the host"),
        ("my chip", {}, "can't name a back end"),
        ("mine", {"inherits": "nunba"}, "Did you mean 'numba'"),
        ("mine", {"inherits": "mine"}, "inherits from itself"),
        ("mine", {"inherits": "numpy", "exclude": ["csat"]}, "Did you mean 'cast'"),
    ],
)
def test_bad_back_ends_are_refused(chip, name, options, message):
    with pytest.raises(oy.OpyardError, match=message):
        oy.register_backend(name, **options)
    assert "mine:0" not in oy.devices()


@pytest.mark.parametrize("register", [oy.register_decomposition, oy.register_error_bound])
def test_hooks_must_fit_the_op_and_are_not_replaced_in_silence(leaky, register):
    def first(x, *, slope): ...
    def second(x, *, slope): ...

    with pytest.raises(oy.RegistrationError, match="all of the op's tensors and attributes"):
        register(leaky)(sevens)
    register(leaky)(first)
    with pytest.raises(oy.RegistrationError, match=r"test_registration\.py:\d+"):
        register(leaky)(second)


@pytest.mark.parametrize(
    ("kernel", "options", "report"),
    [
        (lambda scale, x: x, {}, r"tensors in the order \(x, scale\)"),
        (lambda x, scale, out, /: x, {}, "must take 'out' by keyword"),
        (lambda x, scale, round_type, /: x, {}, "must take 'round_type' by keyword"),
        (lambda x, scale: x, {"supports": "no"}, "supports must be a function"),
        (lambda x, scale: x, {"supports": lambda x, *, round_typ: None}, "round_typ"),
        (lambda x, scale: x, {"tolerance": 1e-3}, "tolerance must be a Tolerance"),
        (lambda x, scale: x, {"limits": ["round_type"]}, "limits must be a Mapping"),
    ],
)
def test_a_kernel_that_could_not_work_is_refused_at_once(chip, kernel, options, report):
    with pytest.raises((TypeError, oy.RegistrationError), match=f"^quantize_linear: .*{report}"):
        oy.register_kernel(ops.quantize_linear, chip, "float32", kernel, **options)
    assert oy.kernels(backend=chip) == []


def test_a_runtime_must_be_an_instance():
    with pytest.raises(TypeError, match="runtime must be an instance"):
        oy.register_backend("mine", runtime=oy.Runtime)


def test_an_op_is_not_defined_by_a_name():
    with pytest.raises(TypeError, match="define_op takes a function"):
        oy.define_op("mine")


def test_the_fix_for_a_declined_call_replaces_the_kernel(leaky, chip, x):
    oy.register_kernel(leaky, chip, "float32", lambda x: x)
    with oy.use_device(chip, fallback="error"), pytest.raises(oy.KernelNotFoundError) as caught:
        leaky(x, slope=2)
    assert "oy.register_kernel('leaky', 'chip', ['float32'], replace=True)" in str(caught.value)
