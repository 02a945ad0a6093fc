import json
from typing import NamedTuple

import pytest

from opyard.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Command:
    """Runs `opyard` in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *words, status=0):
        try:
            ended = main(list(map(str, words)))
        except SystemExit as stop:
            ended = stop.code
        outcome = Outcome(ended, *self.capsys.readouterr())
        assert ended == status, outcome
        return outcome

    def json(self, *words, status=0):
        return json.loads(self(*words, "--json", status=status).out)

    def refusal(self, *words):
        """The one line that a mistake gets."""
        outcome = self(*words, status=2)
        assert outcome.out == ""
        (line,) = outcome.err.splitlines()
        return line


@pytest.fixture
def opyard(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)
