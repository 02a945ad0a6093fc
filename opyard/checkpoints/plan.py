"""Everything that is decided before the first byte is written."""

from dataclasses import dataclass, field
from typing import Any

from .steps import Step


@dataclass(frozen=True)
class Plan:
    """The steps and the new config, with what the report has to say about them."""

    steps: list[Step]
    config: dict[str, Any]
    group_size: int | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
