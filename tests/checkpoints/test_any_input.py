"""However a checkpoint is altered, it is converted whole or refused with a `CheckpointError`."""

import copy
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opyard.checkpoints import FORMATS, CheckpointError, convert
from tests.checkpoints.models import BF16, FP8, LAYER, config_of, load, save, weights

EXAMPLES = 40
VALUES = st.sampled_from(
    [None, True, -1, 0, 4, 8, 16, 2**70, 1.5, "", "block", [], [1], {}, {"a": 1}]
)
SHAPES = st.lists(st.sampled_from([0, 1, 2, 16, 32]), max_size=4).map(tuple)
DTYPES = st.sampled_from([BF16, FP8, np.float32, np.int8, np.uint8, np.int32, np.int64])
SUFFIXES = st.sampled_from(["", "_zero_point", "_g_idx", "_scale", "_blocks", "_packed"])


@cache
def checkpoint(kind):
    """The tensors and the config of a very small model, plain or quantized."""
    tensors, model_type = {f"{LAYER}.mlp.up_proj.weight": weights((32, 32))}, "qwen3_moe"
    if kind in ("plain", "gpt_oss"):
        tensors[f"{LAYER}.mlp.experts.gate_up_proj"] = weights((2, 32, 32))
    if kind == "plain":
        return tensors, {"model_type": model_type}
    if kind == "gpt_oss":
        model_type, kind = kind, "mxfp4"
    with tempfile.TemporaryDirectory() as name:
        source = save(Path(name, "source"), tensors, model_type=model_type)
        convert(source, Path(name, "out"), kind, device="numpy")
        return load(Path(name, "out")), config_of(Path(name, "out"))


def places(value):
    """Each container in some JSON, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("kind", ["plain", "gpt_oss", "fp8-block", "int4", "nvfp4"])
@settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_an_altered_checkpoint_is_converted_or_refused(kind, data):
    tensors, config = copy.deepcopy(checkpoint(kind))
    if data.draw(st.booleans()):
        container, key = data.draw(st.sampled_from(list(places(config))))
        container[key] = data.draw(VALUES)
    else:
        name = data.draw(st.sampled_from(sorted(tensors)))
        shape = data.draw(st.just(tensors[name].shape) | SHAPES)
        dtype = data.draw(st.just(tensors[name].dtype) | DTYPES)
        suffix = data.draw(SUFFIXES)
        tensors[name.removesuffix("_packed") + suffix if suffix else name] = np.ones(shape, dtype)
    format = data.draw(st.sampled_from(FORMATS)) if kind == "plain" else "bfloat16"
    with tempfile.TemporaryDirectory() as name:
        source, out = save(Path(name, "source"), tensors, **config), Path(name, "out")
        try:
            report = convert(source, out, format, device="numpy")
        except CheckpointError:
            assert list(Path(name).iterdir()) == [source]
        else:
            assert sum(x.nbytes for x in load(out).values()) == report.bytes_after
