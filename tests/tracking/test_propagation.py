"""Propagation by optical flow, and the tiled search."""

from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isoface import Recognizer
from isoface.detection.detectors import YuNet
from isoface.detection.landmarks import Landmarker
from isoface.media.sources import open_source
from isoface.recognition.embedder import Embedder
from isoface.tracking import tiled_search, tracker
from support.frames import compose_frame, process_frames


@pytest.fixture
def landmark_calls(monkeypatch):
    """One entry per face and landmark inference."""
    runs, measure = [], Landmarker.predict_landmarks

    def record_call(self, image, regions, *more, **options):
        runs.extend(regions)
        return measure(self, image, regions, *more, **options)

    monkeypatch.setattr(Landmarker, "predict_landmarks", record_call)
    return runs


@pytest.fixture
def detector_areas(monkeypatch):
    """The number of pixels in each input of the detector."""
    areas, propose = [], YuNet.propose_faces

    def record_call(self, image, min_score):
        areas.append(image.shape[0] * image.shape[1])
        return propose(self, image, min_score)

    monkeypatch.setattr(YuNet, "propose_faces", record_call)
    return areas


def test_flow_measures_a_known_movement(recognizer, eileen, landmark_calls):
    recognizer.enroll("Eileen", [eileen])
    landmark_calls.clear()
    frames = [
        compose_frame((eileen, 250 + 3 * i, 240 - i, 100 + 0.5 * i, 0.8 * i)) for i in range(30)
    ]
    faces = [result.faces[0] for result in process_frames(recognizer, frames)]
    assert len(landmark_calls) <= 12
    rolls = [face.roll - 0.8 * i for i, face in enumerate(faces)]
    sizes = [face.position[2] * (100 + 0.5 * i) for i, face in enumerate(faces)]
    assert np.ptp(rolls) < 2  # a pose that was held for four frames would be 3.2° behind
    assert np.ptp(sizes) < 0.06 * np.mean(sizes)
    assert np.diff([face.landmarks[:, 0].mean() for face in faces]) == pytest.approx(3, abs=1.5)


def test_flow_matches_landmark_inference_on_real_video(rider, monkeypatch):
    def measure_angles():
        with Recognizer() as recognizer:
            recognizer.enroll("Rider", [rider[0]])
            return np.array(
                [[r.faces[0].yaw, r.faces[0].pitch] for r in process_frames(recognizer, rider)]
            )

    with_flow = measure_angles()
    monkeypatch.setattr(tracker, "propagate_tracks", lambda *_: {})
    assert 0 < np.abs(with_flow - measure_angles()).mean() < 1.5


def test_low_confidence_faces_are_not_embedded_on_every_frame(recognizer, data_dir, monkeypatch):
    with open_source(data_dir / "video/face-demographics-walking.gif") as source:
        frames = [cv2.resize(frame.image, (1280, 720)) for frame in source]
    embedded_crops, crops = [], Embedder.compute_embeddings
    monkeypatch.setattr(
        Embedder, "compute_embeddings", lambda self, c: embedded_crops.extend(c) or crops(self, c)
    )
    results = process_frames(recognizer, frames)
    assert [{face.track_id for face in result.faces} for result in results[5:]] == [{1, 2}] * 30
    assert len(embedded_crops) < 24  # of 70 faces


@pytest.mark.parametrize("position", [(40, 40), (640, 360), (1240, 680)])
def test_small_face_in_static_scene_is_detected_within_interval(recognizer, eileen, position):
    background = compose_frame(size=(1280, 720))
    process_frames(recognizer, [background] * 32)
    after = process_frames(
        recognizer, [compose_frame((eileen, *position, 28), size=(1280, 720))] * 16, 32
    )
    assert len(after[-1].faces) == 1


def test_static_scene_search_is_reduced_and_distributed_over_frames(recognizer, detector_areas):
    background = compose_frame(size=(1920, 1080))
    process_frames(recognizer, [background])
    full_area, by_frame = sum(detector_areas), []
    for index in range(1, 106):
        detector_areas.clear()
        process_frames(recognizer, [background], index)
        by_frame.append(sum(detector_areas))
    assert max(by_frame) < full_area / 3
    assert 0.9 * full_area < sum(by_frame[30:]) < 2 * full_area  # five passes


@settings(derandomize=True, max_examples=200)
@given(st.integers(1, 9000), st.floats(0.01, 2.5))
def test_tiles_cover_the_frame_and_overlap_by_a_face(length, scale):
    spans = tiled_search._compute_spans(length, scale)
    assert (spans[0][0], sum(spans[-1])) == (0, length)
    for (start, size), (following, _) in pairwise(spans):
        assert (start + size - following + 1) * scale >= tiled_search.TILE_OVERLAP
