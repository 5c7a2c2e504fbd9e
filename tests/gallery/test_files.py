import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from isoface.errors import IsofaceError
from isoface.gallery import Gallery
from support.records import HOUR, embed_new, make_builder, make_reference, store_learned


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(statement)
        connection.commit()


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


def flip_byte_in(path, pattern):
    data = bytearray(path.read_bytes())
    data[data.index(pattern) + 1] ^= 0x80
    path.write_bytes(data)


@pytest.mark.parametrize("exists_empty", [False, True])
def test_file_and_sidecars_have_mode_0600(tmp_path, exists_empty):
    path = tmp_path / "people.db"
    if exists_empty:
        path.touch(0o644)
    with Gallery(path, "old"), closing(sqlite3.connect(path)) as connection:
        connection.execute("UPDATE stamp SET model_id = 'other'")
        modes = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()}
    assert modes == {"people.db": 0o600, "people.db-journal": 0o600, "people.db-lock": 0o600}


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda path: path.write_text("Plain text\n" * 100), "not an isoface gallery"),
        (lambda path: path.write_text("x"), "not an isoface gallery"),
        (lambda path: execute_sql(path, "PRAGMA application_id = 0"), "not an isoface gallery"),
        (lambda path: execute_sql(path, "PRAGMA user_version = 2"), "upgrade isoface"),
        (lambda path: execute_sql(path, "DROP TABLE people"), "is corrupt"),
        (lambda path: os.truncate(path, 10_000), "is corrupt"),
        (lambda path: flip_byte_in(path, b"CREATE TABLE people"), "is corrupt"),
        (lambda path: flip_byte_in(path, b"2030-01-01"), "is corrupt"),
        (lambda path: flip_byte_in(path, b"normalized"), "is corrupt"),
    ],
)
def test_invalid_file_is_rejected_and_unchanged(gallery, path, corrupt, message):
    gallery.enroll_person("Ada", make_builder(1))
    gallery.close()
    corrupt(path)
    before = read_files(path.parent)
    with pytest.raises(IsofaceError, match=message):
        Gallery(path, "old")
    assert read_files(path.parent) == before


def test_unused_file_is_removed_when_its_creator_closes(path):
    with Gallery(path, "old"):
        Gallery(path, "old").close()
        assert path.exists()
    assert read_files(path.parent) == {}
    with Gallery(path, "old"), Gallery(path, "old") as other_gallery:
        other_gallery.enroll_person("Ada", make_builder(1))
    assert path.exists()


def test_enrollment_succeeds_after_creator_of_empty_file_closes(path):
    creator = Gallery(path, "old")
    with Gallery(path, "old") as gallery:
        creator.close()
        gallery.enroll_person("Ada", make_builder(1))
    with Gallery(path) as reopened:
        assert reopened.index.names == ("Ada",)


@pytest.mark.parametrize("replace_file", [os.replace, shutil.copyfile])
def test_refresh_reopens_replaced_file(gallery, path, tmp_path, replace_file):
    with Gallery(tmp_path / "other.db", "old") as other_gallery:
        other_gallery.enroll_person("Cy", make_builder(3))
    gallery.enroll_person("Ada", make_builder(1))
    gallery.enroll_person("Ben", make_builder(2))
    replace_file(tmp_path / "other.db", path)
    gallery.refresh()
    assert gallery.index.names == ("Cy",)
    path.unlink()
    gallery.refresh()
    assert gallery.index.names == ()


def test_write_ahead_log_of_unrecognized_database_is_not_replayed(tmp_path):
    live, crashed = tmp_path / "live", tmp_path / "crashed"
    live.mkdir()
    with closing(sqlite3.connect(live / "notes.db")) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
        shutil.copytree(live, crashed)
    before = read_files(crashed)
    with pytest.raises(IsofaceError, match="not an isoface gallery"):
        Gallery(crashed / "notes.db", "old")
    assert read_files(crashed) == before


def test_invalid_path_is_rejected(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "file" / "people.db"):
        with pytest.raises(IsofaceError, match=str(tmp_path)):
            Gallery(path)


def test_person_with_corrupt_image_can_be_forgotten(gallery, path):
    ada = gallery.enroll_person("Ada", make_builder(1))
    flip_byte_in(path, b"IDAT")
    with Gallery(path, "old") as reopened:
        with pytest.raises(IsofaceError, match="is corrupt"):
            reopened.read_samples(ada.person_id)
        reopened.forget_person("Ada")
        assert reopened.list_people() == []


@contextmanager
def create_read_only_copy(path, file_mode):
    user_id = os.geteuid()
    data = path.read_bytes()
    os.seteuid(user_id or 65534)  # root ignores file permissions
    try:
        with tempfile.TemporaryDirectory() as directory:
            copy = Path(directory) / "people.db"
            copy.write_bytes(data)
            copy.chmod(file_mode)
            copy.parent.chmod(0o500)
            yield copy
    finally:
        os.seteuid(user_id)


@pytest.mark.parametrize("file_mode", [0o400, 0o600])
def test_read_only_gallery_allows_reads(gallery, path, clock, caplog, file_mode):
    ada = gallery.enroll_person("Ada", make_builder(1))
    gallery.enroll_person("Visitor", make_builder(2), expires=clock.time + HOUR)
    clock.time += HOUR
    with (
        create_read_only_copy(path, file_mode) as copy,
        Gallery(copy, "old", now=clock) as read_only,
    ):
        for _ in range(3):
            read_only.refresh()
            assert not store_learned(read_only, ada.person_id, make_reference(3))
        assert read_only.index.names == ("Ada",)
        assert read_only.list_people() == [ada]
        assert "poses" in read_only.get_detail(ada.person_id)
        assert caplog.text.count("not saved") == caplog.text.count("not yet erased") == 1
        with pytest.raises(IsofaceError, match="permissions"):
            read_only.forget_person("Ada")
        with pytest.raises(IsofaceError, match="permissions"):
            Gallery(copy, "new", embed_new)
