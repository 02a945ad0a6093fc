"""The kit as pytest tests, one for each kernel."""

from collections.abc import Callable, Sequence
from typing import Any

from ..registry import Kernel, as_device
from .checking import (
    check_kernel,
    check_runtime,
    chosen_kernels,
    named_index,
    one_for_each_function,
)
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

    The arguments are those of `check_backend`. If no kernel matches, a test fails. Unless `ops` or
    `dtypes` is given, one more test is for the runtime.
    """
    import pytest  # only those who call this need it

    device = as_device(name)
    found = chosen_kernels(device, ops, dtypes)
    index, stretched = named_index(name), one_for_each_function(found)
    ids = [kernel_name(kernel) for kernel in found]

    tested: list[Kernel | str | None] = [*found] or [None]
    ids = ids or ["no-kernels"]
    if device.runtime is not None and ops is None and dtypes is None:
        tested, ids = [*tested, name], [*ids, "runtime"]

    @pytest.mark.parametrize("kernel", tested, ids=ids)
    def test_kernel(
        kernel: Kernel | str | None, record_property: Callable[[str, str], None]
    ) -> None:
        if kernel is None:
            pytest.fail(f"{device}: no kernel matches, so nothing was checked", pytrace=False)
        if not isinstance(kernel, Kernel):
            if faults := [str(result) for result in check_runtime(name) if not result.ok]:
                pytest.fail("\n\n".join(faults), pytrace=False)
            return
        stretches = stretch and kernel in stretched
        result = check_kernel(kernel, index=index, seed=seed, imports=imports, stretch=stretches)
        for note in result.notes:
            record_property("note", note)
        if result.status is Status.EXPECTED_FAILURE:
            pytest.xfail(str(kernel.expected_failure))
        if not result.ok:
            pytest.fail(str(result), pytrace=False)

    return test_kernel
