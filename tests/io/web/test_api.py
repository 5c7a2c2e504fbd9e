import base64
import gc
import io
import socket
import subprocess
import sys
import tempfile
import threading
import time
import weakref
import zipfile
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from isoface import messages
from isoface.io.web import preview
from isoface.io.web.routes import monitoring
from isoface.media.images import load_image
from isoface.service.metrics import FRAME_TIMEOUT_SECONDS, MetricsCollector
from support.frames import compose_frame, sort_left_to_right
from support.web_server import MARKUP, ConsoleServer, encode_jpeg, make_api_client, read_console_url

VIEW_REQUEST = "GET /api/view HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\r\n"


@pytest.fixture(scope="module")
def two_face_frame(eileen, grace):
    return compose_frame((eileen, 180, 240, 140), (grace, 460, 240, 140))


def validate_response(model, response):
    """Validate `response` against its OpenAPI `model`, with no extra fields; return its JSON."""
    fields = response if isinstance(response, dict) else response.json()
    model.model_validate(fields, extra="forbid")
    return fields


def test_view_contains_image_and_faces_of_same_frame(server, two_face_frame):
    large_frame = cv2.resize(two_face_frame, (1280, 960))
    server.publish_frame(large_frame, 5)
    view = validate_response(
        messages.View, server.get_while_publishing("/view?maps=true", large_frame)
    )
    image = load_image(base64.b64decode(view["picture"]))
    assert (view["width"], image.shape) == (1280, (720, 960, 3))
    assert cv2.absdiff(image, cv2.resize(large_frame, (960, 720))).mean() < 3
    for face, (nose, _, up, _), texture_map in zip(
        view["result"]["faces"], view["axes"], view["maps"], strict=True
    ):
        x0, y0, x1, y1 = face["box"]
        assert x0 < nose[0] < x1
        assert y0 < up[1] < nose[1] < y1
        assert texture_map["track_id"] == face["track_id"]
        assert 0.2 < texture_map["coverage"] < 0.9
    assert len(view["maps"]) == 2
    result = validate_response(messages.Result, server.get_while_publishing("/result", large_frame))
    assert not {"landmarks", "texture"} & result["faces"][0].keys()


def test_person_lifecycle_from_track_enrollment_to_deletion(server, two_face_frame, monkeypatch):
    api, track_id = (
        server.api,
        sort_left_to_right(server.publish_frame(two_face_frame, 8).faces)[1].track_id,
    )
    metadata = {"name": "Grâce", "consent": "asked", "expires": "2200-01-01T00:00:00Z"}
    report = api.post("/enrollments/track", json=metadata | {"track_id": track_id})
    person = validate_response(messages.Enrollment, report)["person"]
    assert (person["consent"], person["expires"]) == ("asked", "2200-01-01T00:00:00+00:00")
    assert [
        face.name for face in sort_left_to_right(server.publish_frame(two_face_frame, 5).faces)
    ] == [None, "Grâce"]
    path = f"/people/{person['person_id']}"
    assert validate_response(messages.Person, api.get(path)) == person
    validate_response(messages.Done, api.patch(path, json={"name": MARKUP}))
    validate_response(messages.Done, api.delete(f"{path}/learned"))
    assert validate_response(messages.Events, api.get("/events"))["events"][-1]["name"] == MARKUP
    assert api.get(f"{path}/head").content[:4] == b"glTF"
    exported = zipfile.ZipFile(io.BytesIO(api.get(f"{path}/export").content))
    assert any(name.endswith(".glb") for name in exported.namelist())

    assert MARKUP in str(server.get_while_publishing("/view", two_face_frame))
    validate_response(messages.Done, api.delete(path))
    with monkeypatch.context() as patch:
        patch.setattr(monitoring, "FRAME_TIMEOUT_SECONDS", 0.05)
        assert api.get("/view").status_code == 204  # no earlier frame is retained
    assert [api.get(path + part).status_code for part in ("", "/head", "/export")] == [404] * 3
    response_text = api.get("/events").text + api.get("/people").text
    response_text += (
        str(server.get_while_publishing("/view", two_face_frame)) + api.get("/events").text
    )
    assert "onerror" not in response_text
    assert person["person_id"] not in response_text


