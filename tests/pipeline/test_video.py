import pickle
import tracemalloc
from contextlib import ExitStack

import cv2
import numpy as np
import pytest

from isoface import IsofaceError, Recognizer
from isoface.media.sources import open_source
from isoface.recognition.embedder import Embedder
from isoface.utils import thread_limits
from support.frames import (
    add_noise,
    collapse_runs,
    compose_frame,
    get_events,
    get_names,
    process_frames,
    sort_left_to_right,
)


def test_track_emits_three_events_and_keeps_one_identity(recognizer, carphone):
    recognizer.enroll("Rider", [carphone[0]])
    results = process_frames(recognizer, carphone[10:] + [np.full_like(carphone[0], 90)] * 35)
    assert get_events(results) == [
        ("appeared", 1, None),
        ("recognized", 1, "Rider"),
        ("lost", 1, "Rider"),
    ]
    assert collapse_runs(get_names(results)) == [["Rider"], []]
    assert len({result.faces[0].yaw for result in results[:110]}) == 110


def test_foreman_stays_identified_and_background_has_no_faces(recognizer, data_dir):
    with open_source(data_dir / "video/foreman.mp4") as source:
        frames = list(source)
    first_second = [recognizer.process(*frame) for frame in frames[:25]]
    recognizer.enroll_track("Foreman", first_second[-1].faces[0].track_id)
    recognizer.reset()
    results = [recognizer.process(*frame) for frame in frames[25:]]
    assert get_names(results[:155]) == [["Foreman"]] * 155
    assert len({result.faces[0].track_id for result in results[:155]}) == 1
    assert not any(result.faces for result in results[170:])


def test_result_can_be_pickled(recognizer, eileen):
    (face,) = pickle.loads(pickle.dumps(recognizer.process(eileen, 0))).faces
    assert face.texture[..., 3].any()


def test_closing_last_recognizer_restores_thread_pools(monkeypatch):
    # Other tests' long-lived fixtures hold the pools too.
    monkeypatch.setattr(thread_limits, "_active_limits", [])
    monkeypatch.setattr(thread_limits, "_restore_stack", ExitStack())
    before = cv2.getNumThreads()
    cv2.setNumThreads(3)
    first, second = Recognizer(), Recognizer()
    first.close()
    limited_count = cv2.getNumThreads()
    second.close()
    assert (limited_count, cv2.getNumThreads()) == (1, 3)
    cv2.setNumThreads(before)


def test_scene_cut_ends_track_immediately(recognizer, astronaut, hopper):
    results = process_frames(recognizer, [astronaut] * 3 + [hopper[:512]])
    assert get_events(results[3:]) == [("lost", 1, None), ("appeared", 2, None)]


def test_track_survives_short_occlusion(recognizer, rider):
    recognizer.enroll("Rider", [rider[0]])
    frames = [compose_frame((portrait, 200 + 4 * i, 240)) for i, portrait in enumerate(rider[:50])]
    for frame in frames[20:32]:
        frame[100:380, 180:440] = 40
    results = process_frames(recognizer, frames)
    assert collapse_runs(get_names(results)) == [["Rider"], [], ["Rider"]]
    assert {face.track_id for result in results for face in result.faces} == {1}


def test_crossing_faces_keep_their_tracks_and_identities(recognizer, eileen, grace):
    recognizer.enroll("Eileen", [eileen])
    recognizer.enroll("Grace", [grace])
    steps = range(0, 400, 10)
    results = process_frames(
        recognizer,
        [compose_frame((eileen, 120 + x, 240), (grace, 520 - x, 245, 110)) for x in steps],
    )
    first, last = (sort_left_to_right(results[i].faces) for i in (0, -1))
    assert [face.name for face in first] == ["Eileen", "Grace"]
    assert sum(len({"Eileen", "Grace"} & set(names)) == 2 for names in get_names(results)) >= 30
    assert [(f.track_id, f.name) for f in first] == [(f.track_id, f.name) for f in last[::-1]]
    for x, result in zip(steps, results, strict=True):
        for face in result.faces:
            true_x = {"Eileen": 120 + x, "Grace": 520 - x}.get(face.name)
            assert true_x is None or abs(face.landmarks[:, 0].mean() - true_x) < 35


def test_landmarks_track_a_full_rotation(recognizer, eileen):
    recognizer.enroll("Eileen", [eileen])
    results = process_frames(
        recognizer, [compose_frame((eileen, 320, 240, 100, r)) for r in range(0, 360, 8)]
    )
    assert get_names(results) == [["Eileen"]] * 45
    assert len(get_events(results)) == 2


def test_new_face_is_identified_within_three_frames(recognizer, eileen, rider):
    recognizer.enroll("Eileen", [eileen])
    for arrival in (4, 5, 6):
        recognizer.reset()
        process_frames(
            recognizer, [compose_frame((portrait, 150, 240)) for portrait in rider[:arrival]]
        )
        both = [
            compose_frame((portrait, 150, 240), (eileen, 480, 240))
            for portrait in rider[arrival:][:3]
        ]
        assert get_names(process_frames(recognizer, both, arrival))[-1] == [None, "Eileen"]


