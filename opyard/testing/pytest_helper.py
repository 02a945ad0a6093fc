"""The kit as pytest tests, one for each kernel."""

from collections.abc import Callable, Sequence
from typing import Any

from ..registry import Kernel, as_device
from .checking import check_kernel, chosen_kernels, named_index, one_for_each_function
from .report import Status, kernel_name


def kernel_tests(
    name: str,
    *,
    ops: Any = None,
    dtypes: Any = None,
    seed: int = 0,
    imports: Sequence[str] = (),
    stretch: bool = True,
) -> Callable[..., None]:
    """A test function with a parameter for each kernel: `test_chip = kernel_tests("chip")`.

    The arguments are those of `check_backend`. If no kernel matches, there is one test, and it
    fails.
    """
    import pytest  # only those who call this need it

    device = as_device(name)
    found = chosen_kernels(device, ops, dtypes)
    index, stretched = named_index(name), one_for_each_function(found)
    ids = [kernel_name(kernel) for kernel in found]

    @pytest.mark.parametrize("kernel", found or [None], ids=ids or ["no-kernels"])
    def test_kernel(kernel: Kernel | None, record_property: Callable[[str, str], None]) -> None:
        if kernel is None:
            pytest.fail(f"{device}: no kernel matches, so nothing was checked", pytrace=False)
        stretches = stretch and kernel in stretched
        result = check_kernel(kernel, index=index, seed=seed, imports=imports, stretch=stretches)
        for note in result.notes:
            record_property("note", note)
        if result.status is Status.EXPECTED_FAILURE:
            pytest.xfail(str(kernel.expected_failure))
        if not result.ok:
            pytest.fail(str(result), pytrace=False)

    return test_kernel
