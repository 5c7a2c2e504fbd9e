import json
from dataclasses import dataclass

import pytest

from isoface.cli import main
from isoface.media.images import save_image


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def messages(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def failed_with(self, text):
        """Whether it exited nonzero with empty stdout and one stderr line containing `text`."""
        return self.status != 0 and not self.out and self.err.count("\n") == 1 and text in self.err


@pytest.fixture
def isoface(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as system_exit:
            status = system_exit.code
        return CommandResult(status, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def image_dir(tmp_path_factory, astronaut, hopper):
    directory = tmp_path_factory.mktemp("images")
    save_image(directory / "eileen.png", astronaut)
    save_image(directory / "eileen-again.jpg", astronaut[:300, ::-1])
    save_image(directory / "grace.jpg", hopper)
    save_image(directory / "wall.png", 0 * astronaut)
    (directory / "broken.jpg").write_text("not an image")
    return directory