def test_identity_is_assigned_once_per_frame(recognizer, eileen):
    recognizer.enroll("Eileen", [eileen])
    frame = compose_frame((eileen, 150, 240), (eileen[:, ::-1], 480, 240))
    assert collapse_runs(get_names(process_frames(recognizer, [frame] * 10))) == [["Eileen", None]]


@pytest.mark.parametrize("streams", [None, "normalized"])
def test_face_is_identified_in_noisy_frames(streams, carphone, grace):
    rng = np.random.default_rng(0)
    with Recognizer(streams=streams) as recognizer:
        recognizer.enroll("Rider", [carphone[0]])
        recognizer.enroll("Grace", [grace])
        results = process_frames(
            recognizer, [add_noise(frame, 28, rng) for frame in carphone[30:55]]
        )
    assert get_names(results)[-1] == ["Rider"]


@pytest.mark.parametrize("covered", [range(8), range(45, 60)], ids=["from the start", "passing"])
def test_occluder_is_excluded_from_texture_map(rider, covered):
    def extract_chin(frames):
        with Recognizer() as recognizer:
            return (
                process_frames(recognizer, frames)[-1]
                .faces[0]
                .texture[140:180, 90:150, :3]
                .astype(int)
            )

    frames = [portrait.copy() for portrait in rider[:60]]
    for i in covered:
        cv2.circle(frames[i], (128, 158), 20, (150, 180, 235), -1)
    clean = extract_chin(rider[:60])
    single_frame_error = np.abs(extract_chin([frames[covered[0]]]) - clean).mean()
    assert np.abs(extract_chin(frames) - clean).mean() < single_frame_error / 5


def test_track_ids_are_never_reused(recognizer, eileen):
    process_frames(recognizer, [eileen])
    assert [(event.kind, event.track_id) for event in recognizer.reset()] == [("lost", 1)]
    assert process_frames(recognizer, [eileen])[0].faces[0].track_id == 2


def test_track_survives_timestamp_jumps_and_resolution_changes(recognizer, eileen):
    recognizer.enroll("Eileen", [eileen])
    small, large = (
        compose_frame((eileen, 320, 240)),
        compose_frame((eileen, 900, 400, 150), size=(1280, 720)),
    )
    frames = [(small, 1e9), (small, 1e9), (small, 3), (small, 8), (large, 8.1), (small, 8.2)]
    results = [recognizer.process(*frame) for frame in frames]
    assert get_names(results) == [["Eileen"]] * 6
    assert [kind for kind, *_ in get_events(results)] == ["appeared", "recognized"]
    next_day = recognizer.process(small, 90_000)
    assert [event.kind for event in next_day.events] == ["lost", "appeared", "recognized"]
    with pytest.raises(IsofaceError, match="timestamp"):
        recognizer.process(small, float("nan"))


@pytest.fixture
def batch_sizes(monkeypatch):
    """The number of images in each call of the embedder."""
    counts, embed = [], Embedder._run_network
    monkeypatch.setattr(
        Embedder, "_run_network", lambda self, p: counts.append(len(p)) or embed(self, p)
    )
    return counts


def test_static_face_is_rarely_embedded(recognizer, eileen, batch_sizes):
    recognizer.enroll("Eileen", [eileen])
    batch_sizes.clear()
    process_frames(recognizer, [eileen] * 90)
    assert 2 <= sum(batch_sizes) <= 5


def test_embeddings_per_frame_are_bounded_and_nearest_face_has_priority(eileen, grace, batch_sizes):
    rows = [(eileen, 50 + 80 * (i % 15), 70 + 110 * (i // 15), 50) for i in range(45)]
    frame = compose_frame(*rows, (grace, 640, 560, 150), size=(1280, 720))
    with Recognizer(max_faces=30) as recognizer:
        recognizer.enroll("Grace", [grace])
        for i in range(12):
            batch_sizes.clear()
            faces = recognizer.process(frame, i / 30).faces
            assert sum(batch_sizes) <= 5
            assert faces[0].name == "Grace"
    assert len(faces) == 30
    assert [face.status for face in faces[1:]] == ["unknown"] * 29


def test_ended_tracks_release_their_memory(recognizer, eileen, grace):
    def process_sequences(count):
        for _ in range(count):
            for frame in (eileen, eileen, grace, grace, np.zeros_like(grace)):
                recognizer.process(frame, next(frame_indices) * 0.55)
            for _ in range(2):
                recognizer.process(np.zeros_like(grace), next(frame_indices) * 0.55)
        return tracemalloc.get_traced_memory()[0]

    frame_indices = iter(range(10_000))
    tracemalloc.start()
    try:
        early, late = process_sequences(3), process_sequences(15)
    finally:
        tracemalloc.stop()
    assert late - early < 400_000  # one track's map alone is twice that


def test_texture_is_a_snapshot_of_its_frame(rider):
    with Recognizer() as recognizer:
        expected = recognizer.process(rider[0], 0).faces[0].texture
    with Recognizer() as recognizer:
        first, *_, last = (result.faces[0] for result in process_frames(recognizer, rider[:20]))
    assert np.array_equal(first.texture, expected)
    assert not np.array_equal(last.texture, expected)
