import json
import pickle
import threading
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

import cv2
import numpy as np
import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

from isoface import Event, IsofaceError, Recognizer, Result
from isoface.archives.person import read_person
from isoface.io.zmq import Client, codec
from isoface.io.zmq.frame_source import decode_frame
from isoface.io.zmq.server import Server
from isoface.io.zmq.sockets import SocketFactory
from isoface.media.images import save_image
from isoface.pipeline import enrollment
from isoface.recognition import reference
from isoface.service import RecognizerService, event_log
from support.frames import process_frames

TIMEOUT_SECONDS = 20  # reached only by a failing test


@contextmanager
def open_raw_socket(socket_type, endpoint):
    """Open a socket without `Client`, as a program in another language would."""
    with zmq.Context() as context, context.socket(socket_type) as socket:
        socket.linger, socket.rcvtimeo = 0, 1000 * TIMEOUT_SECONDS
        socket.connect(endpoint)
        yield socket


def encode_header(**fields):
    return json.dumps({"version": 1, "type": "frame", **fields}).encode() + b"\n"


def make_appeared_events(track_ids):
    return [Event("appeared", track_id, 0.0) for track_id in track_ids]


def test_slow_subscriber_receives_latest_result_and_every_event(service, client):
    while client.result(0.02) is None:
        service.publish_result(Result(0, 0.0, [], []))
    for i in range(1, 3000):  # more than ZeroMQ's own queues hold
        service.publish_result(Result(i, 0.0, [], make_appeared_events([i])))
    assert [client.event(TIMEOUT_SECONDS).track_id for _ in range(2999)] == [*range(1, 3000)]
    service.publish_result(Result(3000, 0.0, [], []))
    client.people()  # a round trip, so that the last result has arrived
    assert client.result(TIMEOUT_SECONDS).frame_id == 3000
    assert client.result(0.05) is None
    assert client.event(0) is None


def test_events_are_delivered_after_late_connection_and_restart(serve, address):
    with Client(address) as client:
        assert client.event(0) is None
        for track_ids in ([1, 2, 3], [4, 5]):
            with serve(address) as service:
                service.publish_events(make_appeared_events(track_ids))
                assert [client.event(TIMEOUT_SECONDS).track_id for _ in track_ids] == track_ids


def test_sequence_gap_is_replayed_and_evicted_events_are_reported(serve, address, monkeypatch):
    monkeypatch.setattr(event_log, "MAX_RETAINED_EVENTS", 4)
    with serve(address) as service, Client(address) as client:

        def drop_events(track_ids):
            with monkeypatch.context() as outage:
                outage.setattr(service.server._events, "send", lambda _: None, raising=False)
                service.publish_events(make_appeared_events(track_ids))

        while not client._events.poll(20):  # until the subscription has arrived
            service.server._events.send(b"")
        while client._events.poll(20):
            client._events.recv()
        service.publish_events(make_appeared_events([1]))
        assert client.event(TIMEOUT_SECONDS).track_id == 1
        drop_events([2, 3])
        service.publish_events(make_appeared_events([4]))
        assert [client.event(TIMEOUT_SECONDS).track_id for _ in range(3)] == [2, 3, 4]
        drop_events(range(5, 12))
        with pytest.raises(IsofaceError, match="3 events"):
            client.event(TIMEOUT_SECONDS)
        assert [client.event(TIMEOUT_SECONDS).track_id for _ in range(4)] == [8, 9, 10, 11]


def test_event_log_stores_no_names_and_filters_old_events(recognizer, hopper):
    log, person = event_log.EventLog(), recognizer.enroll("Grace", hopper).person
    assert (
        log.append_event(Event("recognized", 1, 0.0, "Grace", person.person_id))["name"] == "Grace"
    )

    def replay_identities(**fields):
        events = log.replay_events(event_log.ReplayRequest(**fields), recognizer.people)["events"]
        return [(event["name"], event["person_id"]) for event in events]

    assert replay_identities() == [("Grace", person.person_id)]
    assert replay_identities(within=-1) == replay_identities(after=1) == []
    recognizer.forget("Grace")
    assert replay_identities(run="another", after=1) == [(None, None)]
    assert "Grace" not in repr(vars(log))


