"""`opyard kernels`."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import asdict, replace
from itertools import chain
from typing import Any

from ..registry import Kernel, as_device, as_dtype, dtype_name, kernels
from ..registry.kernel.acceptance import show
from ..registry.op.catalog import op_name_set, schema_of
from .display import print_json, print_markdown, print_table
from .output import print_result

# An op, a back end, a dtype, and a remark on that kernel.
Entry = tuple[str, str, str, str]

_PAGE = """\
# {title}

`opyard kernels --markdown` wrote this page. A kernel is picked by the dtype of the op's first
tensor. A call outside its limits goes to the op's decomposition, or falls back to the host.
"""


def run(options: Namespace) -> int:
    if options.json and options.markdown:
        raise ValueError("choose --json or --markdown, not both")
    if options.against is None:
        found = _matching(options, options.backend)
        records = list(map(_record, found))
        entries = [_entry(kernel, kernel.label, "; ".join(_limits(kernel))) for kernel in found]
        title, remarks = "Kernel support", "Limits"
    else:
        if not options.backend:
            raise ValueError("--against needs --backend, the back end to compare with it")
        entries = [gap for backend in options.backend for gap in _gaps(options, backend)]
        records = [dict(zip(("op", "backend", "dtype", "lacks"), e, strict=True)) for e in entries]
        title, remarks = f"Gaps beside {as_device(options.against).backend}", "Lacks"

    headings = ("Op", "Back ends", "Dtypes", remarks)
    if options.json:
        print_json(records)
    elif options.markdown:
        print_result(_PAGE.format(title=title))
        print_markdown(headings, _grouped(entries))
    elif entries:
        print_table(headings, _grouped(entries))
    else:
        print_result("No kernel matches." if options.against is None else "Nothing is lacking.")
    return 0


def _matching(options: Namespace, backends: Iterable[str] | None) -> list[Kernel]:
    ops = options.op and op_name_set(options.op)
    dtypes = options.dtype and set(map(as_dtype, options.dtype))
    names = [as_device(each).backend for each in backends] if backends else [None]
    found = {kernel.key: kernel for name in names for kernel in kernels(backend=name)}
    return [
        kernel
        for kernel in sorted(found.values(), key=lambda kernel: kernel.op)
        if (not ops or kernel.op in ops) and (not dtypes or kernel.dtype in dtypes)
    ]


def _gaps(options: Namespace, backend: str) -> list[Entry]:
    """The kernels that the other back end has and this one hasn't, or has with more limits."""
    variants = defaultdict(list)
    for kernel in _matching(options, [backend]):
        variants[kernel.op, kernel.dtype].append(kernel)
    # The host has two back ends, and their kernels of one key count as one.
    others = {
        (kernel.op, kernel.dtype, kernel.variant): kernel
        for kernel in _matching(options, [options.against])
    }
    gaps, name = [], as_device(backend).backend
    for (op, dtype, _), other in others.items():
        narrower = {each.label: _limits_beyond(each, other) for each in variants[op, dtype]}
        if not narrower:
            gaps.append(_entry(other, name, "no kernel"))
        elif all(narrower.values()):
            gaps += [_entry(other, label, "; ".join(limits)) for label, limits in narrower.items()]
    return list(dict.fromkeys(gaps))


def _limits_beyond(kernel: Kernel, other: Kernel) -> list[str]:
    """The kernel's limits, less those that the other kernel has too, or has tighter."""
    left_out = set(chain(*_left_out(other)))
    binding = {
        name: allowed
        for name, allowed in kernel.limits.items()
        if name not in left_out
        and (name not in other.limits or any(each not in allowed for each in other.limits[name]))
    }
    theirs = _limits(other)
    return [limit for limit in _limits(replace(kernel, limits=binding)) if limit not in theirs]


def _entry(kernel: Kernel, backend: str, remark: str) -> Entry:
    return kernel.op, backend, dtype_name(kernel.dtype), remark


def _grouped(entries: Iterable[Entry]) -> list[Entry]:
    """One row for the dtypes that share a remark, and for the back ends that share those."""
    dtypes = defaultdict(list)
    for op, backend, dtype, remark in entries:
        dtypes[op, backend, remark].append(dtype)
    backends = defaultdict(list)
    for (op, backend, remark), names in dtypes.items():
        names.sort(key=lambda name: (name.rstrip("0123456789"), len(name), name))
        backends[op, ", ".join(names), remark].append(backend)
    return [(op, ", ".join(who), names, remark) for (op, names, remark), who in backends.items()]


def _left_out(kernel: Kernel) -> tuple[list[str], list[str]]:
    """The tensors and the attributes that the kernel doesn't take."""
    schema, signature = schema_of(kernel.op), kernel.signature
    return (
        [name for name in schema.tensors if name not in signature.tensors],
        [name for name in schema.attrs if name not in signature.attrs],
    )


def _limits(kernel: Kernel) -> list[str]:
    tensors, attrs = _left_out(kernel)
    limits = [f"no {name}" for name in tensors] + [f"{name}: default" for name in attrs]
    limits += [f"{name}: {_allowed(values)}" for name, values in kernel.limits.items()]
    if kernel.supports:
        limits.append("may decline other calls")
    if kernel.numerics:
        limits.append(str(kernel.numerics))
    if kernel.tolerance:
        limits.append(f"tolerance: rtol={kernel.tolerance.rtol:g}, atol={kernel.tolerance.atol:g}")
    if kernel.expected_failure is not None:
        limits.append(f"expected to fail: {kernel.expected_failure}")
    return limits


def _allowed(values: Collection[Any]) -> str:
    if isinstance(values, range):
        return str(values)
    return ", ".join(sorted(map(show, values), key=lambda text: (len(text), text)))


def _record(kernel: Kernel) -> dict[str, Any]:
    tensors, attrs = _left_out(kernel)
    return {
        "op": kernel.op,
        "backend": kernel.backend,
        "dtype": kernel.dtype,
        "variant": kernel.variant,
        "priority": kernel.priority,
        "limits": kernel.limits,
        "tensors_not_taken": tensors,
        "attrs_at_default_only": attrs,
        "may_decline": kernel.supports is not None,
        "numerics": kernel.numerics and asdict(kernel.numerics),
        "tolerance": kernel.tolerance and asdict(kernel.tolerance),
        "expected_failure": kernel.expected_failure,
        "source": kernel.source,
    }
