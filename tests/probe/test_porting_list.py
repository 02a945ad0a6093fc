import pytest

import opyard as oy
from opyard.cli import status
from opyard.porting import porting_rows
from opyard.porting.signatures import kernel_stub
from opyard.workloads.standard import standard_calls
from tests.probe.programs import layer


def rows_on(chip):
    with oy.use_device(fallback="allow"), oy.trace() as log:
        layer(chip)
    return porting_rows(log, oy.as_device(chip))


def test_rows_share_out_the_model_and_the_costliest_comes_first(chip):
    oy.register_kernel("gather", chip, ["float32"])(lambda x, index: x[index])
    missing, ported = rows_on(chip)
    assert (missing[0].op, missing[0].calls, missing[0].share_of_calls) == ("linear", 3, 3 / 8)
    assert missing[0].shapes == ("x: float32[5, 24], weight: float32[301, 24]",)
    assert "needs matmul for float32" in missing[0].how
    assert [(row.op, row.how, row.share_of_bytes_copied) for row in ported] == [
        ("gather", "kernel", 0)
    ]
    assert sum(row.share_of_arithmetic for row in missing + ported) == pytest.approx(1)


def test_a_declined_call_gets_the_reason_and_a_signature_that_does_not_collide(chip):
    oy.register_kernel("linear", chip, ["float32"], supports=lambda x: "too narrow")(
        lambda x, weight: None
    )
    top = rows_on(chip)[0][0]
    assert "too narrow" in top.how
    exec(top.signature, {"oy": oy})
    assert {kernel.variant for kernel in oy.kernels("linear", chip)} == {None, "general"}


def test_every_signature_can_be_pasted_and_takes_its_call(chip):
    pasted = 0
    for kernel in oy.kernels(backend="numpy", dtype="float32"):
        for call in list(standard_calls(kernel))[:1]:
            exec(kernel_stub(call, oy.as_device(chip)), {"oy": oy})
            specs = call.schema.grouped(call.tensors)
            chosen = oy.explain(kernel.op, *specs, **call.attrs, device=chip).kernel
            assert chosen.backend == chip
            pasted += 1
    assert pasted > 60


def test_a_log_gets_a_line_of_progress_now_and_then(capsys, monkeypatch):
    clock = iter([0, 1, 6, 7, 12])
    monkeypatch.setattr(status, "monotonic", lambda: next(clock))
    with status.status_line() as show:
        for news in "abcd":
            show(news)
    assert capsys.readouterr().err == "[6 s] b\n[12 s] d\n"