def test_command_burst_is_not_dropped(service, address):
    with open_raw_socket(zmq.DEALER, f"{address}/commands.sock") as socket:
        for i in range(200):
            request = {"version": 1, "type": "forget", "name": f"n{i}x"}
            socket.send_multipart([b"", json.dumps(request).encode()])
        for i in range(200):
            assert f"n{i}x" in json.loads(socket.recv_multipart()[1])["error"]


def test_file_array_and_zeromq_inputs_have_equal_embeddings(
    service, client, address, recognizer, hopper, tmp_path
):
    def compute_embedding(image):
        return recognizer.template(image).probe.crop_embedding

    for path in (tmp_path / "a.png", tmp_path / "a.jpg"):
        save_image(path, hopper)
        client.send_frame(path.read_bytes())
        np.testing.assert_array_equal(
            compute_embedding(next(service.frames).image), compute_embedding(path)
        )
    expected = compute_embedding(tmp_path / "a.png")
    np.testing.assert_array_equal(compute_embedding(hopper), expected)
    client.send_frame(hopper, np.float32(2.5))
    frame = next(service.frames)
    assert frame.timestamp == 2.5
    np.testing.assert_array_equal(compute_embedding(frame.image), expected)
    with open_raw_socket(zmq.PUSH, f"{address}/frames.sock") as socket:
        socket.send(
            encode_header(encoding="rgb8", width=512, height=600) + hopper[..., ::-1].tobytes()
        )
        np.testing.assert_array_equal(compute_embedding(next(service.frames).image), expected)
    assert not np.allclose(compute_embedding(hopper[..., ::-1]), expected, atol=0.01)


def test_only_latest_frame_is_read_and_invalid_frame_is_skipped(service, address, caplog):
    with open_raw_socket(zmq.PUSH, f"{address}/frames.sock") as socket:
        frames = [
            encode_header(encoding="mono8", width=1, height=1, timestamp=i) + b"a"
            for i in range(50)
        ]
        for frame in frames:
            socket.send(frame)
        while [bytes(data) for data, _ in service.source._latest_message.copy()] != frames[-1:]:
            time.sleep(0.01)
        assert next(service.frames).timestamp == 49

        def send_invalid_then_valid_frame():
            socket.send_multipart([encode_header(encoding="jpeg"), b"in a part of its own"])
            while "Skipped a frame" not in caplog.text:
                time.sleep(0.01)
            socket.send(frames[7])

        (sender := threading.Thread(target=send_invalid_then_valid_frame, daemon=True)).start()
        assert next(service.frames).timestamp == 7
        sender.join()


VALUES = st.none() | st.integers() | st.floats() | st.sampled_from([1, 2, "mono8", "jpeg", []])
FIELDS = st.dictionaries(st.sampled_from(["width", "height", "step", "timestamp", "x"]), VALUES)


@settings(derandomize=True, deadline=None)
@given(FIELDS, VALUES, st.binary(max_size=2))
def test_arbitrary_frame_is_decoded_or_rejected(fields, encoding, data):
    line = encode_header(**{"width": 1, "height": 1, "encoding": encoding} | fields)
    try:
        frame = decode_frame(memoryview(line + data), 0.0)
    except IsofaceError:
        return
    assert frame.image.shape[2] == 3
    assert np.isfinite(frame.timestamp)


def test_invalid_request_returns_error_and_next_request_succeeds(
    service, address, recognizer, monkeypatch
):
    monkeypatch.setattr(recognizer, "drop_learned", lambda _: 1 / 0)
    with open_raw_socket(zmq.REQ, f"{address}/commands.sock") as socket:
        for request, expected_error in [
            (pickle.dumps({"version": 1, "type": "people"}), "JSON object"),
            (b"[" * 50_000, "JSON object"),
            (b" " * 70_000, "over the limit"),
            (b'{"version": 2, "type": "people"}', "version 1"),
            (b'{"version": 1, "type": "events", "after": -1}', "'after'"),
            (b'{"version": 1, "type": "drop_learned", "name": "Ada"}', "server log"),
        ]:
            socket.send(request)
            assert expected_error in socket.recv_json()["error"]
        socket.send_json({"version": 1, "type": "people"})
        assert socket.recv_json() == {"version": 1, "type": "people", "people": []}


