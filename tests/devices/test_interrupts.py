"""Ctrl-C at every function call of a step on a device."""

import itertools
import sys
import traceback
from contextlib import suppress

import opyard as oy
from opyard import ops
from tests.devices.programs import X, values


def interrupted(step, nth):
    """Run the step with an interrupt at its nth call. False if it ends before that."""
    calls = itertools.count(1)

    def interrupt(frame, event, _):
        if event == "call" and next(calls) >= nth:
            # Python discards what a finaliser or a dropped generator raises.
            names = {each.f_code.co_name for each, _ in traceback.walk_stack(frame)}
            if not names & {"__del__", "<genexpr>"}:
                raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        sys.setprofile(interrupt)
        try:
            step()
        finally:
            sys.setprofile(None)
        return False
    return True


def test_the_device_and_the_callers_scope_survive(chip):
    x = oy.to_device(X.astype("bfloat16"), chip)

    def step():
        return values(ops.squared_l2_norm(x))

    with oy.use_device("chip:1"):
        assert step() == [30]
        nth = 1
        while interrupted(step, nth):
            assert oy.current_device() == "chip:1"
            assert step() == [30]
            nth += 1
    assert nth > 100
