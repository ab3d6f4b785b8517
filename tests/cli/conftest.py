import json
from typing import NamedTuple

import pytest

from tests.models import hawkes_table
from tppnri.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in a folder that holds events.csv."""
    monkeypatch.chdir(tmp_path)
    hawkes_table().to_csv("events.csv", index=False)

    def run(line, *more):
        try:
            status = main([*line.split(), *more])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run
