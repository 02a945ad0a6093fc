"""Memory that a program may not rely on: unwritten bytes, queued downloads and kept views."""

import numpy as np
import pytest

import opyard as oy
from opyard import ops
from tests.devices.programs import X, column, devices_double, next_line, row, values

UNWRITTEN = "read memory that nothing wrote"


@pytest.fixture(params=["sim:1", "sim_primitives"])
def device(request):
    name = "chip" if request.param == "sim_primitives" else request.param
    with oy.simulate("chip", profile="sim_primitives"), oy.use_device(name, fallback="error"):
        yield name
        oy.synchronize(name)


def half_written():
    """Two rows, of which only the first has been written."""
    table = oy.empty((2, 4), "float32")
    ops.multiply(oy.to_device(X), 1.0, out=row(table, 0))
    return table


@pytest.mark.parametrize("dtype", ["float32", "int8", "bool"])
def test_computing_with_unwritten_memory_is_reported(device, dtype):
    x = oy.empty(4, dtype)
    line = next_line()
    ops.logical_not(x)
    with pytest.raises(oy.LaunchError, match=rf"(?s)^logical_not: .*{UNWRITTEN}: 4 of 4.*{line}"):
        oy.synchronize(device)


def test_only_the_unwritten_part_counts_whatever_the_values(device):
    table = half_written()
    assert values(ops.reduce_sum(row(table, 0))) == -2
    with pytest.raises(oy.LaunchError, match=rf"{UNWRITTEN}: 1 of 2 elements.*\[1\]"):
        oy.to_host(ops.reduce_sum(column(table, 2)))
    oy.copy(np.full(4, -1, np.int32).view(np.float32), row(table, 1))  # the poison's own bits
    assert np.isnan(oy.to_host(ops.reduce_sum(table)))


def index(*entries):
    return oy.to_device(np.int64(entries))


MOVES = {
    "assign": lambda table: ops.assign(table),
    "cast": lambda table: ops.cast(table, dtype="float16"),
    "copy": lambda table: table.transpose(1, 0).reshape(-1).reshape(4, 2).transpose(1, 0),
    "concat": lambda table: ops.concat([table, table], axis=1),
    "gather": lambda table: ops.gather(table, index(0, 1, 1)),
    "take": lambda table: ops.take_along_axis(table, index([3, 2, 1, 0], [0, 0, 1, 1]), axis=1),
    "scatter": lambda table: ops.scatter(oy.empty((3, 4), "float32"), index(0, 1), table),
    "where": lambda table: ops.where(oy.to_device(np.bool([[1], [1]])), table, 0.0),
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_unwritten_memory_may_be_moved_and_stays_unwritten(device, move):
    moved = move(half_written())
    assert np.isnan(oy.to_host(moved)[1]).all()
    assert values(ops.reduce_max(row(moved, 0))) == 3
    with pytest.raises(oy.LaunchError, match=UNWRITTEN):
        oy.to_host(ops.reduce_max(row(moved, 1)))


def test_what_was_not_selected_does_no_harm(device):
    table, first = half_written(), oy.to_device(np.bool([[1], [0]]))
    assert values(ops.reduce_sum(ops.gather(table, index(0, 0)))) == -4
    assert values(ops.reduce_sum(ops.where(first, table, 1.0))) == 2
    assert values(ops.reduce_sum(ops.scatter(table, index(1), oy.to_device(X[None])))) == -4


def test_an_unwritten_index_is_reported(device):
    with pytest.raises(oy.LaunchError, match=f"{UNWRITTEN}.* of index"):
        oy.to_host(ops.gather(oy.to_device(X), oy.empty(2, "int64")))


@oy.define_op
def devices_first_rows(x, *, count):
    return oy.Spec((count, *x.shape[1:]), x.dtype)


@oy.define_op(in_place=("x",))
def devices_scale_row(x, *, index, factor=None):
    return x


def scale_row(x, *, index, factor):
    x[index] = 0 if factor is None else x[index] * factor + 1


def test_a_users_op_is_reported_only_if_it_does_read_that_memory():
    with oy.simulate("chip", profile="sim_xpu"), oy.use_device("chip"), np.errstate(all="ignore"):
        oy.register_kernel(devices_first_rows, "chip", "float32", lambda x, *, count: x[:count] + 1)
        oy.register_kernel(devices_scale_row, "chip", "float32", scale_row)
        table = half_written()
        assert values(devices_first_rows(table, count=1)) == [[2, -1, 4, -3]]
        with pytest.raises(oy.LaunchError, match=f"{UNWRITTEN}: 4 of 8"):
            oy.to_host(devices_first_rows(table, count=2))
        assert values(row(devices_scale_row(table, index=0, factor=2.0), 0)) == [3, -3, 7, -7]
        with pytest.raises(oy.LaunchError, match=UNWRITTEN):
            oy.to_host(ops.abs_max(table))
        assert values(ops.abs_max(devices_scale_row(table, index=1))) == 7
        with pytest.raises(oy.LaunchError, match=UNWRITTEN):
            oy.to_host(devices_scale_row(half_written(), index=1, factor=2.0))


@pytest.mark.parametrize("behind_a_kernel", [False, True])
def test_changing_the_target_of_a_queued_download_is_a_race(bare, behind_a_kernel):
    oy.register_kernel(devices_double, bare, "float32", lambda x: x + x)
    x = oy.to_device(X, bare)
    x = devices_double(x) if behind_a_kernel else x
    untouched = oy.to_host(x, non_blocking=True)
    line = next_line()
    touched = oy.to_host(x, non_blocking=True)
    touched[2] = 0
    with pytest.raises(oy.RaceError, match=rf"(?s)^to_host: the host changed an array.*{line}"):
        oy.synchronize(bare)
    assert untouched.tolist() == values(x)
    untouched[:] = 0
    oy.synchronize(bare)


def reads_the_first_input_again(kept, x, out):
    out[:] = kept.setdefault("x", x) > 0


def reads_the_previous_input(kept, x, out):
    out[:] = (x > 0) | (kept.get("x", x) > 0)
    kept["x"] = x


def writes_the_first_output_again(kept, x, out):
    out[:] = kept.setdefault("out", out)[:] = x > 0


@pytest.mark.parametrize(
    ("kernel", "report"),
    [
        (reads_the_first_input_again, "read a view that was kept.* as its x"),
        (reads_the_previous_input, "read a view that was kept.* as its x"),
        (writes_the_first_output_again, "wrote to a view that was kept.* as its out"),
    ],
)
def test_using_a_view_from_an_earlier_launch_is_reported(bare, kernel, report):
    kept, x = {}, oy.to_device(X, bare)
    oy.register_kernel(devices_double, bare, "float32", lambda x, *, out: kernel(kept, x, out))
    assert values(devices_double(x)) == [1, 0, 1, 0]
    with pytest.raises(oy.LaunchError, match=report):
        oy.to_host(devices_double(x))


def test_a_kernel_that_only_keeps_views_is_not_blamed_even_if_it_is_random(bare):
    kept, rng = [], np.random.default_rng(0)
    oy.register_kernel(
        devices_double, bare, "float32", lambda x: kept.append(x) or rng.random(4, np.float32)
    )
    for _ in range(40):
        assert max(values(devices_double(oy.to_device(X, bare)))) < 1
