"""ZeroMQ and HTTP in one process, through `isoface run --zmq --web`."""

import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from isoface import IsofaceError
from isoface.io.zmq import Client
from support.web_server import make_api_client, read_console_url

TIMEOUT_SECONDS = 60  # reached only by a failing test


@contextmanager
def start_run(address, gallery):
    command = [sys.executable, "-m", "isoface", "run", "--no-learn", "--gallery", gallery]
    command += ["--zmq-address", address, "--web-address", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            line = next(line for line in process.stderr if "The console is at" in line)
            with Client(address) as client, make_api_client(read_console_url(line)) as api:
                yield client, api
        finally:
            process.terminate()


@pytest.fixture
def clients(address, tmp_path):
    with start_run(address, tmp_path / "gallery.db") as zmq_and_http_clients:
        yield zmq_and_http_clients


def test_transports_share_one_event_sequence(clients, hopper):
    client, api = clients
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (event := client.event(0.1)) is None:
        assert time.monotonic() < deadline
        client.send_frame(hopper)
    replayed = api.get("/events").json()
    assert replayed == {"version": 1, "type": "events", **client._call_command("events")}
    assert (event.kind, client._run_id) == ("appeared", replayed["run"])
    assert [(e["sequence"], e["track_id"]) for e in replayed["events"]] == [(1, event.track_id)]


def test_second_live_enrollment_through_other_transport_is_rejected(clients):
    client, api = clients
    ticket = api.post("/enrollments/live", json={"name": "Ada"}).json()["ticket"]
    with pytest.raises(IsofaceError, match="Another enrollment"):
        client.enroll_live("Ben", lambda *_: None)
    api.delete(f"/enrollments/live/{ticket}")

    client._call_command("enroll_live", name="Ben")
    response = api.post("/enrollments/live", json={"name": "Ada"})
    assert response.status_code == 400
    assert "Another enrollment" in response.json()["error"]


def test_console_does_not_enable_zeromq_exports_or_textures(clients, hopper):
    client, api = clients
    person_id = client.enroll("Grace", hopper).person.person_id
    assert api.get(f"/people/{person_id}/export").content[:2] == b"PK"
    with pytest.raises(IsofaceError, match="--texture"):
        client.export_person("Grace")
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not ((result := client.result(0.1)) and result.faces):
        assert time.monotonic() < deadline
        client.send_frame(hopper)
    assert (result.faces[0].texture, result.faces[0].landmarks) == (None, None)
