import shutil
from pathlib import Path

import pytest

from isoface.settings import get_default_gallery_path
from support.archives import FORMAT_1


@pytest.fixture
def gallery():
    """Eileen Collins and Grace Hopper, with embeddings that match no pack's model_id."""
    get_default_gallery_path().parent.mkdir(parents=True)
    return Path(shutil.copy(FORMAT_1 / "gallery.sqlite", get_default_gallery_path()))


def identify_names(isoface, image_dir, *options):
    result = isoface(
        "identify", image_dir / "eileen-again.jpg", image_dir / "grace.jpg", "--json", *options
    )
    return [message["faces"][0]["name"] for message in result.messages]


def test_export_import_merge_and_reembed_preserve_identities(isoface, image_dir, gallery):
    assert isoface("gallery", "import", FORMAT_1 / "person.zip").failed_with("gallery reembed")
    assert "Re-embedded 2 people" in isoface("gallery", "reembed").out
    assert "already" in isoface("gallery", "reembed").out
    assert identify_names(isoface, image_dir) == ["Eileen Collins", "Grace Hopper"]
    assert isoface("gallery", "export", "Grace Hopper", "grace.zip").status == 0
    other_gallery = ["--gallery", "other.db", "--pack", "classic"]
    assert "Imported Grace Hopper" in isoface("gallery", "import", "grace.zip", *other_gallery).out
    assert identify_names(isoface, image_dir, *other_gallery) == [None, "Grace Hopper"]

    assert isoface("gallery", "import", "grace.zip").failed_with("--as")
    duplicate = ("gallery", "import", "grace.zip", "--as", "Admiral")
    assert isoface(*duplicate).failed_with("matches the enrolled 'Grace Hopper'")
    assert "also matches" in isoface(*duplicate, "--force").err
    [check_result] = isoface("gallery", "check", "--json").messages
    assert [pair["names"] for pair in check_result["lookalikes"]] == [["Grace Hopper", "Admiral"]]
    assert isoface("gallery", "merge", "Eileen Collins", "Admiral").failed_with("do not verify")
    assert isoface("gallery", "merge", "Grace Hopper", "Admiral").status == 0
    assert isoface("gallery", "check").out == "The gallery is sound, and holds 2 people.\n"
    assert identify_names(isoface, image_dir) == ["Eileen Collins", "Admiral"]


def test_backup_export_rename_restore_and_check_need_no_models(
    isoface, gallery, tmp_path, monkeypatch
):
    monkeypatch.setenv("ISOFACE_MODELS", str(tmp_path))
    original_people = isoface("people", "--json").messages
    assert isoface("gallery", "backup", "all.zip").out == "Backed up 2 people to all.zip.\n"
    assert isoface("gallery", "export", "Grace Hopper", "one.zip").status == 0
    assert [Path(name).stat().st_mode & 0o777 for name in ("all.zip", "one.zip")] == [0o600] * 2
    assert isoface("gallery", "rename", "Eileen Collins", "Eileen").status == 0
    isoface("forget", "Grace Hopper")
    assert "Brought back: Grace Hopper" in isoface("gallery", "restore", "all.zip").out
    assert isoface("people", "--json").messages == original_people
    check_result = isoface("gallery", "check")
    assert check_result.status == 0
    assert "not compared" in check_result.err
    assert "chmod 600" in check_result.err


def test_corruption_fails_check_and_preserves_last_backup(isoface, gallery):
    isoface("gallery", "backup", "all.zip")
    valid_backup = Path("all.zip").read_bytes()
    gallery.write_bytes(gallery.read_bytes().replace(b"IHDR", b"IHDX", 1))
    check_result = isoface("gallery", "check")
    assert (check_result.status, check_result.out.count("is damaged")) == (1, 1)
    assert isoface("gallery", "backup", "all.zip", "--force").failed_with("no backup was made")
    assert [file.read_bytes() for file in Path().iterdir()] == [valid_backup]
    assert isoface("gallery", "restore", "all.zip").status == 0
    assert isoface("gallery", "check").status == 0


def test_invalid_arguments_are_rejected_without_writing(isoface, gallery):
    Path("existing.zip").write_text("user data")
    original_bytes = gallery.read_bytes()
    for arguments, expected_error in [
        (["export", "Grace", "Hopper", "grace.zip"], "export NAME FILE"),
        (["export", "Missing", "missing.zip"], "Missing"),
        (["backup", "existing.zip"], "--force"),
        (["backup", gallery, "--force"], "the gallery itself"),
        (["backup", ".", "--force"], "is a directory"),
        (["backup", "existing.zip/x.zip"], "Cannot write"),
        (["backup", "x.zip", "--gallery", "absent.db"], "no gallery"),
        (["restore", "absent.zip"], "Cannot read"),
        (["restore", "existing.zip", "--gallery", "absent.db"], "was not made by"),
        (["restore", FORMAT_1 / "backup.zip", "--merge"], "apply only to"),
        (["import", "existing.zip", "--gallery", "absent.db"], "was not made by"),
    ]:
        assert isoface("gallery", *arguments).failed_with(expected_error), arguments
    assert {file.name: file.read_text() for file in Path().iterdir()} == {
        "existing.zip": "user data"
    }
    assert gallery.read_bytes() == original_bytes
