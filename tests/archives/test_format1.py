"""Backward compatibility: every later version must open these files of format 1."""

import shutil
from datetime import datetime, timezone

import pytest

from isoface import Recognizer
from isoface.cli import main
from isoface.gallery import Gallery
from support.archives import FORMAT_1
from support.records import read_reference

EXPECTED_METADATA = ("a public-domain portrait", datetime(2999, 1, 1, tzinfo=timezone.utc), True)


def assert_expected_people(recognizer, astronaut, hopper, expected_names):
    assert [recognizer.identify(image)[0].name for image in (astronaut, hopper)] == expected_names
    grace = recognizer.people()[-1]
    assert (grace.consent, grace.expires, grace.has_learned) == EXPECTED_METADATA
    assert grace.enrolled_at == datetime(2026, 1, 1, 12, tzinfo=timezone.utc)


@pytest.mark.parametrize("pack", ["standard", "classic"])
def test_gallery_opens_and_identifies_enrolled_people(pack, tmp_path, astronaut, hopper):
    copy = shutil.copy(FORMAT_1 / "gallery.sqlite", tmp_path)
    with Recognizer(gallery=copy, pack=pack, threads=1) as recognizer:
        assert_expected_people(recognizer, astronaut, hopper, ["Eileen Collins", "Grace Hopper"])


def test_only_enrolled_reference_gets_pose_dictionary(tmp_path):
    Recognizer(gallery=(copy := shutil.copy(FORMAT_1 / "gallery.sqlite", tmp_path))).close()
    with Gallery(copy) as gallery:
        grace = gallery.get_person("Grace Hopper").person_id
        enrolled, learned = (
            read_reference(gallery, grace, is_learned).features for is_learned in (False, True)
        )
    assert (set(enrolled.detail), learned.detail) == ({"views", "trust"}, {})
    assert all(
        learned.summary[stream] @ embedding > 0.7 for stream, embedding in enrolled.summary.items()
    )


def test_export_is_imported(recognizer, export, astronaut, hopper):
    recognizer.import_person(export)
    assert_expected_people(recognizer, astronaut, hopper, [None, "Grace Hopper"])


def test_backup_is_restored_while_recognizer_is_open(tmp_path, astronaut, hopper):
    with Recognizer(gallery=(path := tmp_path / "people.db"), threads=1) as recognizer:
        assert recognizer.identify(hopper)[0].name is None
        assert not main(["gallery", "restore", f"{FORMAT_1}/backup.zip", f"--gallery={path}"])
        assert_expected_people(recognizer, astronaut, hopper, ["Eileen Collins", "Grace Hopper"])
