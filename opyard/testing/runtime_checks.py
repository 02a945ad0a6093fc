"""Runs the tests of a runtime, and turns what they raise into results."""

import time
import traceback
from collections.abc import Callable, Sequence

from ..registry import Device
from .faults import HANG, FaultError, UncheckableError, describe
from .report import RuntimeResult, Status
from .running import undisturbed
from .runtime_tests import TESTS, Session
from .workers import Runner


def run_runtime_tests(devices: Sequence[Device], runner: Runner) -> tuple[RuntimeResult, ...]:
    results = []
    for device in (each for each in devices if each.runtime is not None):
        for name in TESTS:
            if name == "copy_view" and not getattr(device.runtime, "takes_views", False):
                continue
            started = time.perf_counter()
            outcome = runner.call(_run_test, name, device)
            if isinstance(outcome, FaultError):
                runner.restart()
                status = Status.FAILED
            else:
                status = Status.UNCHECKED if outcome else Status.PASSED
            seconds = time.perf_counter() - started
            results.append(RuntimeResult(str(device), name, status, str(outcome or ""), seconds))
            if isinstance(outcome, FaultError) and outcome.kind == HANG:
                return tuple(results)  # Most of the other tests would wait for as long.
    return tuple(results)


def _run_test(
    before_launch: Callable[[], None], name: str, device: Device
) -> FaultError | str | None:
    """What was wrong, or why the test says nothing; None if it passed."""
    before_launch()
    try:
        with undisturbed(), Session(device) as session:
            TESTS[name](session)
    except FaultError as fault:
        return FaultError(fault.kind, str(fault))
    except UncheckableError as reason:
        return str(reason)
    except (Exception, SystemExit) as error:
        called = traceback.extract_tb(error.__traceback__)
        ours = max(
            k
            for k, frame in enumerate(called)
            if frame.filename == TESTS[name].__code__.co_filename
        )
        method = called[ours + 1].name if ours + 1 < len(called) else "The runtime"
        return FaultError("exception", f"{method} raised {describe(error)}")
    return None
