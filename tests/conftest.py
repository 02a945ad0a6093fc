"""What every test shares: settings for hypothesis and the collector, and the option `--share`."""

import gc
import re
from argparse import ArgumentTypeError
from collections import defaultdict

import pytest
from hypothesis import HealthCheck, settings

# A property test draws the same examples in each run, and a busy machine does not fail it.
settings.register_profile(
    "steady", deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("steady")


def read_share(text):
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentTypeError(f"write a share as in 2/3, not {text!r}")
    return int(match[1]), int(match[2])


def share_of(cases, part, parts):
    """One of each `parts` cases in a row. Its place moves on, so as not to follow one parameter."""
    rows = [cases[start : start + parts] for start in range(0, len(cases), parts)]
    return [row[(part + number) % len(row)] for number, row in enumerate(rows, start=-1)]


def pytest_addoption(parser):
    parser.addoption(
        "--share",
        type=read_share,
        default="1/1",
        metavar="PART/PARTS",
        help="run every test function, but only this part of its parameters, as in --share=2/3",
    )


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    functions = defaultdict(list)
    for item in items:
        functions[item.nodeid.partition("[")[0]].append(item)
    share = config.getoption("share")
    kept = {item for cases in functions.values() for item in share_of(cases, *share)}
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


def pytest_collection_finish():
    """Garbage collection would take a fifth of a run, mostly to scan the tests' own objects."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
