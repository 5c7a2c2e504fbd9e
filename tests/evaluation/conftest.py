import json
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from isoface.cli import main

if not (find_spec("sklearn") and find_spec("matplotlib")):
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture
def isoface(capsys):
    """Run a command in this process. With --json, `message` is its parsed output."""

    def run_command(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as system_exit:
            status = system_exit.code
        out, err = capsys.readouterr()
        message = json.loads(out) if out and "--json" in arguments else None
        return SimpleNamespace(status=status, out=out, err=err, message=message)

    return run_command
