import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from isoface.gallery import Gallery, cache, codec
from support.records import (
    make_builder,
    read_directory_bytes,
    read_reference,
    run_child_process,
)


def read_seeds(gallery, name):
    return [
        crop.yaw
        for crop in read_reference(gallery, gallery.get_person(name).person_id).samples.crops
    ]


def run_integrity_check(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA integrity_check").fetchone()[0]


def test_concurrent_enrollments_of_one_name_retain_all_samples(path):
    script = """
        print("ready")
        first = int(input())
        for seed in range(first, first + 20):
            gallery.enroll_person("Ada", make_builder(seed))
    """
    with run_child_process(path, script) as first, run_child_process(path, script) as second:
        assert first.stdout.readline() == second.stdout.readline() == "ready\n"
        print(0, file=first.stdin, flush=True)
        print(20, file=second.stdin, flush=True)
        assert first.wait() == second.wait() == 0
    with Gallery(path, "old") as gallery:
        assert sorted(read_seeds(gallery, "Ada")) == list(range(40))


@pytest.mark.parametrize(
    ("concurrent_change", "expected"),
    [
        (lambda other_gallery: other_gallery.enroll_person("Ada", make_builder(2)), [1, 2, 3]),
        (lambda other_gallery: other_gallery.forget_person("Ada"), [3]),
        (lambda other_gallery: other_gallery.rename_person("Ada", "Ida"), [3]),
    ],
)
def test_build_is_retried_after_concurrent_change(
    gallery, other_gallery, concurrent_change, expected
):
    gallery.enroll_person("Ada", make_builder(1))
    pending = [concurrent_change]

    def build_with_conflict(existing):
        if pending:
            pending.pop()(other_gallery)
        return make_builder(3)(existing)

    gallery.enroll_person("Ada", build_with_conflict)
    assert read_seeds(gallery, "Ada") == expected


def test_threads_share_one_gallery(gallery):
    done = threading.Event()

    def run_frame_loop():
        while not done.wait(0.0005):
            gallery.refresh()
            index = gallery.index
            assert all(len(matrix) == len(index.names) for matrix in index.enrolled.values())

    with ThreadPoolExecutor(4) as pool:
        loop_future = pool.submit(run_frame_loop)
        try:
            list(
                pool.map(
                    lambda seed: gallery.enroll_person(f"n{seed % 2}", make_builder(seed)),
                    range(20),
                )
            )
        finally:
            done.set()
        loop_future.result()
    assert sorted(read_seeds(gallery, "n0") + read_seeds(gallery, "n1")) == list(range(20))


def test_refresh_decodes_only_changed_person(gallery, other_gallery, monkeypatch):
    for seed in range(10):
        gallery.enroll_person(f"n{seed}", make_builder(seed))
    other_gallery.refresh()
    gallery.enroll_person("Ada", make_builder(10))
    gallery.forget_person("n3")
    decoded_blobs = []
    monkeypatch.setattr(
        cache, "unpack_arrays", lambda blob: decoded_blobs.append(blob) or codec.unpack_arrays(blob)
    )
    other_gallery.refresh()
    assert other_gallery.index.names == gallery.index.names
    assert len(decoded_blobs) == 1


@pytest.mark.parametrize("acknowledged_count", [1, 7])
def test_acknowledged_changes_survive_sigkill(path, acknowledged_count):
    script = """
        for seed in range(10_000):
            ada = gallery.enroll_person("Ada", make_builder(seed, size=64))
            print(seed)
            store_learned(gallery, ada.person_id, make_reference(seed, size=64))
    """
    with run_child_process(path, script) as process:
        lines = [process.stdout.readline() for _ in range(acknowledged_count)]
        process.kill()
        lines += process.stdout.readlines()
    with Gallery(path, "old") as gallery:
        assert read_seeds(gallery, "Ada") in (list(range(len(lines))), list(range(len(lines) + 1)))
    assert run_integrity_check(path) == "ok"


def test_sigkill_before_commit_rolls_back_change(gallery, path):
    ada = gallery.enroll_person("Ada", make_builder(1))
    gallery.enroll_person("Ben", make_builder(3, size=112))
    gallery.forget_person("Ben")  # a rollback would not restore these pages if they stayed free
    before, directory_before = path.read_bytes(), read_directory_bytes(path)
    script = """
        import os, signal
        from isoface.gallery.sqlite.transaction import Transaction
        Transaction.read_changes = lambda *_: os.kill(os.getpid(), signal.SIGKILL)  # before commit
        gallery.enroll_person("Ada", make_builder(2, size=800))  # exceeds SQLite's page cache
    """
    with run_child_process(path, script) as process:
        assert process.wait() == -signal.SIGKILL
    assert path.read_bytes() != before
    with Gallery(path, "old") as reopened:
        assert reopened.list_people() == [ada]
    assert read_directory_bytes(path) == directory_before


def test_open_truncates_trailing_bytes_of_interrupted_forget(gallery, path):
    ada = gallery.enroll_person("Ada", make_builder(1))
    gallery.enroll_person("Visitor", make_builder(2))
    before = path.read_bytes()
    gallery.forget_person("Visitor")
    path.write_bytes(path.read_bytes() + before[path.stat().st_size :])
    assert b"Visitor" in read_directory_bytes(path)
    with Gallery(path, "old") as reopened:
        assert reopened.list_people() == [ada]
    assert b"Visitor" not in read_directory_bytes(path)


def test_full_disk_rejects_change_and_retains_existing_data(gallery, path):
    gallery.enroll_person("Ada", make_builder(1))
    script = """
        import resource
        from isoface.errors import IsofaceError
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 8192, limits[1]))
        try:
            gallery.enroll_person("Ben", make_builder(2, size=112))
        except IsofaceError as error:
            print(error)
        print(store_learned(gallery, gallery.index.person_ids[0], make_reference(3, size=112)))
        gallery.refresh()
        print(*gallery.index.names, gallery.index.learned["crop"].any())
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        gallery.enroll_person("Cy", make_builder(4, size=112))
    """
    with run_child_process(path, script) as process:
        error, *rest = process.communicate()[0].splitlines()
    assert "free space" in error
    assert rest == ["False", "Ada False"]
    assert [person.name for person in gallery.list_people()] == ["Ada", "Cy"]
    assert run_integrity_check(path) == "ok"
