"""`devices`, `kernels` and `explain`."""

import json
import sys

import pytest

import opyard as oy
from tests.processes import ROOT, environment, install_plugin, run, run_python

SUPPORT = "kernels --markdown --backend numpy,numba,sim,sim_xpu,sim_npu"


def test_the_support_page_is_current():
    page = run(sys.executable, "-m", "opyard", *SUPPORT.split()).stdout
    stale = f"regenerate it: python -m opyard {SUPPORT} > docs/support.md"
    assert (ROOT / "docs/support.md").read_text(encoding="utf-8") == page, stale


def test_help_loads_nothing_slow():
    source = """
        import sys
        from opyard.cli import main
        try:
            main(["check", "--help"])
        finally:
            assert not {"numba", "rich", "safetensors", "opyard.testing"} & set(sys.modules)
    """
    assert "--junit" in run_python(source).stdout


def test_devices_shows_what_failed_to_load_and_why(tmp_path):
    install_plugin(tmp_path, "broken", "raise OSError('driver [/bold] missing')")
    command = [sys.executable, "-m", "opyard", "devices"]
    text = run(*command, env=environment(tmp_path)).stdout
    assert "sim:1" in text
    assert "'broken' failed to load: OSError: driver [/bold] missing" in text
    listed = json.loads(run(*command, "--json", env=environment(tmp_path)).stdout)
    assert "driver" in listed["failed"]["broken"]
    assert {each["device"] for each in listed["devices"]} >= {"cpu", "numba", "sim_npu:0"}


def test_kernels_lists_limits(opyard):
    (record,) = opyard.json("kernels", "--op", "quantize_linear", "--backend", "sim_xpu:0")
    assert (record["dtype"], record["limits"]["round_type"]) == ("float32", [0])
    assert "round_type: 0" in opyard("kernels", "--backend", "sim_xpu", "--dtype", "float32").out


def test_kernels_shows_what_one_backend_lacks(opyard):
    gaps = opyard.json("kernels", "--backend", "sim_xpu", "--against", "numpy")
    lacks = {(gap["op"], gap["dtype"]): gap["lacks"] for gap in gaps}
    assert lacks["squared_l2_norm", "bfloat16"] == "no kernel"
    assert "round_type: 0" in lacks["quantize_linear", "float32"]
    assert ("squared_l2_norm", "float32") not in lacks
    assert (
        opyard("kernels", "--backend", "numpy", "--against", "sim").out == "Nothing is lacking.\n"
    )


def test_a_wider_limit_is_no_gap(opyard):
    with oy.register_backend("wide"), oy.register_backend("narrow"):
        for name, axes in [("wide", [0, 1]), ("narrow", [0])]:
            oy.register_kernel("abs_max", name, "float32", lambda x, axis: x, limits={"axis": axes})
        assert opyard.json("kernels", "--backend", "wide", "--against", "narrow") == []
        (gap,) = opyard.json("kernels", "--backend", "narrow", "--against", "wide")
    assert gap["lacks"] == "axis: 0"


def test_a_users_text_stays_text_in_tables(opyard):
    reason = "[red]a|b[/] <script> :smile:\n\x1b[2J"
    with oy.register_backend("port"):
        oy.register_kernel("abs_max", "port", "float32", lambda x: x, expected_failure=reason)
        text = opyard("kernels", "--backend", "port").out
        page = opyard("kernels", "--backend", "port", "--markdown").out
    assert r"axis: default; keepdims: default; expected to fail: [red]a|b[/]" in text
    assert r":smile:\n\x1b[2J" in text
    assert r"\[red\]a\|b\[/\] \<script\>" in page.splitlines()[-1]


def test_explain_agrees_with_the_library(opyard):
    words = ["explain", "quantize_linear", "float32[4, 8]", "2.0", "round_type=1", "-d", "sim_xpu"]
    spec = oy.Spec((4, 8), "float32")
    expected = oy.explain("quantize_linear", spec, 2.0, round_type=1, device="sim_xpu")
    assert opyard(*words).out == f"{expected}\n"
    assert opyard.json(*words)["fallback"] == expected.fallback
    assert opyard.json(*words, "--fallback", "error", status=1)["backend"] is None
    parts = opyard.json("explain", "squared_l2_norm", "x=bfloat16[9]", "-d", "sim_xpu")
    assert parts["decomposition"] == ["cast", "multiply", "reduce_sum"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "required: COMMAND"),
        ("device", "invalid choice"),
        ("kernels --op cats", "Did you mean 'cast'"),
        ("kernels --backend gpu", "no device 'gpu'"),
        ("kernels --dtype flot32", "Did you mean 'float32'"),
        ("kernels --against numpy", "needs --backend"),
        ("explain cast float32[4]", "'dtype' is required"),
        ("explain cast float32[-4] dtype=float16", "write one as in"),
        ("check sim_xpu --seed one", "invalid int"),
        ("check sim_xpu --seed -1", "seed must be"),
        ("check sim_xpu --junit nowhere/report.xml", "there is no folder"),
        ("check sim_xpv", "Did you mean"),
        ("vectors exp --dtype int8 -o v", "no kernel of exp for int8"),
    ],
)
def test_a_mistake_gets_one_line(opyard, words, cause):
    assert cause in opyard.refusal(*words.split())
