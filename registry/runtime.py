"""What a back end with memory of its own supplies."""

from typing import Protocol


class Runtime(Protocol):
    def device_count(self) -> int: ...
