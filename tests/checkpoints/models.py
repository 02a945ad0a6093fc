"""Makes small checkpoints, and reads results, with the safetensors library and plain NumPy."""

import json

import ml_dtypes
import numpy as np
import safetensors
from safetensors.numpy import save_file

BF16, FP8, FP4 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn
INDEX = "model.safetensors.index.json"
QUANTIZED = ("fp8-block", "fp8-channel", "int8", "int4", "mxfp8", "mxfp4", "nvfp4")
LAYER = "model.layers.0"

_DTYPES = {"BF16": BF16, "F8_E4M3": FP8, "F16": "f2", "F32": "f4", "I8": "i1", "U8": "u1"}
_DTYPES |= {"I32": "i4", "I64": "i8"}


def weights(shape, dtype=BF16, seed=0):
    return (np.random.default_rng([seed, *shape]).standard_normal(shape) * 0.02).astype(dtype)


def llama(dtype=BF16, width=192, inner=128, experts=0):
    """The tensors of one layer, with an MLP or with a router and experts."""
    shapes = {"model.embed_tokens": (40, width), "model.norm": (width,)}
    shapes |= {f"{LAYER}.self_attn.{x}_proj": (64, width) for x in "qkv"}
    shapes[f"{LAYER}.self_attn.o_proj"] = width, 64
    if experts:
        shapes[f"{LAYER}.mlp.gate"] = experts, width
    for mlp in [f"{LAYER}.mlp.experts.{n}" for n in range(experts)] or [f"{LAYER}.mlp"]:
        shapes |= {f"{mlp}.{x}_proj": (inner, width) for x in ("gate", "up")}
        shapes[f"{mlp}.down_proj"] = width, inner
    return {f"{name}.weight": weights(shapes[name], dtype, n) for n, name in enumerate(shapes)}


def save(folder, tensors, shards=1, **config):
    """Write a checkpoint. Neighbouring tensors go into different shards."""
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", **config}))
    if shards == 1:
        save_file(tensors, folder / "model.safetensors")
        return folder
    files = {name: f"model-{n % shards}.safetensors" for n, name in enumerate(tensors)}
    for file in set(files.values()):
        save_file({name: tensors[name] for name in files if files[name] == file}, folder / file)
    (folder / INDEX).write_text(json.dumps({"weight_map": files}))
    return folder


def load(folder):
    return {
        name: np.frombuffer(entry["data"], _DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for file in sorted(folder.glob("*.safetensors"))
        for name, entry in safetensors.deserialize(file.read_bytes())
    }


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def nibbles(packed):
    data = packed.view(np.uint8)
    return np.stack([data & 15, data >> 4], axis=-1).reshape(*data.shape[:-1], -1)


def decoded(tensors, module):
    """The float32 weights of a layer that opyard wrote, by the formulas of the layouts."""
    codes, scale = tensors.get(f"{module}.weight"), tensors[f"{module}.weight_scale"]
    if codes is None and (packed := tensors[f"{module}.weight_packed"]).dtype == np.uint8:
        codes = nibbles(packed).view(FP4)
    elif codes is None and packed.shape[1] * 8 == tensors[f"{module}.weight_shape"][1]:
        codes = nibbles(packed).astype(int) - 8
    elif codes is None:
        codes = packed.view(np.uint8).astype(int) - 128
    step = 2.0 ** (scale.astype(int) - 127) if scale.dtype == np.uint8 else scale
    step = step.astype(np.float32) / tensors.get(f"{module}.weight_global_scale", 1)
    block = np.ones(np.floor_divide(codes.shape, step.shape), np.float32)
    return codes.astype(np.float32) * np.kron(step, block)


def relative_error(found, expected):
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def same(found, expected):
    """Whether two tensors have the same dtype, shape and values."""
    return found.dtype == expected.dtype and np.array_equal(found, expected)
