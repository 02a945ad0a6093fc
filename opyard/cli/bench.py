"""`opyard bench`."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from ..registry import as_device, dtype_name
from ..workloads import Measurement, Workload, bench
from ..workloads.costs import arithmetic, bytes_moved, sums_products
from ..workloads.entries import arguments_of
from .display import print_json, print_table, print_text
from .status import status_line


def run(options: Namespace) -> int:
    device, against = as_device(options.backend), as_device(options.against)
    workload = None if options.workload is None else Workload.load(options.workload)
    with status_line() as progress:
        results = bench(
            device,
            workload,
            against=against,
            ops=options.op,
            dtypes=options.dtype,
            seconds=options.seconds,
            progress=progress,
        )
    ok = bool(results) and not any(each.problem for each in results)
    if options.json:
        records = list(map(_record, results))
        print_json({"device": device, "against": against, "ok": ok, "results": records})
    elif results:
        _print_tables(results, f"time / {against}")
    else:
        print_text(f"{device}: no kernel matches, so nothing was timed")
    return 0 if ok else 1


def _print_tables(results: Sequence[Measurement], ratio: str) -> None:
    has_shares = any(each.share is not None for each in results)
    shares = ["calls", "share"] if has_shares else []
    headings = ["op", "dtype", "kernel", "time", "spread", "rate", ratio, *shares, "arguments"]
    print_table(headings, (_cells(each, has_shares) for each in results))
    if has_shares:
        print_text("\nAll the calls of each kernel:")
        print_table(["op", "dtype", "kernel", "time", ratio, *shares], _totals(results))
    for each in results:
        if each.problem:
            name, arguments = " ".join(_names(each)), arguments_of(each.call)
            print_text(f"\nNot timed: {name}, on {arguments}\n  {each.problem}")


def _names(each: Measurement) -> tuple[str, str, str]:
    kernel = each.kernel.label if each.kernel else "falls back"
    note = "" if each.chosen else " (not chosen)"
    return each.call.schema.name, dtype_name(each.call.dtype), kernel + note


def _cells(each: Measurement, has_shares: bool) -> list[str]:
    figures = ["not timed", "", "", ""]
    if timing := each.timing:
        spread = (timing.high - timing.low) / 2 / timing.median
        rate, unit = _rate(each, timing.median)
        figures = [_duration(timing.median), f"±{spread:.0%}", f"{_number(rate)} {unit}"]
        figures.append(_number(each.ratio))
    shares = [f"{each.count:,}", "" if each.share is None else f"{each.share:.1%}"]
    return [*_names(each), *figures, *(shares if has_shares else []), arguments_of(each.call)]


def _totals(results: Sequence[Measurement]) -> Iterator[list[str]]:
    groups: dict[tuple[str, ...], list[Measurement]] = defaultdict(list)
    for each in results:
        if each.share is not None:
            groups[_names(each)].append(each)
    shares = {names: sum(each.share or 0 for each in group) for names, group in groups.items()}
    for names, group in sorted(groups.items(), key=lambda item: -shares[item[0]]):
        ours = sum(each.count * each.timing.median for each in group if each.timing)
        theirs = sum(each.count * each.against.median for each in group if each.against)
        ratio = _number(ours / theirs if all(each.against for each in group) else None)
        count = sum(each.count for each in group)
        yield [*names, _duration(ours), ratio, f"{count:,}", f"{shares[names]:.1%}"]


def _rate(each: Measurement, seconds: float) -> tuple[float, str]:
    if sums_products(each.call):
        return arithmetic(each.call) / seconds / 1e9, "GFLOP/s"
    return bytes_moved(each.call) / seconds / 1e9, "GB/s"


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:,.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def _record(each: Measurement) -> dict[str, Any]:
    call, kernel = each.call, each.kernel
    rate, unit = _rate(each, each.timing.median) if each.timing else (None, None)
    return {
        "op": call.schema.name,
        "dtype": call.dtype,
        "backend": kernel and kernel.backend,
        "variant": kernel and kernel.variant,
        "chosen": each.chosen,
        "tensors": call.inputs,
        "attrs": call.attrs,
        "count": each.count,
        "seconds": each.timing and asdict(each.timing),
        "seconds_against": each.against and asdict(each.against),
        "ratio": each.ratio,
        "rate": rate,
        "unit": unit,
        "share": each.share,
        "problem": each.problem,
    }
