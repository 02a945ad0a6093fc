"""Goals, the tables, and the command from end to end."""

import sys

import pytest

from benchmarks.goals import BARE, CONVERSION, MEMORY, OURS, SMALL_CALL, Outcome, Result
from benchmarks.report import markdown
from benchmarks.runs import Run
from tests.processes import ROOT, run


def result(bound, size, bare, name="op: case", **peers):
    times = {OURS: 1.0, BARE: bare, **peers}
    return Result(name, size, bound, {who: Outcome(seconds) for who, seconds in times.items()})


@pytest.mark.parametrize(
    ("row", "met"),
    [
        (result(CONVERSION, 2**18, 0.1, jax=2.0, torch=9), True),
        (result(CONVERSION, 2**18, 0.1, jax=1.9, torch=9), False),
        (result(CONVERSION, 2**18, 0.9, jax=1.2), True),
        (result(CONVERSION, 2**24, 0.7, "dynamic_mx_quant: large", jax=9), True),
        (result(CONVERSION, 2**24, 0.6, "dynamic_mx_quant: large", jax=9), False),
        (result(CONVERSION, 2**14, 0.1, jax=1.2), True),
        (result(MEMORY, 2**24, 0.9, jax=0.96), True),
        (result(MEMORY, 2**24, 0.8, jax=3), False),
        (result(MEMORY, 2**24, 1.0, jax=0.9), False),
        (result(MEMORY, 2**20, 0.5, jax=1), True),
        (result(SMALL_CALL, 8, 0.5, numpy=0.3, torch=1.1, paddle=2), True),
        (result(SMALL_CALL, 8, 0.5, torch=2, paddle=0.9), False),
        (result(SMALL_CALL, 8, 0.5, numpy=0.3), None),
        (result(MEMORY, 2**24, 1.0), None),
    ],
)
def test_goals(row, met):
    assert row.met is met


def test_the_table_puts_the_worst_first_and_names_who_could_not_run():
    good, bad = result(MEMORY, 99, 1, "a: good", jax=18), result(MEMORY, 99, 1, "b: bad", jax=0.5)
    bad.outcomes["paddle"] = Outcome(note="no kernel | at all")
    text = markdown(Run(results=[good, bad]))
    assert "Geometric mean: 3.00x" in text
    assert "1 of 2 rows" in text
    assert text.index("b: bad") < text.index("a: good")
    assert r"| paddle | b: bad | no kernel \| at all |" in text


def bench(folder, *arguments, status=0):
    command = sys.executable, "-m", "benchmarks", "--cache", folder, *arguments
    return run(*command, cwd=ROOT, status=status)


@pytest.mark.slow
def test_a_quick_run_times_us_and_borrows_the_peers(tmp_path):
    name = "logical_not: float32 [2x4]"
    Run(results=[result(SMALL_CALL, 8, 7.0, name, torch=5.0)]).save(tmp_path / "earlier.json")
    rows = "--op", "logical_not", "--max-size", "8"
    done = bench(tmp_path, *rows, "--quick", tmp_path / "earlier.json", "--out", tmp_path / "now")
    (row,) = Run.load(tmp_path / "now.json").results
    assert (row.name, set(row.times), row.times["torch"]) == (name, {OURS, BARE, "torch"}, 5.0)
    assert row.times[BARE] != 7.0
    assert "tuning only" in done.stdout
    assert "tuning only" in (tmp_path / "now.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rows", "no such row"], "no row passes"),
        (["--rows", "["], "unterminated"),
        (["--max-size", "big"], "not a size"),
        (["--quick", "pyproject.toml"], "cannot read pyproject.toml"),
    ],
)
def test_bad_options_are_explained(tmp_path, arguments, message):
    assert message in bench(tmp_path, *arguments, status=2).stderr