def test_live_enrollment_stores_only_requested_track(server, eileen, grace):
    api, eileen_frame = server.api, compose_frame((eileen, 320, 240, 140))

    def start_session(seconds=0.5):
        track_id = server.publish_frame(eileen_frame, 5).faces[0].track_id
        body = {"name": "Eileen", "track_id": track_id, "seconds": seconds}
        progress = validate_response(messages.Progress, api.post("/enrollments/live", json=body))
        return f"/enrollments/live/{progress['ticket']}"

    session_path = start_session()
    api.delete(session_path)
    server.publish_frame(eileen_frame, 20)
    assert api.post(session_path).status_code == 400
    session_path = start_session(seconds=20)
    grace_frame = compose_frame((grace, 320, 240, 140))  # at the same position
    while not any(event.kind == "lost" for event in server.publish_frame(grace_frame).events):
        pass
    assert "was lost" in api.post(session_path).json()["error"]
    assert not server.get_person_ids()
    session_path = start_session()
    server.publish_frame(grace_frame, 20)  # the time limit elapses while the track is occluded
    assert (
        validate_response(messages.Enrollment, api.post(session_path))["person"]["name"] == "Eileen"
    )
    assert [
        server.publish_frame(frame, 5).faces[0].name for frame in (grace_frame, eileen_frame)
    ] == [
        None,
        "Eileen",
    ]


def test_track_id_from_previous_run_is_rejected(server, two_face_frame):
    track_id = server.publish_frame(two_face_frame, 5).faces[0].track_id
    for path in ("/enrollments/track", "/enrollments/live", f"/tracks/{track_id}/recognize"):
        response = server.api.post(
            f"{path}?run=earlier", json={"name": "Ada", "track_id": track_id}
        )
        assert response.status_code == 409
    assert not server.get_person_ids()


def test_uploaded_images_are_enrolled_without_temporary_files(server, astronaut, monkeypatch):
    monkeypatch.delattr(tempfile, "TemporaryFile")
    files = [
        ("photos", ("a.txt", b"text")),
        ("photos", ("é.JPG", encode_jpeg(astronaut) + bytes(2**21))),
    ]
    response = server.api.post(
        "/enrollments/photos", data={"name": "李", "expires": ""}, files=files
    )
    report = validate_response(messages.Enrollment, response)
    assert (report["person"]["name"], report["accepted"]) == ("李", 1)
    assert [rejection["source"] for rejection in report["refused"]] == ["image 1"]


def test_people_can_be_searched_paginated_and_merged(server, astronaut, hopper):
    for name, image in [("Eileen", astronaut), ("Grace", hopper), ("E. Collins", astronaut)]:
        server.recognizer.enroll(name, image, force=True)

    def list_people(**query):
        body = validate_response(messages.People, server.api.get("/people", params=query))
        return body["total"], [person["name"] for person in body["people"]]

    def merge_into(into):
        return server.api.post(
            f"/people/{person_ids['E. Collins']}/merge", json={"into": person_ids[into]}
        )

    person_ids = server.get_person_ids()
    assert list_people(search="gRA") == (1, ["Grace"])
    assert list_people(offset=1, limit=1) == (3, ["Grace"])
    assert merge_into("Grace").status_code == 400
    assert validate_response(messages.Person, merge_into("Eileen"))["name"] == "Eileen"
    assert list_people() == (2, ["Grace", "Eileen"])


@pytest.mark.parametrize("server", [True], indirect=True)
def test_on_request_identifies_only_requested_track(server, two_face_frame, eileen, grace):
    server.recognizer.enroll("Eileen", eileen)
    server.recognizer.enroll("Grace", grace)
    left, right = sort_left_to_right(server.publish_frame(two_face_frame, 5).faces)
    assert left.reason == right.reason == "not requested"
    validate_response(messages.Done, server.api.post(f"/tracks/{right.track_id}/recognize"))
    assert [
        face.name for face in sort_left_to_right(server.publish_frame(two_face_frame, 5).faces)
    ] == [None, "Grace"]
    assert validate_response(messages.Health, server.api.get("/health"))["on_request"]


