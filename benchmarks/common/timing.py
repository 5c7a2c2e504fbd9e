"""Latency measurement of isoface and the baseline on the same frames."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from common.clips import FPS, Clip
from common.opencv_baseline import OpenCvBaseline
from isoface import Recognizer
from isoface.gallery import Gallery
from isoface.gallery.records import Crop, FeatureSet, Reference, SampleSet
from isoface.recognition.embedder import l2_normalize
from isoface.utils.array_types import FloatArray, ImageArray

BLOCK_FRAME_COUNT = 30  # the steps alternate in blocks, so that load drift affects them equally
Step = Callable[[int, ImageArray], Sequence[object]]  # (frame index, frame) to one entry per face


def compare_latency(
    steps: Sequence[Step], get_frame: Callable[[int], ImageArray], frame_count: int
) -> tuple[FloatArray, FloatArray]:
    """Returns CPU milliseconds and face counts, each of shape (len(steps), frame_count)."""
    times_ms, face_counts = np.zeros((2, len(steps), frame_count))
    for start in range(0, frame_count, BLOCK_FRAME_COUNT):
        frames = {
            i: get_frame(i) for i in range(start, min(start + BLOCK_FRAME_COUNT, frame_count))
        }
        for row, step in enumerate(steps):
            for i, frame in frames.items():
                before = time.process_time()
                face_counts[row, i] = len(step(i, frame))
                times_ms[row, i] = 1000 * (time.process_time() - before)
    return times_ms, face_counts


def make_recognizer(clips: Sequence[Clip], gallery: Path | None = None) -> Recognizer:
    recognizer = Recognizer(gallery=gallery, threads=1)
    for clip in clips:
        # Forced, because two clips may show the same person.
        recognizer.enroll(clip.name, [clip.enrollment_image], force=True)
    return recognizer


def make_baseline(clips: Sequence[Clip]) -> OpenCvBaseline:
    baseline = OpenCvBaseline()
    for clip in clips:
        baseline.enroll(clip.name, clip.enrollment_image)
    return baseline


def make_video_step(recognizer: Recognizer) -> Step:
    return lambda i, frame: recognizer.process(frame, i / FPS).faces


def make_large_gallery(clips: list[Clip], path: Path, person_count: int) -> Path:
    """Enrolls `clips`, then synthetic people with random embeddings, up to `person_count`."""
    with make_recognizer(clips, path) as recognizer:
        model_id = recognizer.model_id
    rng, blank = np.random.default_rng(0), np.zeros((224, 224, 4), np.uint8)
    crop = Crop(np.zeros((112, 112, 3), np.uint8), 0, 0, 1)
    samples = SampleSet((crop,), blank, np.zeros((468, 3), np.float32))

    def make_synthetic_reference(_: Reference | None) -> Reference:
        embeddings = l2_normalize(rng.standard_normal((23, 128), np.float32))
        summary = {"crop": embeddings[0], "normalized": embeddings[1]}
        return Reference(
            samples, FeatureSet(summary, {"views": embeddings[2:], "trust": embeddings[0, :1]})
        )

    with Gallery(path, model_id) as gallery:
        for index in range(person_count - len(clips)):
            gallery.enroll_person(f"person {index}", make_synthetic_reference)
    return path
