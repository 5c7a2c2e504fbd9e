import shutil
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

from isoface.media.images import save_image
from isoface.settings import get_default_gallery_path


def list_enrolled_names(isoface):
    return [person["name"] for person in isoface("people", "--json").messages]


def test_enroll_identify_and_forget(isoface, image_dir, tmp_path, monkeypatch):
    metadata = ["--consent", "signed form", "--expires", "30d"]
    enrolled = isoface(
        "enroll", "Zoë/李", image_dir / "eileen.png", *metadata, image_dir / "broken.jpg"
    )
    assert enrolled.status == 0
    assert "Enrolled Zoë/李 from 1 sample;" in enrolled.out
    assert "broken.jpg" in enrolled.err

    probe_paths = [image_dir / name for name in ("eileen-again.jpg", "grace.jpg", "wall.png")]
    face_lists = [
        message["faces"] for message in isoface("identify", *probe_paths, "--json").messages
    ]
    assert [[face["name"] for face in faces] for faces in face_lists] == [["Zoë/李"], [None], []]
    lines = isoface("identify", *probe_paths).out.splitlines()
    assert [line.split(": ")[1][:5] for line in lines] == ["Zoë/李", "unkno", "no fa"]

    monkeypatch.setenv("ISOFACE_MODELS", str(tmp_path))  # from here on, there are no models
    [person] = isoface("people", "--json").messages
    remaining = datetime.fromisoformat(person["expires"]) - datetime.now(timezone.utc)
    assert timedelta(days=29) < remaining <= timedelta(days=30)
    assert "signed form" in isoface("people").out
    assert isoface("forget", "Zoë/李", "--learned").status == 0
    assert list_enrolled_names(isoface) == ["Zoë/李"]
    assert isoface("forget", "Zoë/李").out == "Forgot Zoë/李.\n"
    assert list_enrolled_names(isoface) == []


def test_directory_enrollment_skips_only_invalid_people(isoface, image_dir, tmp_path):
    for name, filename in [
        ("Eileen", "eileen.png"),
        ("Empty", "wall.png"),
        ("Grace H", "grace.jpg"),
    ]:
        (directory := tmp_path / "staff" / name).mkdir(parents=True)
        shutil.copy(image_dir / filename, directory / filename.upper())
        (directory / ".DS_Store").touch()
    result = isoface("enroll", "staff")
    assert result.status == 1
    assert "Skipped Empty" in result.err
    assert list_enrolled_names(isoface) == ["Eileen", "Grace H"]


def test_rejected_enrollment_leaves_gallery_unchanged(isoface, image_dir):
    isoface("enroll", "Grace", image_dir / "grace.jpg")
    original_bytes = get_default_gallery_path().read_bytes()
    assert isoface("enroll", "Ada", image_dir / "broken.jpg").failed_with("broken.jpg")
    assert isoface("enroll", "Ada", image_dir / "wall.png").failed_with("face")
    assert get_default_gallery_path().read_bytes() == original_bytes


def test_failed_first_command_creates_no_gallery(isoface, image_dir):
    assert isoface("enroll", "Ada", image_dir / "wall.png").failed_with("face")
    assert isoface("run", image_dir / "grace.jpg", "--save", "nowhere/x.mp4").status == 1
    assert not get_default_gallery_path().exists()


def test_invalid_consent_is_rejected_before_gallery_is_opened(isoface, image_dir):
    assert isoface("enroll", "Ada", image_dir / "grace.jpg", "--consent", "a\nb").failed_with(
        "note"
    )
    assert not get_default_gallery_path().exists()


def test_live_enrollment_fails_with_two_foreground_faces(isoface, hopper, tmp_path):
    for index in range(8):
        save_image(tmp_path / f"{index}.jpg", np.hstack([hopper, hopper[:, ::-1]])[::2, ::2])
    result = isoface("enroll", "Ada", "--source", tmp_path)
    assert result.status == 1
    assert "One person at a time" in result.err
    assert list_enrolled_names(isoface) == []


def test_read_only_commands_create_no_gallery(isoface, image_dir):
    assert isoface("people").status == 0
    assert isoface("forget", "Ada").failed_with("Ada")
    assert "unknown" in isoface("identify", image_dir / "grace.jpg").out
    assert isoface("run", image_dir / "grace.jpg", "--no-learn").status == 0
    assert isoface("doctor").status == 0
    assert not get_default_gallery_path().parent.exists()


def test_identify_continues_after_unreadable_image(isoface, image_dir):
    result = isoface("identify", image_dir / "broken.jpg", image_dir / "grace.jpg", "--json")
    assert (result.status, len(result.messages)) == (1, 1)
    assert "broken.jpg" in result.err


@pytest.mark.parametrize(
    ("filename", "is_same"), [("eileen-again.jpg", True), ("grace.jpg", False)]
)
def test_verify_exits_zero_for_match_and_non_match(filename, is_same, isoface, image_dir):
    result = isoface("verify", image_dir / "eileen.png", image_dir / filename, "--json")
    assert (result.status, result.messages[0]["same"]) == (0, is_same)
