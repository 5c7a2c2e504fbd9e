"""Frames never wait for the gallery, and expiry needs no frames."""

import os
import shutil
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest

from isoface import Recognizer
from isoface.gallery import Gallery, worker
from isoface.gallery.sqlite import connection as database
from isoface.pipeline import track_identifier
from isoface.recognition import adaptation
from support.frames import get_names, process_frames
from support.records import read_reference

HANG_TIMEOUT_SECONDS = 60  # ends a failing test; no passing test reaches it


@pytest.fixture
def path(tmp_path):
    return tmp_path / "people.db"


@pytest.fixture
def recognizer(path, rider):
    with Recognizer(gallery=path) as opened:
        opened.enroll("Rider", rider[0])
        yield opened


@contextmanager
def hold_write_lock(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield


@pytest.fixture
def forbid_waiting(monkeypatch):
    def fail_test(_):
        pytest.fail("a frame waited for the lock")

    monkeypatch.setattr(
        database, "time", type("Time", (), {"monotonic": time.monotonic, "sleep": fail_test})
    )


@pytest.fixture
def adaptation_ids(monkeypatch):
    """The person id of each adaptation that a frame has requested."""
    person_ids = []

    def record_request(gallery, person_id, *arguments):
        person_ids.append(person_id)
        adaptation.adapt_reference(gallery, person_id, *arguments)

    monkeypatch.setattr(track_identifier, "adapt_reference", record_request)
    return person_ids


@pytest.fixture
def statements(monkeypatch):
    """Traces all later connections: `log` has (thread, SQL), and `on_commit` runs in a COMMIT."""
    trace, connect = SimpleNamespace(log=[], on_commit=lambda: None), sqlite3.connect

    def record_statement(sql):
        trace.log.append((threading.current_thread(), sql))
        if sql == "COMMIT":
            trace.on_commit()

    def connect_with_trace(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(record_statement)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_with_trace)
    return trace


class Breakpoint:
    """Blocks the threads that call `pause` until `resume` is set."""

    def __init__(self):
        self.reached, self.resume, self.has_timed_out = threading.Event(), threading.Event(), False

    def pause(self):
        self.reached.set()
        self.has_timed_out |= not self.resume.wait(HANG_TIMEOUT_SECONDS)


@pytest.fixture
def pause_point(recognizer):
    yield (point := Breakpoint())
    point.resume.set()  # before `recognizer` closes
    assert not point.has_timed_out


def test_frames_retain_the_name_while_a_commit_is_blocked(
    statements, recognizer, rider, grace, pause_point
):
    recognizer.enroll("Grace", grace, expires=datetime.now(timezone.utc) + timedelta(hours=1))
    gallery, person_id = recognizer._gallery, recognizer.people()[0].person_id
    assert (detail := gallery.get_detail(person_id))
    statements.on_commit = pause_point.pause
    assert get_names(process_frames(recognizer, rider))[-1] == ["Rider"]
    assert pause_point.reached.wait(HANG_TIMEOUT_SECONDS)
    gallery._store._clock = lambda: datetime.now(timezone.utc) + timedelta(hours=2)
    assert get_names(process_frames(recognizer, rider[:-9:-1], len(rider))) == [["Rider"]] * 8
    assert gallery.index.names == ("Rider",)
    assert gallery.get_detail(person_id) is detail
    assert not pause_point.has_timed_out
    pause_point.resume.set()
    assert recognizer.people()[0].has_learned
    assert gallery.get_detail(person_id) is detail


def test_frame_thread_executes_no_write(statements, recognizer, path, rider, grace):
    recognizer._idle_task.stop()  # so that a frame triggers each write
    recognizer.enroll("Visitor", grace, expires=datetime.now(timezone.utc) + timedelta(hours=1))
    gallery = recognizer._gallery
    statements.log.clear()
    process_frames(recognizer, rider)
    gallery.flush()
    assert gallery.index.learned["crop"].any()
    gallery._store._clock = lambda: datetime.now(timezone.utc) + timedelta(hours=2)
    process_frames(recognizer, rider[-1:], len(rider))
    gallery.flush()
    assert b"Visitor" not in path.read_bytes()
    path.unlink()
    assert get_names(process_frames(recognizer, rider[-1:], len(rider) + 1)) == [[None]]
    gallery.flush()
    assert path.stat().st_size
    frame_statements = {
        sql for thread, sql in statements.log if thread is threading.current_thread()
    }
    assert {sql for sql in frame_statements if not sql.startswith("SELECT")} == {
        "BEGIN",
        "ROLLBACK",
    }


@pytest.mark.parametrize("command", ["forget", "drop_learned"])
def test_erasure_after_a_queued_adaptation_leaves_nothing(
    recognizer, path, rider, pause_point, monkeypatch, command
):
    merge, wait = adaptation.merge_sample_sets, worker.wait
    monkeypatch.setattr(
        adaptation, "merge_sample_sets", lambda *args: pause_point.pause() or merge(*args)
    )
    person_id = recognizer.people()[0].person_id
    process_frames(recognizer, rider)
    assert pause_point.reached.wait(HANG_TIMEOUT_SECONDS)
    # The adaptation resumes when the command waits for it, or else after the command.
    monkeypatch.setattr(worker, "wait", lambda futures: pause_point.resume.set() or wait(futures))
    getattr(recognizer, command)("Rider")
    pause_point.resume.set()
    erased_bytes = path.read_bytes()
    recognizer.close()
    assert path.read_bytes() == erased_bytes
    with Gallery(path) as gallery:
        assert read_reference(gallery, person_id, learned=True) is None
    assert (person_id.encode() in erased_bytes) == (command == "drop_learned")


def test_frames_and_commands_recover_from_a_locked_file(
    recognizer, path, rider, caplog, adaptation_ids
):
    gallery, [person] = recognizer._gallery, recognizer.people()
    with ThreadPoolExecutor(1) as pool, hold_write_lock(path):
        rename_future = pool.submit(recognizer.rename, "Rider", "Passenger")
        for start in (0, 9000):
            assert get_names(process_frames(recognizer, rider, start))[-1] == ["Rider"]
            gallery.flush()
            recognizer.reset()
        assert len(adaptation_ids) == 2
        assert gallery.get_detail(person.person_id) == {}
        assert not rename_future.done()
    rename_future.result()
    assert caplog.text.count("not saved") == 1
    assert not recognizer.people()[0].has_learned
    assert get_names(process_frames(recognizer, rider, 18000))[-1] == ["Passenger"]
    assert recognizer.people()[0].has_learned


def test_frames_do_not_wait_when_adaptation_is_scheduled(
    recognizer, path, rider, forbid_waiting, adaptation_ids
):
    with hold_write_lock(path):
        assert get_names(process_frames(recognizer, rider))[-1] == ["Rider"]
        assert len(adaptation_ids) == 1
        recognizer._gallery.flush()
    assert not recognizer.people()[0].has_learned
    recognizer.reset()
    process_frames(recognizer, rider, 9000)
    assert recognizer.people()[0].has_learned


def test_frames_do_not_wait_for_a_replaced_file(recognizer, path, rider, forbid_waiting):
    os.replace(shutil.copy(path, path.with_name("copy")), path)  # noqa: PTH105
    deadline = (
        time.monotonic() + database.LOCK_TIMEOUT_SECONDS
    )  # SQLite's own busy handler must not wait either
    with hold_write_lock(path):
        assert get_names(process_frames(recognizer, rider[:4]))[-1] == [None]
    assert time.monotonic() < deadline
    assert get_names(process_frames(recognizer, rider[4:8], 4))[-1] == ["Rider"]


@pytest.mark.parametrize(
    "command",
    [
        lambda recognizer, _: recognizer.people(),
        lambda recognizer, _: recognizer.forget("Rider"),
        lambda recognizer, _: recognizer.rename("Rider", "Passenger"),
        lambda recognizer, _: recognizer.export_person("Rider"),
        lambda recognizer, image: recognizer.enroll("Grace", image),
    ],
    ids=["people", "forget", "rename", "export", "enroll"],
)
def test_frames_continue_while_a_command_waits(recognizer, path, rider, grace, command):
    with ThreadPoolExecutor(1) as pool:
        with hold_write_lock(path):
            future = pool.submit(command, recognizer, grace)
            time.sleep(0.3)
            assert get_names(process_frames(recognizer, rider[:6]))[-1] == ["Rider"]
            assert not future.done()
        future.result()


def test_expired_person_is_erased_while_no_frames_arrive(recognizer, path, grace):
    with Recognizer(gallery=path) as other:
        other.enroll("Visitor", grace, expires=datetime.now(timezone.utc) + timedelta(seconds=4))
    assert b"Visitor" in path.read_bytes()
    deadline = time.monotonic() + 30
    while b"Visitor" in path.read_bytes():
        assert time.monotonic() < deadline
        time.sleep(0.1)