def test_oversized_message_is_rejected(client, address):
    oversized_data = bytes(codec.MAX_MESSAGE_BYTES + 1)
    with pytest.raises(IsofaceError, match="over the limit"):
        client.send_frame(oversized_data)
    with (
        open_raw_socket(zmq.PUSH, f"{address}/frames.sock") as socket,
        socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor,
    ):
        socket.send(oversized_data, copy=False)
        assert monitor.poll(1000 * TIMEOUT_SECONDS)
        socket.disable_monitor()
    assert client.people() == []


def test_message_with_too_many_parts_is_rejected_atomically(service, address):
    request = b'{"version": 1, "type": "people"}'
    with open_raw_socket(zmq.REQ, f"{address}/commands.sock") as socket:
        socket.send_multipart([request] * 5000)
        assert "up to 100" in socket.recv_json()["error"]
        socket.send(request)
        assert socket.recv_json()["people"] == []


def test_merge_succeeds_and_export_requires_texture_option(serve, address, recognizer, hopper):
    with serve(address), Client(address) as client:
        expires = datetime.now() + timedelta(days=1)  # noqa: DTZ005
        client.enroll("Grace", hopper, consent="signed", expires=expires)
        grace = client.enroll("Grace", hopper, clear_consent=True, expires="never").person
        assert (grace.consent, grace.expires) == (None, None)
        with pytest.raises(IsofaceError, match="matches the enrolled 'Grace'"):
            client.enroll("Hopper", hopper)
        client.enroll("Hopper", hopper, force=True, expires=expires)
        assert [client.merge("Hopper", "Grace", ignore_expiry=True)] == client.people()
        with pytest.raises(IsofaceError, match="--texture"):
            client.export_person("Grace")
    with serve(address, texture=True), Client(address) as client:
        assert [read_person(client.export_person("Grace")).person] == recognizer.people()


def test_track_is_identified_after_client_request(address, hopper):
    with (
        Recognizer(on_request=True) as recognizer,
        SocketFactory(address, serve=True) as sockets,
        Server(sockets, RecognizerService(recognizer, "a test")),
        Client(address) as client,
    ):
        client.enroll("Grace", hopper)
        [face] = process_frames(recognizer, [hopper] * 5)[-1].faces
        assert (face.name, face.reason) == (None, "not requested")
        with pytest.raises(IsofaceError, match="no track"):
            client.recognize(face.track_id + 1)
        client.recognize(face.track_id)
        assert process_frames(recognizer, [hopper], 5)[-1].faces[0].name == "Grace"


def test_image_decoding_and_reference_building_do_not_block_frames(
    client, recognizer, hopper, monkeypatch
):
    results = []

    def call_after_concurrent_frame(function, *arguments):
        frame_thread = threading.Thread(target=lambda: results.append(recognizer.process(hopper)))
        frame_thread.start()
        frame_thread.join(TIMEOUT_SECONDS)
        assert not frame_thread.is_alive()
        return function(*arguments)

    for module, name in [(enrollment, "load_image"), (reference, "embed_samples")]:
        monkeypatch.setattr(
            module, name, partial(call_after_concurrent_frame, getattr(module, name))
        )
    report = client.enroll("Grace", [hopper, b"junk", cv2.imencode(".jpg", hopper)[1].tobytes()])
    assert [rejection.source for rejection in report.refused] == ["image 2"]
    assert len(results) == 4


def test_timed_out_command_is_not_delivered_later(serve, address, recognizer, hopper):
    recognizer.enroll("Grace", hopper)
    with Client(address, timeout=0.5) as client:
        with pytest.raises(IsofaceError, match="No reply"):
            client.forget("Grace")
        client._timeout = TIMEOUT_SECONDS
        with serve(address):
            assert [person.name for person in client.people()] == ["Grace"]
