"""`python -m soak.full_disk MOUNT_POINT CHANGE_COUNT`, on a small dedicated file system."""

import os
import random
import shutil
import sys
from collections import Counter
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path
from types import SimpleNamespace

import pytest

from isoface import IsofaceError, Recognizer
from isoface.cli import main
from isoface.cli.demo_assets import fetch_clip
from isoface.gallery import Gallery
from isoface.media.sources import open_source
from support.frames import get_names, process_frames
from support.gallery_writer import (
    COMMON_OPERATIONS,
    MODEL_ID,
    apply_change,
    assert_file_state,
    create_backup,
    generate_changes,
    read_tags,
)
from support.records import make_builder, make_reference, read_directory_bytes, store_learned


@contextmanager
def limit_free_space(mount_point, free_bytes):
    with (filler_path := mount_point / "filler").open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(mount_point).free - free_bytes)
    yield
    filler_path.unlink()


def assert_changes_are_atomic(mount_point, change_count):
    path, rng, counts = mount_point / "changes/people.db", random.Random(0), Counter()
    with Gallery(path, MODEL_ID) as gallery:
        for change, state in generate_changes(rng, {}, 3, ["enroll"]):  # noqa: B007
            apply_change(gallery, path, change)
        backup = create_backup(gallery), state
        for _ in range(change_count):
            [(change, next_state)] = generate_changes(
                rng, state, 1, (*COMMON_OPERATIONS, "restore"), backup
            )
            with limit_free_space(mount_point, max(0, rng.randrange(-100_000, 600_000))):
                try:
                    is_applied = apply_change(gallery, path, change)
                except IsofaceError as error:
                    is_applied, message = False, str(error)
                    assert "free space" in message, message
                state = next_state if is_applied else state
                assert read_tags(gallery) == state
                assert_file_state(path, state)
            counts["applied" if is_applied else "rejected"] += 1
    assert counts["applied"]
    assert counts["rejected"]
    print(dict(counts))
    shutil.rmtree(path.parent)


def assert_identification_continues(mount_point):
    with open_source(fetch_clip()) as source:
        clip = [frame.image.repeat(2, 0).repeat(2, 1) for frame in source]
    path = mount_point / "people.db"
    with limit_free_space(mount_point, 0), pytest.raises(IsofaceError, match="free space"):
        Recognizer(gallery=path)
    assert not path.exists()
    with Recognizer(gallery=path, threads=1) as recognizer:
        recognizer.enroll("Rider", clip[0])
        with limit_free_space(mount_point, 0):
            with pytest.raises(IsofaceError, match="free space"):
                recognizer.enroll("Rider", clip[60])
            for command in (["backup"], ["export", "Rider"]):
                assert (
                    main(["gallery", *command, f"{mount_point}/out.zip", f"--gallery={path}"]) == 1
                )
            assert (
                get_names(process_frames(recognizer, clip + clip[:60:-1]))[3:] == [["Rider"]] * 176
            )
            assert not recognizer.people()[0].has_learned
        recognizer.reset()
        process_frames(recognizer, clip + clip[:60:-1], 9000)
        assert [(person.samples, person.has_learned) for person in recognizer.people()] == [
            (1, True)
        ]
    assert {file.name for file in mount_point.iterdir()} == {path.name, f"{path.name}-reserve"}


def assert_erasure_succeeds(mount_point, has_reserve):
    """`has_reserve` is false for a 0.1.0 gallery whose disk was already full."""
    path, now = mount_point / "erasure/people.db", datetime.now(timezone.utc)
    clock = SimpleNamespace(now=now)
    with Gallery(path, "old", now=lambda: clock.now) as gallery:
        for seed, name in enumerate(("Forgotten", "Expired", "Retained", "Adapted")):
            expires = now + timedelta(days=1) if name == "Expired" else None
            person = gallery.enroll_person(name, make_builder(seed, size=224), expires=expires)
        store_learned(gallery, person.person_id, make_reference(9))
        statements = []
        gallery._store._store._database._connection.set_trace_callback(statements.append)
        for erase in (
            lambda: gallery.forget_person("Forgotten"),
            lambda: gallery.drop_learned("Adapted"),
            lambda: (setattr(clock, "now", now + timedelta(days=2)), gallery.refresh()),
        ):
            if not has_reserve:
                Path(f"{path}-reserve").unlink()
            with limit_free_space(mount_point, 0):
                erase()
                gallery.flush()
        memory_journal_count = statements.count("PRAGMA journal_mode = MEMORY")
        assert memory_journal_count == (0 if has_reserve else 3)
        assert [(p.name, p.has_learned) for p in gallery.list_people()] == [
            ("Retained", False),
            ("Adapted", False),
        ]
        assert not any(name in read_directory_bytes(path) for name in (b"Forgotten", b"Expired"))
        gallery.check_file()
        assert gallery.read_samples("Retained").enrolled.crops[0].yaw == 2
    with limit_free_space(mount_point, 0):
        assert main(["forget", "Retained", f"--gallery={path}"]) == 0
    shutil.rmtree(path.parent)


if __name__ == "__main__":
    assert_changes_are_atomic(Path(sys.argv[1]), int(sys.argv[2]))
    for has_reserve in (True, False):
        assert_erasure_succeeds(Path(sys.argv[1]), has_reserve)
    assert_identification_continues(Path(sys.argv[1]))
