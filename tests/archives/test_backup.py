import io
import os
import sqlite3
from contextlib import closing, suppress
from datetime import datetime, timedelta, timezone
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isoface import IsofaceError
from isoface.archives.backup import Backup, write_backup
from isoface.archives.restore import restore_backup
from isoface.gallery import Gallery, codec
from support.archives import (
    FORMAT_1,
    create_zip,
    embed_samples,
    make_full_size_reference,
    read_members,
    replace_manifest_field,
)
from support.records import read_directory_bytes, store_learned


@pytest.fixture
def path(tmp_path):
    return tmp_path / "people.db"


@pytest.fixture
def running_gallery(path):
    """Simulates a running recognizer, which has the gallery open for the entire test."""
    with Gallery(path, "old") as gallery:
        expires = datetime.now(timezone.utc) + timedelta(days=1)
        ada = gallery.enroll_person("Ada", lambda _: make_full_size_reference(1), "signed", expires)
        store_learned(gallery, ada.person_id, make_full_size_reference(2))
        gallery.enroll_person("Ben", lambda _: make_full_size_reference(3))
        gallery.enroll_person("Cy", lambda _: make_full_size_reference(4))
        yield gallery


@pytest.fixture
def backup(running_gallery, path):
    with Gallery(path) as gallery:
        write_backup(gallery, file := io.BytesIO())
    return file.getvalue()


def restore_from_bytes(data, path, get_embedder=None, force=False):
    return restore_backup(Backup(io.BytesIO(data), "The backup"), path, get_embedder, force=force)


def read_state(gallery):
    gallery.refresh()
    index = gallery.index
    return {
        person: (
            [matrices["crop"][row].tolist() for matrices in (index.enrolled, index.learned)],
            gallery.get_detail(person.person_id)["views"].tolist(),
        )
        for person in gallery.list_people()
        for row in [index.row_by_id[person.person_id]]
    }


def get_names(people):
    return [person.name for person in people]


def test_open_gallery_sees_restored_state(running_gallery, backup, path):
    before = read_state(running_gallery)
    running_gallery.drop_learned("Ada")
    running_gallery.rename_person("Ada", "Ida")
    running_gallery.forget_person("Cy")
    running_gallery.enroll_person("Ben", lambda _: make_full_size_reference(5))
    running_gallery.rename_person("Ben", "Ada")
    running_gallery.enroll_person("Unlisted", lambda _: make_full_size_reference(6))
    changed, on_disk = read_state(running_gallery), read_directory_bytes(path)
    with pytest.raises(IsofaceError, match="would erase Unlisted"):
        restore_from_bytes(backup, path)
    assert (read_state(running_gallery), read_directory_bytes(path)) == (changed, on_disk)
    result = restore_from_bytes(backup, path, force=True)
    assert (get_names(result.returned), get_names(result.erased)) == (["Cy"], ["Unlisted"])
    assert read_state(running_gallery) == before
    assert b"Unlisted" not in read_directory_bytes(path)


def test_identical_restore_retains_index_snapshot(running_gallery, backup, path):
    index = running_gallery.index
    restore_from_bytes(backup, path)
    running_gallery.refresh()
    assert running_gallery.index is index


def test_restore_to_new_file_skips_expired_people(running_gallery, backup, tmp_path):
    expired_backup = replace_manifest_field(backup, ["people", 0, "expires"], "2001-01-01T00:00Z")
    assert get_names(restore_from_bytes(expired_backup, tmp_path / "new.db").expired) == ["Ada"]
    running_gallery.forget_person("Ada")
    with Gallery(tmp_path / "new.db", "old") as new:
        assert read_state(new) == read_state(running_gallery)


def test_backup_of_different_model_is_reembedded_atomically(backup, path):
    def fail_on_cy(samples, learned):
        if samples.crops[0].yaw == 4:
            raise IsofaceError("out of memory")
        return embed_samples(samples, dimension=8)

    with Gallery(path, "new", partial(embed_samples, dimension=8), force_conversion=True) as new:
        before = read_state(new)
        new.forget_person("Ada")
        with pytest.raises(IsofaceError, match="memory"):
            restore_from_bytes(backup, path, {"new": fail_on_cy}.get)
        assert get_names(new.list_people()) == ["Ben", "Cy"]
        restore_from_bytes(backup, path, {"new": partial(embed_samples, dimension=8)}.get)
        assert read_state(new) == before


