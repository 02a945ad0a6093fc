import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opyard as oy
from opyard import ops
from opyard.workloads import Workload, WorkloadCases, WorkloadError
from tests.probe.programs import ROWS, recorded


@pytest.fixture
def saved(tmp_path):
    recorded().save(tmp_path / "calls.json")
    return tmp_path / "calls.json"


def test_a_workload_has_each_distinct_call_with_its_count_and_no_values(saved):
    assert list(map(repr, Workload.load(saved).entries)) == [
        "1 x gather(x: float32[301, 24], index: int64[5])",
        "3 x linear(x: float32[5, 24], weight: float32[301, 24])",
        "1 x full(shape=(5, 1), value=-inf, dtype=float32)",
        "1 x concat(xs[0]: float32[5, 301], xs[1]: float32[5, 1], axis=1)",
        "1 x softmax(x: float32[302, 5] strides [4, 1208], axis=0)",
        "1 x cast(x: float32[302, 5], dtype=bfloat16, round_mode='rint')",
    ]
    assert "1234" not in saved.read_text()
    json.loads(saved.read_text(), parse_constant=pytest.fail)


def test_the_model_s_own_calls_are_the_same_on_every_device(chip):
    assert repr(recorded(chip)) == repr(recorded())


def test_a_device_gets_the_parts_of_what_it_decomposes_and_the_copies_of_views():
    with oy.simulate("mychip", "sim_primitives"):
        counts = {e.call.schema.name: e.count for e in recorded().on(oy.as_device("mychip"))}
    assert counts["matmul"] == 3
    assert {"exp", "reduce_max", "strided_copy"} <= counts.keys()
    assert not {"linear", "softmax"} & counts.keys()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_by_an_editor_reads_the_same(saved, encoding):
    expected = repr(Workload.load(saved))
    saved.write_bytes(f"\n{saved.read_text()}\n".replace("\n", "\r\n").encode(encoding))
    assert repr(Workload.load(saved)) == expected


def tensor(shape, strides=None, dtype="float32"):
    strides = strides or oy.Layout(shape, "float32").strides
    return {"dtype": dtype, "shape": shape, "strides": strides}


def document(op="exp", tensors=None, attrs=None, copies=1, **fields):
    tensors = {"x": tensor([4])} if tensors is None else tensors
    call = {"op": op, "count": 1, "tensors": tensors, "attrs": attrs or {}} | fields
    return json.dumps({"opyard_workload_version": 1, "calls": [call] * copies})


HEADS = tensor([1, 1, 10**6, 1])
REFUSED = {
    "empty": ("", "damaged"),
    "cut short": (document()[:-9], "damaged"),
    "nested": ("[" * 100_000, "damaged"),
    "other JSON": ('{"model_type": "llama"}', "not a workload"),
    "newer": ('{"opyard_workload_version": 2}', "needs a newer opyard"),
    "long": (" " * (17 << 20), "too large"),
    "many calls": (document(copies=20_001), "20,001 calls"),
    "code as op": (document("os.system"), "call 1: There is no op 'os.system'"),
    "code as attribute": (document("cast", attrs={"dtype": "print(1)"}), "not a dtype"),
    "objects": (document(tensors={"x": tensor([4], dtype="object")}), "not a dtype"),
    "records": (document(tensors={"x": tensor([4], dtype="(9,9)f4")}), "not a dtype"),
    "no tensor": (document(tensors={}), "x is required"),
    "other tensor": (document(tensors={"z": tensor([4])}), "no tensor 'z'"),
    "other attribute": (document(attrs={"device": "sim"}), "no argument 'device'"),
    "other field": (document(values=[1]), "no field 'values'"),
    "count": (document(count=0), "count must be"),
    "negative size": (document(tensors={"x": tensor([-1], [4])}), "negative"),
    "fractional size": (document(tensors={"x": tensor([1.5], [4])}), "whole numbers"),
    "unaligned": (document(tensors={"x": tensor([4], [3])}), "multiples of 4"),
    "huge shape": (document(tensors={"x": tensor([10**6, 10**6])}), "too large"),
    "huge stride": (document(tensors={"x": tensor([2], [4 << 40])}), "too large"),
    "huge result": (document("arange", {}, {"count": 10**15}), "too large"),
    "huge scores": (
        document("attention", dict.fromkeys(["query", "key", "value"], HEADS)),
        "too large",
    ),
    "huge in all": (document(tensors={"x": tensor([1 << 23])}, copies=5000), "distinct calls have"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name):
    text, cause = REFUSED[name]
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(WorkloadError, match=r"bad\.json") as caught:
        Workload.load(tmp_path / "bad.json")
    assert cause in str(caught.value)


WORDS = st.sampled_from(["", "x", "dtype", "float", "int8", "add"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | WORDS
JSON = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(WORDS, SCALARS, max_size=2)


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def test_any_change_to_a_file_is_read_or_refused(saved):
    text = saved.read_text()

    @settings(max_examples=80)
    @given(st.data(), JSON)
    def check(data, value):
        content = json.loads(text)
        places = list(places_in(content))
        holder, key = places[data.draw(st.integers(0, len(places) - 1))]
        holder[key] = value
        saved.write_text(json.dumps(content))
        try:
            entries = Workload.load(saved).entries
        except WorkloadError:
            return
        assert len(entries) == len(content["calls"])

    check()


def test_indices_are_valid_and_reach_both_ends():
    (kernel,) = oy.kernels("gather", "numpy", "float32")
    for case in WorkloadCases(recorded(), "numpy")(kernel):
        assert (case.tensors["index"].min(), case.tensors["index"].max()) == (0, ROWS - 1)


def test_other_checked_tensors_get_valid_values():
    with oy.use_device("numpy"), oy.trace() as log:
        ops.floor_divide(np.arange(900), np.ones(900, np.int64))
        ops.quantize_linear(np.ones((40, 3), "f4"), np.ones(40, "f4"), quant_axis=0)
        ops.wrap_index(np.array([0, 1]), size=7)
    cases = WorkloadCases(Workload.from_trace(log), "numpy")
    for kernel in filter(cases.covers, oy.kernels(backend="numpy")):
        assert {case.objection(kernel) for case in cases(kernel)} == {None}


CHIP = """
import numpy as np
import opyard as oy

oy.simulate("fromfile", replace=True)

@oy.register_kernel("matmul", "fromfile", ["float32"])
def matmul(x, y, *, transpose_y):
    product = x @ (y.mT if transpose_y else y)
    if product.shape[-1] == {wrong_at}:
        product[..., -1] = 0
    return product

@oy.register_kernel("erf", "fromfile", ["float32"])
def unused(x):
    return x
"""


@pytest.mark.parametrize(("wrong_at", "status"), [(ROWS, 1), (ROWS + 1, 0)])
def test_check_finds_a_kernel_that_is_wrong_at_one_size(opyard, saved, wrong_at, status):
    chip = saved.with_name(f"chip{wrong_at}.py")
    chip.write_text(CHIP.format(wrong_at=wrong_at))
    try:
        result = opyard.json(
            "check", "fromfile", "--import", chip, "--workload", saved, status=status
        )
    finally:
        oy.simulate("fromfile", replace=True).undo()
    assert [each["op"] for each in result["kernels"]] == ["matmul"]


@pytest.mark.parametrize("command", ["check", "bench"])
def test_the_commands_refuse_a_bad_workload(opyard, tmp_path, command):
    (tmp_path / "bad.json").write_text("{")
    assert "damaged" in opyard.refusal(command, "sim", "--workload", "bad.json")
    assert "No such file" in opyard.refusal(command, "sim", "--workload", "absent.json")
