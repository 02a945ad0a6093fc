"""Views on a simulated chip: races, bounds and failures concern only the bytes that they cover."""

from random import Random

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import opyard as oy
from opyard import ops
from opyard.backends.simulated.regions import Region, RegionIndex
from tests.devices.programs import X, column, devices_double, row, values

SQUARE = np.arange(16, dtype=np.float32).reshape(4, 4)


@pytest.fixture(params=["sim_xpu", "sim_primitives"])
def device(request):
    """A chip whose kernels take views, and one whose kernels don't."""
    with oy.simulate("chip", profile=request.param), oy.use_device(fallback="error"):
        yield "chip:0"


def test_built_in_kernels_take_views_with_no_copy(chip):
    square = oy.to_device(SQUARE, chip)
    target = oy.to_device(SQUARE, chip)
    ops.multiply(column(square, 1), row(square, 1), out=column(target, 2))
    assert oy.memory_stats(chip).peak == 2 * SQUARE.nbytes
    assert oy.to_host(target)[:, 2].tolist() == (SQUARE[:, 1] * SQUARE[1]).tolist()


@pytest.mark.parametrize("part", [row, column])
def test_disjoint_views_on_two_streams_are_no_race(device, part):
    x, square = oy.to_device(X, device), oy.to_device(SQUARE, device)
    with oy.use_stream(oy.Stream(device)):
        ops.multiply(x, x, out=part(square, 0))
    ops.multiply(part(square, 2), 2.0, out=part(square, 1))
    other = column if part is row else row
    with pytest.raises(oy.RaceError, match="a race on buffer 2"):
        ops.reduce_sum(other(square, 3))
    with pytest.raises(oy.RaceError, match="a race on buffer 2"):
        oy.to_host(square)
    oy.synchronize(device)
    assert values(part(square, 0)) == [1, 4, 9, 16]
    assert values(part(square, 1)) == (2 * part(SQUARE, 2)).tolist()


def any_view(random):
    """Some of 48 elements, as a slice of a matrix that holds their numbers."""

    def any_slice(length):
        start = random.randrange(length)
        stop = start + random.choice([0, 1, 1, 1, 1, 2, 3, length])
        return slice(start, stop, random.choice([1, 1, 2, 3]))

    matrix = np.arange(48).reshape(-1, random.choice([1, 4, 6, 12]))
    view = matrix if random.random() < 0.05 else matrix[tuple(map(any_slice, matrix.shape))]
    return random.choice([view, view.T, view[::-1]])