def test_events_are_filtered_by_after_and_latest(server, two_face_frame):
    server.publish_frame(two_face_frame, 3)
    server.console.service.publish_events(server.recognizer.reset())

    def get_sequences(query):
        return [event["sequence"] for event in server.api.get(f"/events?{query}").json()["events"]]

    assert get_sequences("") == get_sequences("after=3&run=earlier") == [1, 2, 3, 4]
    assert get_sequences("after=3") == get_sequences("after=3&latest=2") == [4]
    assert get_sequences("latest=2") == get_sequences("after=9&run=earlier&latest=2") == [3, 4]


def test_invalid_input_returns_4xx_with_error_message(server):
    api, json_headers = server.api, {"Content-Type": "application/json"}
    bodies = [b"", b"{", b"[]", b"\xff", b"[" * 50_000, b'{"name": "\\ud800"}', b'{"name": 5}']
    bodies += [b'{"name": "A", "\\ud800": 1}', b'{"name": "A", "self": 1}']
    bodies += [b'{"name": "A", "track_id": 99}', b'{"name": "A", "expires": "2001-01-01"}']
    responses = [
        api.post("/enrollments/live", content=body, headers=json_headers) for body in bodies
    ]
    responses += [
        api.post("/enrollments/photos", data={"name": "A", "photos": "a.jpg"}),
        api.post("/enrollments/photos", data={"name": "A"}, files={"photos": b""}),
        api.post("/enrollments/photos", data={"name": "A"}, files=[("photos", b"x")] * 101),
        api.post("/tracks/first/recognize"),
        api.get("/people?limit=-1"),
        api.put("/people"),
        api.get("/nothing"),
    ]
    for response in responses:
        assert 400 <= response.status_code < 500, response.request.content[:40]
        assert ";" in validate_response(messages.Error, response)["error"]


def test_every_route_is_documented_in_openapi(server):
    document = server.api.get("/openapi.json").json()
    for methods in document["paths"].values():
        for route in methods.values():
            assert route["description"]
            assert route["security"] == [{"HTTPBearer": []}]
            assert all(
                content["schema"] for content in route["responses"]["200"]["content"].values()
            )
            assert "422" not in route["responses"]
    assert "consent" in document["components"]["schemas"]["EnrollLive"]["properties"]


def test_only_requested_frames_are_encoded_and_none_is_retained(
    server, two_face_frame, monkeypatch
):
    created_frames, frame_class = [], preview.PreviewFrame
    monkeypatch.setattr(
        preview, "PreviewFrame", lambda *args: created_frames.append(1) or frame_class(*args)
    )
    frame = two_face_frame.copy()
    references = [weakref.ref(frame), weakref.ref(server.publish_frame(frame, 5))]
    del frame
    server.recognizer.reset()
    gc.collect()
    assert not created_frames
    assert [reference() is None for reference in references] == [True, True]

    with socket.create_connection(server.listener.socket.getsockname(), timeout=60) as stalled:
        stalled.sendall(VIEW_REQUEST.format(server.listener.token).encode())
        while not created_frames:
            server.publish_frame(two_face_frame)
        assert stalled.recv(12) == b"HTTP/1.1 200"  # the client then stops reading
        created_frames.clear()
        server.publish_frame(two_face_frame, 10)
        assert not created_frames
        assert (
            server.get_while_publishing("/view", np.zeros((1, 4000, 3), np.uint8))["width"] == 4000
        )


