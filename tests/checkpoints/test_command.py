"""`opyard convert`, as a user runs it."""

import json
import sys

import pytest

from opyard.checkpoints import FORMATS
from tests.checkpoints.models import LAYER, llama, save
from tests.processes import environment, run

FAULTY_CHIP = """
import opyard as oy

backend = oy.Backend("faulty", inherits="numpy")
backend.kernel("pack_nibbles", ["uint4"])(lambda x: x)
"""


def opyard_convert(*arguments, status=0, **variables):
    command = sys.executable, "-m", "opyard", "convert", *arguments
    return run(*command, status=status, env=environment(HF_HUB_OFFLINE=1, **variables))


def test_the_table_gives_the_sizes_the_error_and_what_was_skipped(source, out):
    done = opyard_convert(source, "-o", out, "--format", "INT4", "--skip", "o_proj, down_proj")
    rows = dict(line.split("  ", 1) for line in done.stdout.splitlines() if line[0] != " ")
    rows = {name: text.strip() for name, text in rows.items()}
    assert rows["Format"] == "int4, in groups of 64"
    assert rows["Size"] == "261.5 kB before, 135.2 kB after"
    assert rows["Error"].endswith("% (RMS) in 5 layers")
    assert f"% {LAYER}." in rows["Worst layers"]
    assert f"{LAYER}.self_attn.o_proj" in done.stdout
    assert done.stderr == ""


def test_json_has_the_whole_report_and_a_terminal_gets_a_bar(source, out):
    arguments = source, "-o", out, "--format", "nvfp4", "--json", "--device", "sim:0"
    done = opyard_convert(*arguments, FORCE_COLOR=1, TERM="xterm")
    report = json.loads(done.stdout)
    assert (report["output"], report["format"], len(report["layers"])) == (str(out), "nvfp4", 7)
    assert list(report["layers"].values()) == sorted(report["layers"].values(), reverse=True)
    assert "261.5/261.5 kB" in done.stderr


@pytest.mark.parametrize(
    ("model", "message"),
    [("gpt2", "the architecture gpt2 is not supported"), ("absent", "no such folder")],
)
def test_a_refusal_is_one_line_and_status_2(tmp_path, out, model, message):
    save(tmp_path / "gpt2", llama(), model_type="gpt2")
    done = opyard_convert(tmp_path / model, "-o", out, "--format", "int4", status=2)
    (line,) = done.stderr.splitlines()
    assert message in line
    assert not out.exists()


def test_a_faulty_kernel_gives_status_1(source, out, tmp_path):
    (tmp_path / "chip.py").write_text(FAULTY_CHIP)
    chip = "--import", tmp_path / "chip.py", "--device", "faulty"
    done = opyard_convert(source, "-o", out, "--format", "int4", *chip, status=1)
    assert "pack_nibbles" in done.stderr
    assert not out.exists()


def test_the_help_names_every_format():
    text = opyard_convert("--help", COLUMNS=200).stdout
    assert [format for format in FORMATS if format not in text] == []