def test_failed_restore_is_rolled_back(running_gallery, backup, path, monkeypatch):
    running_gallery.forget_person("Ada")
    before, opened = read_directory_bytes(path), Backup(io.BytesIO(backup), "The backup")
    readable_people = {person: opened.read_person(person) for person in opened.people[:2]}
    monkeypatch.setattr(opened, "read_person", readable_people.__getitem__)
    with pytest.raises(KeyError):
        restore_backup(opened, path, None)
    assert read_directory_bytes(path) == before


def test_corrupt_person_is_reported_blocks_backup_and_is_restored(running_gallery, backup, path):
    before = read_state(running_gallery)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE records SET appearance = zeroblob(99) WHERE key = 2")
    with Gallery(path) as gallery:
        assert gallery.find_corrupt_people() == {"Ben": "a checksum does not match"}
        with pytest.raises(IsofaceError, match="Ben is corrupt"):
            write_backup(gallery, io.BytesIO())
    restore_from_bytes(backup, path)
    assert running_gallery.find_corrupt_people() == {}
    assert read_state(running_gallery) == before


def test_force_replaces_corrupt_gallery_but_not_unrecognized_file(running_gallery, backup, path):
    before = read_state(running_gallery)
    os.truncate(path, 20_000)
    with pytest.raises(IsofaceError, match="is corrupt and its people cannot be listed"):
        restore_from_bytes(backup, path)
    restore_from_bytes(backup, path, force=True)
    assert read_state(running_gallery) == before
    modes = {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}
    assert modes == {f"{path.name}{suffix}": 0o600 for suffix in ("", "-lock", "-reserve")}
    (text_file := path.with_name("notes.txt")).write_text("Plain text")
    with pytest.raises(IsofaceError, match="not an isoface gallery"):
        restore_from_bytes(backup, text_file, force=True)


def make_blob_replacer(column, blob):
    def replace_last_blob(backup):
        files = read_members(backup)
        return create_zip(files | {[name for name in files if name.endswith(column)][-1]: blob})

    return replace_last_blob


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda backup: backup[: len(backup) // 2], "incomplete"),
        (lambda backup: (FORMAT_1 / "person.zip").read_bytes(), "'isoface gallery backup'"),
        (lambda backup: (FORMAT_1 / "gallery.sqlite").read_bytes(), "was not made by"),
        (lambda backup: backup.replace(b'"Ben"', b'"Ken"'), "CRC"),
        (lambda backup: replace_manifest_field(backup, ["version"], 2), "upgrade"),
        (lambda backup: replace_manifest_field(backup, ["model_id"], None), "no model_id"),
        (lambda backup: replace_manifest_field(backup, ["people", 1, "name"], "Ada"), "twice"),
        (lambda backup: replace_manifest_field(backup, ["people", 1, "samples"], 2**70), "samples"),
        (make_blob_replacer("detail", None), "missing"),
        (make_blob_replacer("appearance", codec.pack_arrays({})), "missing"),
        (
            make_blob_replacer("summary", codec.pack_arrays({"crop": np.ones(3, "f4")})),
            "gallery's models",
        ),
        (
            make_blob_replacer("summary", codec.pack_arrays({"crop": np.full(16, np.nan, "f4")})),
            "finite",
        ),
        (
            make_blob_replacer("summary", codec.pack_arrays({"crop": np.array([None])})),
            "do not match the blob header",
        ),
    ],
)
def test_invalid_backup_is_rejected_without_changes(
    running_gallery, backup, path, corrupt, message
):
    running_gallery.forget_person("Ada")
    before = read_directory_bytes(path)
    with pytest.raises(IsofaceError, match=message):
        restore_from_bytes(corrupt(backup), path, force=True)
    assert read_directory_bytes(path) == before


def read_all_people(data):
    backup = Backup(io.BytesIO(data), "The backup")
    return backup.model_id, [*map(backup.read_person, backup.people)]


@settings(derandomize=True, deadline=None)
@given(st.integers(-1800, 100) | st.integers(0, 400_000), st.integers(1, 255))
def test_modified_byte_is_rejected_or_has_no_effect(offset, xor_mask):
    corrupted = bytearray(original := (FORMAT_1 / "backup.zip").read_bytes())
    corrupted[offset] ^= xor_mask
    with suppress(IsofaceError):
        assert read_all_people(corrupted) == read_all_people(original)
