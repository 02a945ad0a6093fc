"""A whole run, and its JSON form."""

import json
import platform
from dataclasses import asdict, dataclass, field
from pathlib import Path

from llvmlite import binding

from .contenders import CORES, PEERS
from .goals import Outcome, Result
from .overheads import Overhead

_FORMAT_VERSION = 1


def this_machine() -> str:
    processor = f"{binding.get_host_cpu_name()} ({platform.machine()})"
    return f"{CORES} cores of {processor}, {platform.system()}, Python {platform.python_version()}"


@dataclass
class Run:
    """`borrowed` marks peers' times that came from another run, and are not fit to publish."""

    machine: str = field(default_factory=this_machine)
    seed: int | None = None
    tuned_malloc: bool = False
    borrowed: bool = False
    versions: dict[str, str] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    overheads: list[Overhead] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"version": _FORMAT_VERSION, **asdict(self)}, indent=1))

    @classmethod
    def load(cls, path: Path) -> "Run":
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict) or fields.pop("version", None) != _FORMAT_VERSION:
            raise ValueError(f"it is not version {_FORMAT_VERSION} of the benchmark's results")
        for result in fields["results"]:
            result["outcomes"] = {name: Outcome(**o) for name, o in result["outcomes"].items()}
        fields["results"] = [Result(**result) for result in fields["results"]]
        fields["overheads"] = [Overhead(*overhead) for overhead in fields["overheads"]]
        return cls(**fields)

    def borrow_peers(self, earlier: "Run") -> None:
        """Take the peers' outcomes from another run, for the rows that it has."""
        self.borrowed = True
        known = {result.name: result.outcomes for result in earlier.results}
        for result in self.results:
            outcomes = known.get(result.name, {})
            result.outcomes |= {name: outcomes[name] for name in PEERS if name in outcomes}
