"""`opyard probe`."""

import tempfile
from argparse import Namespace
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..checkpoints import Checkpoint, open_checkpoint
from ..porting import ProbeReport
from ..registry import as_device, current_device
from ..writing import check_output
from .display import print_json, print_text
from .inputs import check_output_file
from .status import status_line


def run(options: Namespace) -> int:
    device = as_device(options.device) if options.device else current_device()
    if not (find_spec("torch") and find_spec("transformers")):
        raise ValueError("it needs PyTorch and transformers: install opyard's extra 'probe'")
    _check_outputs(options)
    checkpoint = open_checkpoint(options.model)
    _check_outputs(options, checkpoint)
    with status_line() as progress:
        progress("loading the model")
        from ..torch.probing.pretrained import probe_pretrained

        report = probe_pretrained(
            checkpoint,
            device,
            dtype=options.dtype,
            batch=options.batch or (2 if options.train else 1),
            tokens=options.tokens,
            train=options.train,
            verify=options.verify,
            imports=options.imports,
            progress=progress,
        )
    try:
        _print_report(report, options)
    finally:  # A closed pipe must not cost the files.
        _check_outputs(options)
        if options.record is not None:
            report.workload.save(options.record)
        if options.timeline is not None:
            report.trace.save(options.timeline)
    return 0 if report.ok else 1


def _check_outputs(options: Namespace, checkpoint: Checkpoint | None = None) -> None:
    paths = [Path(name) for name in (options.record, options.timeline) if name is not None]
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("--record and --timeline name the same file")
    for path in paths:
        check_output_file(path)
        if checkpoint:
            check_output(path, {tensor.path for tensor in checkpoint.tensors.values()})


def _print_report(report: ProbeReport, options: Namespace) -> None:
    if options.json:
        print_json({"model": options.model, **_record(report)})
    elif report.fault:
        # It may be too long for a screen, and no file of the user's may be overwritten.
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", prefix="opyard_reproducer_", suffix=".py", delete=False
        ) as file:
            file.write(report.fault.reproducer)
        print_text(report.text(reproducer_at=file.name))
    else:
        print_text(report.text())


def _record(report: ProbeReport) -> dict[str, Any]:
    return {
        "device": report.device,
        "ok": report.ok,
        "complete": report.complete,
        "bytes_copied": report.trace.bytes_copied,
        "missing": list(map(asdict, report.missing)),
        "ported": list(map(asdict, report.ported)),
        "verified_calls": report.verified_calls,
        "fault": report.fault and asdict(report.fault),
        "outputs": list(map(asdict, report.outputs)),
    }
