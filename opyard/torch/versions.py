"""The device stands on PyTorch's private interfaces, so it runs only where it has been tested."""

_TESTED = "2.13"
_ADVICE = 'Install it from a checkout of opyard with: pip install ".[torch]"'


def require_tested_torch() -> None:
    try:
        import torch
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ModuleNotFoundError(f"opyard.torch needs PyTorch. {_ADVICE}", name="torch") from None
    if not torch.__version__.startswith(f"{_TESTED}."):
        raise ImportError(
            f"opyard.torch has been tested with PyTorch {_TESTED} only, and this is "
            f"{torch.__version__}. {_ADVICE}"
        )
