import json
from contextlib import ExitStack
from types import SimpleNamespace

import cv2
import pytest

from isoface.cli import main
from isoface.media.images import save_image
from isoface.settings import Settings
from isoface_export.dataset.mapper import Mapper


@pytest.fixture
def isoface(capsys):
    """Runs a command in this process, with --json."""

    def run_command(*arguments):
        try:
            status = main([*map(str, arguments), "--json"])
        except SystemExit as error:
            status = error.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, result=out and json.loads(out), err=err)

    return run_command


@pytest.fixture(scope="session")
def portraits(astronaut, hopper):
    return {"eileen": astronaut[:256, 96:352], "grace": cv2.resize(hopper[:512], (256, 256))}


@pytest.fixture
def make_people(tmp_path, portraits):
    """Writes one directory per name, with `image_counts[name]` distinct images."""

    def make_directory(**image_counts):
        for name, image_count in image_counts.items():
            (tmp_path / "people" / name).mkdir(parents=True, exist_ok=True)
            for index in range(image_count):
                image = portraits[name][:, index % 8 :][index // 8 :]
                save_image(tmp_path / "people" / name / f"{index}.jpg", image)
        return tmp_path / "people"

    return make_directory


@pytest.fixture(scope="session")
def mapper():
    with ExitStack() as resources:
        yield Mapper(Settings.load(), resources)
