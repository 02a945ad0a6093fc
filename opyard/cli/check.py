"""`opyard check`."""

from argparse import Namespace
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from ..testing import KernelResult, Report, check_backend, junit_xml
from ..testing.report import kernel_name
from ..workloads import Workload, WorkloadCases
from ..writing import whole_file
from .display import print_json, print_text, tracked
from .inputs import check_output_file, forget_input
from .status import status_line


def run(options: Namespace) -> int:
    if options.junit is not None:
        check_output_file(Path(options.junit))
        _require_earlier_report(Path(options.junit))
    report = _check(options)
    try:
        _print_report(report, options)
    finally:  # A closed pipe must not cost the file.
        if options.junit is not None:
            check_output_file(Path(options.junit))
            with whole_file(Path(options.junit)) as file:
                file.write(junit_xml(report).encode())
    return 0 if report.ok else 1


def _check(options: Namespace) -> Report:
    check = partial(
        check_backend,
        options.backend,
        ops=options.op,
        dtypes=options.dtype,
        seed=options.seed,
        imports=options.imports,
        isolated=True,
        timeout=options.timeout,
    )
    if options.workload is None:
        return check(progress=lambda kernels: tracked(kernels, kernel_name))
    workload = Workload.load(options.workload)
    with status_line() as progress:
        return check(cases=WorkloadCases(workload, options.backend, options.seed, progress))


def _require_earlier_report(path: Path) -> None:
    """Kernels run in another process, so any file but a report might be one that they read."""
    if not path.exists() or path.resolve().suffix.lower() == ".xml":
        return
    with path.open("rb") as file:
        start = file.read(1000)
    forget_input(path)
    if start and b"<testsuite" not in start:
        raise ValueError(f"{path} would overwrite a file that is no report; choose another output")


def _print_report(report: Report, options: Namespace) -> None:
    if options.json:
        totals = {"ok": report.ok, "count": report.count, "cases": report.cases}
        results = list(map(_record, report.results))
        details = {"kernels": results, "runtime": list(map(asdict, report.runtime))}
        print_json({"device": report.device, "seed": report.seed, **totals, **details})
    else:
        print_text(str(report))


def _record(result: KernelResult) -> dict[str, Any]:
    kernel, failure = result.kernel, result.failure
    return {
        "op": kernel.op,
        "backend": kernel.backend,
        "variant": kernel.variant,
        "dtype": kernel.dtype,
        "status": result.status,
        "cases": result.cases,
        "skipped": len(result.skipped),
        "tolerance": kernel.tolerance and asdict(kernel.tolerance),
        "numerics": kernel.numerics and asdict(kernel.numerics),
        "notes": result.notes,
        "failure": failure
        and {
            "case": str(failure.case),
            "message": failure.message,
            "reproducer": failure.reproducer,
        },
    }