def test_stalled_client_does_not_block_shutdown(server, caplog):
    noise = np.random.default_rng(0).integers(0, 256, (960, 960, 3), np.uint8)
    result, second_server = server.publish_frame(noise), ConsoleServer(server.recognizer)
    with socket.create_connection(
        second_server.listener.socket.getsockname(), timeout=60
    ) as stalled:
        stalled.sendall(VIEW_REQUEST.format(second_server.listener.token).encode() * 100)
        for _ in range(60):  # far more than the socket buffers hold
            second_server.console.publish(result, noise)
            time.sleep(0.02)
        close_thread = threading.Thread(target=second_server.close, daemon=True)
        close_thread.start()
        close_thread.join(60)
        assert not close_thread.is_alive()
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_health_reports_camera_state_rate_and_latency():
    settings, pack = SimpleNamespace(on_request=False), SimpleNamespace(name="standard")
    fake = SimpleNamespace(stage_seconds={}, backend="cpu", pack=pack, settings=settings, time=0)
    metrics = MetricsCollector(fake, "camera 0", lambda: fake.time)

    def record_frames(frame_count, seconds_per_frame):
        for _ in range(frame_count):
            fake.time += 0.125
            fake.stage_seconds = {"fit": fake.stage_seconds.get("fit", 0) + seconds_per_frame}
            metrics.record_frame(100 + fake.time)
        report = validate_response(messages.Health, metrics.get_health())
        return report["camera"], report["rate"], report["stage_ms"], report["now"]

    assert record_frames(0, 0) == ("waiting", 0, {}, None)
    assert record_frames(16, 0.004) == ("live", 8, {"fit": 4}, 102)
    assert record_frames(16, 0.010) == ("live", 8, {"fit": 10}, 104)
    fake.time += FRAME_TIMEOUT_SECONDS + 1
    assert record_frames(0, 0) == ("silent", 0, {}, 108)


def test_run_command_serves_video_file_on_loopback(carphone_path):
    command = [sys.executable, "-m", "isoface", "run", carphone_path, "--web-address", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        line = next(line for line in process.stderr if "The console is at" in line)
        url, token_file = read_console_url(line), Path(line.split()[-1])
        assert token_file.read_text().strip() not in line
        assert token_file.stat().st_mode & 0o777 == 0o600
        assert url.startswith("http://127.0.0.1:")
        with make_api_client(url, verify=False) as api:
            assert api.get("/view").json()["width"] == 176
        assert process.stderr.read() == "Processed 120 frames.\n"
    assert process.returncode == 0
    assert not token_file.exists()


def test_startup_message_includes_token_on_terminal(server):
    terminal = SimpleNamespace(isatty=lambda: True)
    assert server.listener.format_startup_message(terminal).endswith(server.listener.url)


def test_unknown_fields_are_errors_and_change_nothing(server, astronaut, hopper):
    people = [
        server.recognizer.enroll(*arguments).person
        for arguments in (("E", astronaut), ("G", hopper))
    ]
    path, files = f"/people/{people[0].person_id}", {"photos": encode_jpeg(astronaut)}
    merge_body = {"into": people[1].person_id, "force": True}
    responses = {
        "expires": server.api.patch(path, json={"name": "Eileen", "expires": None}),
        "consent": server.api.patch(path, json={"name": "Eileen", "consent": "signed"}),
        "dry_run": server.api.post(f"{path}/merge", json=merge_body | {"dry_run": True}),
        "learned": server.api.delete(path, params={"learned": "true"}),
        "expiry": server.api.post(
            "/enrollments/photos", data={"name": "E", "expiry": "1"}, files=files
        ),
    }
    for field, response in responses.items():
        assert response.status_code == 400
        assert field in response.json()["error"]
    assert server.recognizer.people() == people


def test_upload_form_keeps_or_clears_metadata_and_forces_duplicate(server, astronaut):
    def post_enrollment(name="Eileen", **fields):
        files = {"photos": encode_jpeg(astronaut)}
        return server.api.post("/enrollments/photos", data={"name": name, **fields}, files=files)

    def get_metadata(response):
        return [response.json()["person"][key] for key in ("consent", "expires")]

    stored = ["signed", "2999-01-01T00:00:00+00:00"]
    assert get_metadata(post_enrollment(consent=stored[0], expires=stored[1])) == stored
    assert get_metadata(post_enrollment(consent="", expires="")) == stored
    assert get_metadata(post_enrollment(clear_consent="true", expires="never")) == [None, None]
    assert post_enrollment("Twin").status_code == 422
    assert post_enrollment("Twin", force="true").json()["lookalike"] == "Eileen"
