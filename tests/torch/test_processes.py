"""What can be tried only once in a process, or could end it."""

import sys

from tests.processes import ROOT, run, run_python


def test_the_slot_is_taken_on_request_and_only_if_it_is_free():
    done = run_python(
        """
        import torch, opyard.torch
        torch.utils.rename_privateuse1_backend("npu")
        opyard.torch.device("cpu")
        """,
        status=1,
    )
    assert "DeviceError: PyTorch has one slot for an outside device, and 'npu'" in done.stderr


def test_another_version_of_torch_or_none_is_refused(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.130.0'")
    refusal = run_python("import opyard.torch", tmp_path, status=1).stderr
    assert "tested with PyTorch 2.13 only, and this is 2.130.0" in refusal
    absent = "import sys; sys.modules['torch'] = None; import opyard.torch"
    assert 'pip install ".[torch]"' in run_python(absent, status=1).stderr


def test_ctrl_c_in_a_training_loop_is_survived():
    done = run_python(
        """
        import os, signal, threading, torch, opyard.torch
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = torch.nn.Sequential(*[torch.nn.Tanh()] * 30)
        x = torch.zeros(1, device=opyard.torch.device("numpy"), requires_grad=True)
        model(x).sum().backward()
        for _ in range(200):
            try:
                timer = threading.Timer(0.001, os.kill, (os.getpid(), signal.SIGINT))
                timer.start()
                while timer.is_alive():
                    model(x).sum().backward()
                timer.join()
            except KeyboardInterrupt:
                pass
        print(torch.autograd.grad(model(x).sum(), x)[0].item())
        """
    )
    assert done.stdout.strip() == "1.0"


def test_the_example():
    options = "--model", "distilbert/distilgpt2", "--tokens", 3
    done = run(sys.executable, ROOT / "examples/run_model.py", *options)
    assert "are those of PyTorch's CPU" in done.stdout
