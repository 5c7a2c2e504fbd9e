"""Multi-object tracking metrics of a Recognizer on composed scenes, through py-motmetrics."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import motmetrics

from common.scenes import GroundTruth, Scene
from isoface import Face, Recognizer

MIN_VISIBLE_FRACTION = 0.6  # a face that is more occluded is neither required nor penalized
MAX_DISTANCE = 0.5  # between the centers of a reported and a true face, in face heights


class TrackingMetrics(NamedTuple):
    idf1: float
    switch_count: int
    wrong_name_frame_count: int
    identified_fraction: float  # of the visible faces of enrolled people, over all frames
    frame_count: int


def _compute_distance(truth: GroundTruth, face: Face) -> float:
    """In face heights; NaN, which forbids the pair in py-motmetrics, beyond MAX_DISTANCE."""
    x0, y0, x1, y1 = face.box
    distance = math.dist(truth.center, ((x0 + x1) / 2, (y0 + y1) / 2)) / truth.face_height
    return distance if distance <= MAX_DISTANCE else math.nan


def _find_nearby_names(face: Face, truths: Iterable[GroundTruth]) -> set[str]:
    return {truth.name for truth in truths if not math.isnan(_compute_distance(truth, face))}


def evaluate_tracking(recognizer: Recognizer, scenes: Iterable[Scene]) -> TrackingMetrics:
    """A name is wrong unless some part of that person's face is visible at its position."""
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    enrolled = {person.name for person in recognizer.people()}
    object_ids: dict[tuple[int, str], int] = {}
    frame_count = wrong_count = identified_count = mated_count = 0
    for scene_index, scene in enumerate(scenes):
        recognizer.reset()
        for frame, timestamp, truths in scene.render_frames():
            faces = recognizer.process(frame, timestamp).faces
            drawn = [truth for truth in truths if truth.visible_fraction > 0]
            correct = {f.name for f in faces if f.name in _find_nearby_names(f, drawn)}
            required = [t for t in truths if t.visible_fraction >= MIN_VISIBLE_FRACTION]
            scored = [
                face
                for face in faces
                if _find_nearby_names(face, required) or not _find_nearby_names(face, drawn)
            ]
            accumulator.update(
                [object_ids.setdefault((scene_index, t.name), len(object_ids)) for t in required],
                [face.track_id for face in scored],
                [[_compute_distance(truth, face) for face in scored] for truth in required],
            )
            frame_count += 1
            wrong_count += any(face.name and face.name not in correct for face in faces)
            mated_count += sum(truth.name in enrolled for truth in required)
            identified_count += sum(truth.name in correct for truth in required)
    summary = motmetrics.metrics.create().compute(
        accumulator, metrics=["idf1", "num_switches"], return_dataframe=False
    )
    return TrackingMetrics(
        float(summary["idf1"]),
        int(summary["num_switches"]),
        wrong_count,
        identified_count / max(mated_count, 1),
        frame_count,
    )
