"""Running an ATen call on PyTorch's CPU: as a fallback, for random numbers, or for its error."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

import opyard as oy

from ..memory.dtypes import numpy_dtype
from ..memory.places import DEVICE_TYPE, Place
from ..memory.tensors import on_device
from ..memory.transfers import download_views, upload, upload_into
from ..private import Overload, plain_dispatch, tree_map
from .schemas import map_arguments, name_of, tensors_in, with_numbers_wrapped, written_tensors


def fall_back(
    op: Overload, place: Place, reason: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """Run a call on the host, if `fallback=` allows it, and put it in the trace."""
    tensors = [x for x in tensors_in(args, kwargs) if on_device(x)]
    specs = [oy.Spec(x.shape, numpy_dtype(x.dtype)) for x in tensors]
    dtype = tensors[0].dtype if tensors else kwargs.get("dtype") or torch.get_default_dtype()
    with oy.record_fallback(name_of(op), place.name, numpy_dtype(dtype), specs, reason):
        return run_on_host(op, place, args, kwargs)


def run_on_host(op: Overload, place: Place, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Download the arguments, call the op, and upload what it returned or changed."""
    with plain_dispatch():
        copies, results = _call_on_copies(op, args, kwargs)
        originals = {}
        for tensor in filter(on_device, written_tensors(op, args, kwargs)):
            copy = copies[id(tensor)]
            originals[id(copy)] = tensor
            _write_back(tensor, copy)

        def bring_back(result: Any) -> Any:
            if not isinstance(result, torch.Tensor):
                return result
            if result.layout != torch.strided or result.is_quantized:
                raise NotImplementedError(
                    f"{name_of(op)} makes a sparse or quantized tensor, which an opyard device "
                    "can't hold. Call it on the CPU."
                )
            return originals[id(result)] if id(result) in originals else upload(result, place)

        return tree_map(bring_back, results)


def raise_if_wrong(op: Overload, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """Raise the error that PyTorch's CPU raises for a call, if there is one. Nothing is changed."""
    with plain_dispatch():
        _call_on_copies(op, args, kwargs)


def _call_on_copies(
    op: Overload, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[dict[int, torch.Tensor], Any]:
    """The host copy of each tensor by its `id`, and what the op returns for them."""
    by_storage: dict[int, dict[int, torch.Tensor]] = defaultdict(dict)
    for tensor in filter(on_device, tensors_in(args, kwargs)):
        by_storage[id(tensor.untyped_storage())][id(tensor)] = tensor
    copies: dict[int, torch.Tensor] = {}
    for views in by_storage.values():
        copies.update(zip(views, download_views(list(views.values())), strict=True))

    def on_host(value: Any) -> Any:
        if isinstance(value, torch.device) and value.type == DEVICE_TYPE:
            return torch.device("cpu")
        return copies.get(id(value), value)

    args, kwargs = map_arguments(on_host, args, kwargs)
    return copies, op(*with_numbers_wrapped(op, args), **kwargs)


def _write_back(tensor: torch.Tensor, copy: torch.Tensor) -> None:
    if tensor.shape != copy.shape:
        tensor.set_(tensor.untyped_storage(), tensor.storage_offset(), copy.shape, copy.stride())
    upload_into(tensor, copy)