def view_like(array, elements):
    offset = 4 * int(elements.flat[0]) if elements.size else 0
    strides = [4 * stride // elements.itemsize for stride in elements.strides]
    return oy.as_strided(array, elements.shape, strides, offset)


@pytest.mark.parametrize("seed", range(12))
def test_races_between_views_are_exactly_the_unordered_conflicts(seed):
    """The oracle keeps each step's set of elements, and the set of steps behind each stream."""
    with oy.simulate("racy", profile="sim_xpu"):
        streams = [oy.Stream("racy") for _ in range(3)]
        array = oy.to_device(np.ones(48, np.float32), "racy")
        behind, done = [set(), set(), set()], []
        random = Random(seed)
        for kind in random.choices(["read", "write", "wait"], [12, 6, 1 + seed % 4], k=250):
            s, elements = random.randrange(3), any_view(random)
            if kind == "wait":
                streams[s].wait_stream(streams[s - 1])
                behind[s] |= behind[s - 1]
                continue
            touched, view = set(elements.flat), view_like(array, elements)
            ones = oy.to_device(np.ones(view.shape, np.float32), "racy")
            source, out = (view, ones) if kind == "read" else (ones, view)
            conflicts = {
                number
                for number, (earlier, theirs) in enumerate(done)
                if "write" in (kind, earlier) and touched & theirs
            }
            with oy.use_stream(streams[s]):
                if conflicts - behind[s]:
                    with pytest.raises(oy.RaceError):
                        ops.multiply(source, 1.0, out=out)
                    continue
                ops.multiply(source, 1.0, out=out)
            behind[s].add(len(done))
            done.append((kind, touched))


def test_the_index_finds_every_region_that_overlaps():
    random = Random(0)
    views = [any_view(random) for _ in range(150)]
    found = [Region(8 * int(x.flat[0]) if x.size else 0, x.shape, x.strides, 8) for x in views]
    index = RegionIndex()
    for number, region in enumerate(found):
        index.add(region, number)
    for view, region in zip(views, found, strict=True):
        sharing = {k for k, other in enumerate(views) if set(view.flat) & set(other.flat)}
        assert {k for k, other in enumerate(found) if region.overlaps(other)} == sharing
        assert sharing <= set(index.near(region))


def test_a_kernel_that_opts_in_gets_the_strides_and_others_get_copies(bare):
    square, seen = oy.to_device(SQUARE, bare), []

    def double(x, *, out):
        seen.append((x.strides, out.strides))
        np.add(x, x, out=out)

    for views in (True, False):
        target = oy.to_device(SQUARE, bare)
        with oy.register_kernel(devices_double, bare, "float32", double, views=views):
            devices_double(column(square, 1), out=column(target, 3))
        assert oy.to_host(target)[:, 2:].T.tolist() == [[2, 6, 10, 14], [2, 10, 18, 26]]
    assert seen == [((16,), (16,)), ((4,), (4,))]


@pytest.mark.parametrize(
    ("part", "stray", "report"),
    [(column, 1, "between the elements"), (column, 13, "past the end"), (row, 4, "past the end")],
)
def test_a_write_outside_a_view_is_caught_and_reaches_nothing(bare, part, stray, report):
    def strays(x, *, out):
        np.add(x, x, out=out)
        as_strided(out, (stray + 1,), (4,))[stray] = 0

    oy.register_kernel(devices_double, bare, "float32", strays, views=True)
    square = oy.to_device(SQUARE, bare)
    devices_double(oy.to_device(X, bare), out=part(square, 1))
    with pytest.raises(oy.LaunchError, match=f"an overrun: the kernel wrote {report} of out"):
        oy.synchronize(bare)
    assert values(part(square, 2)) == part(SQUARE, 2).tolist()


def test_a_strided_update_that_writes_outside_its_view_is_caught(bare):
    def strays(x, values, *, strides, offset):
        x[offset : offset + values.size + 1] = 0

    oy.register_kernel(ops.strided_update, bare, "float32", strays)
    flat = oy.to_device(SQUARE.reshape(-1), bare)
    ops.strided_update(flat, oy.to_device(X, bare), strides=(1,), offset=4)
    with pytest.raises(oy.LaunchError, match="outside the view"):
        oy.synchronize(bare)


def test_a_partial_write_mends_only_its_part_of_a_failed_buffer(device):
    x = oy.to_device(X, device)
    with oy.inject_fault(device, launch=1):
        square = ops.multiply(oy.to_device(SQUARE, device), 2.0)
    with pytest.raises(oy.LaunchError, match="injected"):
        oy.synchronize(device)
    for index in range(4):
        with pytest.raises(oy.LaunchError, match="holds no result, because multiply"):
            oy.to_host(square)
        ops.multiply(x, 1.0, out=column(square, index))
        assert values(column(square, index)) == X.tolist()
    assert values(square) == [[value] * 4 for value in X]


def test_a_failed_write_spoils_only_its_view(device):
    square = oy.to_device(SQUARE, device)
    with oy.inject_fault(device, launch=1):
        ops.multiply(oy.to_device(X, device), 2.0, out=column(square, 0))
    with pytest.raises(oy.LaunchError, match="injected"):
        oy.synchronize(device)
    assert values(column(square, 1)) == SQUARE[:, 1].tolist()
    with pytest.raises(oy.LaunchError, match="holds no result"):
        oy.to_host(row(square, 1))


@oy.define_op(in_place=("total",))
def devices_accumulate(x, total):
    return total


def accumulate(x, total):
    total += x


def test_a_launch_in_place_takes_effect_once_and_counts_as_a_write(bare):
    oy.register_kernel(devices_accumulate, bare, "int8", accumulate)
    x, total = (oy.to_device(np.int8([-1, 2]), bare) for _ in range(2))
    devices_accumulate(x, devices_accumulate(x, total))
    with (
        oy.use_stream(oy.Stream(bare)),
        pytest.raises(oy.RaceError, match="written by devices_acc"),
    ):
        oy.to_host(total)
    assert values(total) == [-3, 6]


@pytest.mark.parametrize("profile", [None, "sim_primitives"])
def test_lists_ops_with_no_tensor_and_built_in_ops_in_place(profile):
    with (
        oy.simulate("chip", profile),
        oy.use_device("chip" if profile else "sim", fallback="error"),
    ):
        square = oy.to_device(SQUARE)
        joined = ops.concat([column(square, 1), ops.full(shape=(2,), value=7), row(square, 0)])
        assert ops.scatter(joined, ops.arange(count=4), row(square, 3)) is joined
        assert values(joined) == [12, 13, 14, 15, 7, 7, 0, 1, 2, 3]


def test_a_launch_in_place_that_is_refused_leaves_its_tensor_as_it_was():
    square, x = oy.to_device(SQUARE, "sim:1"), oy.to_device(X[None], "sim:1")
    ops.scatter(square, oy.to_device(np.int64([4]), "sim:1"), x)
    with pytest.raises(IndexError, match=r"^scatter: "):
        oy.synchronize("sim:1")
    assert values(square) == SQUARE.tolist()
