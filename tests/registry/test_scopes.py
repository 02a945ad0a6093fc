import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opyard as oy
from tests.processes import run_python


def in_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_scopes_nest_and_end_after_an_error():
    with oy.use_device("numpy") as device:
        assert device == "numpy"
        with pytest.raises(KeyError), oy.use_device("numba"):
            raise KeyError
        assert oy.current_device() == "numpy"
    assert oy.current_device() == "cpu"


def test_an_inner_scope_keeps_the_options_that_it_leaves_out(leaky, chip, x):
    with oy.use_device(fallback="error"), oy.use_device(chip):
        with pytest.raises(oy.KernelNotFoundError):
            leaky(x)
        with oy.use_device(fallback="allow"):
            assert leaky(x)[0] == -1


def test_a_scope_stays_in_its_thread_and_the_process_default_does_not(leaky, chip, x):
    oy.register_kernel(leaky, chip, "float32", lambda x: np.full_like(x, 7))
    with oy.use_device(chip):
        assert [leaky(x)[0], in_another_thread(lambda: leaky(x)[0])] == [7, -1]
    oy.set_device(chip, fallback="error")
    assert in_another_thread(lambda: leaky(x)[0]) == 7
    with pytest.raises(oy.KernelNotFoundError):
        in_another_thread(lambda: leaky(x, slope=2))
    oy.set_device()
    assert leaky(x)[0] == -1


def test_a_task_inherits_the_scope_that_it_was_started_in():
    async def report():
        return oy.current_device()

    async def main():
        with oy.use_device("numpy"):
            inside = asyncio.create_task(report())
        return await inside, await asyncio.create_task(report())

    assert asyncio.run(main()) == ("numpy", "cpu")


@pytest.mark.parametrize("setter", [oy.use_device, oy.set_device])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fallback": "never"}, "'warn', 'allow' or 'error'"),
        ({"fallback": False}, "'warn', 'allow' or 'error'"),
        ({"deny": ["csat"]}, "Did you mean 'cast'"),
        ({"verify": "yes"}, "True or False"),
    ],
)
def test_bad_options_are_refused_at_once(setter, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        setter("numpy", **options)
    assert oy.current_device() == "cpu"


def test_the_environment_sets_the_defaults():
    source = "print(oy.explain(ops.logical_not, [1.0]))"
    variables = {"OPYARD_DENY": "cast, logical_not", "OPYARD_FALLBACK": " Error "}
    printed = run_python(source, OPYARD_DEVICE="SIM:1", **variables).stdout
    assert "on sim:1" in printed
    assert "deny list" in printed
    assert 'fallback is set to "error"' in printed


@pytest.mark.parametrize("variable", ["OPYARD_DEVICE", "OPYARD_FALLBACK"])
def test_a_bad_variable_is_named(leaky, x, monkeypatch, variable):
    monkeypatch.setenv(variable, "nonsense")
    with pytest.raises(ValueError, match=f"^{variable}: .*'nonsense'"):
        leaky(x)


def test_a_misspelt_deny_list_is_reported(leaky, x, monkeypatch):
    monkeypatch.setenv("OPYARD_DENY", "leeky")
    with pytest.warns(UserWarning, match="OPYARD_DENY: .*Did you mean 'leaky'"):
        leaky(x)


def test_a_default_whose_back_end_was_withdrawn_is_an_error(leaky, x):
    with oy.register_backend("brief", inherits="numpy"):
        oy.set_device("brief")
        leaky(x)
    with pytest.raises(oy.DeviceError, match="'brief:0'"):
        leaky(x)


def test_one_scope_may_be_entered_many_times():
    scope = oy.use_device("sim:1")

    def enter():
        with scope as device:
            return device

    with scope:
        assert enter() == in_another_thread(enter) == oy.current_device() == "sim:1"
    assert oy.current_device() == "cpu"


def test_a_scope_decorates_only_a_function_that_runs_when_called():
    async def coroutine():
        pass

    def generator():
        yield

    assert oy.use_device("sim:1")(oy.current_device)() == "sim:1"
    for function in (coroutine, generator):
        with pytest.raises(TypeError, match="Put a with block inside it"):
            oy.use_device("sim:1")(function)
