"""A long run with many unknown people, and one enrolled person whose reference is adapted."""

import itertools
import time
from collections import Counter
from contextlib import suppress

import cv2
import numpy as np

from isoface import IsofaceError, Recognizer
from isoface.media.images import list_images, load_image
from support.frames import FRAME_RATE
from support.process_resources import measure_resource_usage

SEQUENCE_FRAME_COUNT = 100
CROSSING_FRAME_COUNT = 30  # frames of each sequence that show the unknown person


def is_resident_present(sequence):
    return sequence % 20 < 2


def generate_frames(sequence, unknown_image, carphone):
    """VGA frames: a 250×250 image crosses the right half; the resident, if present, is left."""
    for frame_index in range(SEQUENCE_FRAME_COUNT):
        frame = np.full((480, 640, 3), 110, np.uint8)
        if is_resident_present(sequence):
            frame[100:340, :293] = cv2.resize(
                carphone[SEQUENCE_FRAME_COUNT - frame_index if sequence % 2 else frame_index],
                (293, 240),
            )
        if frame_index < CROSSING_FRAME_COUNT:
            x, y = 300 + 3 * frame_index, 40 + sequence * 37 % 180
            frame[y : y + 250, x : x + 250] = unknown_image
        yield frame


def test_memory_is_bounded_and_every_track_ends(
    soak_value, request, tmp_path, carphone, grace, eileen
):
    sequence_count = soak_value(6, 1000)
    if sequence_count > 6:
        directories = sorted((request.getfixturevalue("data_dir") / "lfw-unpaired").iterdir())
        unknown_images = (load_image(list_images(directory)[0]) for directory in directories)
        enrollment_paths = {
            directory.name: list_images(directory)[0] for directory in directories[-20:]
        }
    else:
        unknown_images = itertools.cycle(
            [cv2.resize(image, (250, 250)) for image in (grace, eileen)]
        )
        enrollment_paths = {}
    path, counts, usages = tmp_path / "people.db", Counter(), []
    with Recognizer(gallery=path, threads=1) as recognizer:
        recognizer.enroll("Resident", cv2.resize(carphone[0], (293, 240)))
        for name, image_path in enrollment_paths.items():
            with suppress(IsofaceError):  # some images contain several faces
                recognizer.enroll(name, image_path)
        start_time = time.process_time()
        for sequence, unknown_image in zip(range(sequence_count), unknown_images, strict=False):
            identities = set()
            for frame_index, frame in enumerate(generate_frames(sequence, unknown_image, carphone)):
                result = recognizer.process(
                    frame, (sequence * SEQUENCE_FRAME_COUNT + frame_index) / FRAME_RATE
                )
                counts.update(event.kind for event in result.events)
                identities |= {(face.name, face.box[0] < 293) for face in result.faces if face.name}
            counts["resident identified"] += (
                is_resident_present(sequence) and ("Resident", True) in identities
            )
            counts["false identifications"] += bool(identities - {("Resident", True)})
            if (sequence + 1) % soak_value(2, 100) == 0:
                usages.append(measure_resource_usage())
                print(
                    f"{(sequence + 1) * SEQUENCE_FRAME_COUNT} frames: {usages[-1]}, "
                    f"file {path.stat().st_size:,} B"
                )
        counts.update(event.kind for event in recognizer.reset())
        people = recognizer.people()
    print(f"{len(people)} people, {dict(counts)}, {time.process_time() - start_time:.0f} s of CPU")
    assert counts["appeared"] == counts["lost"] >= sequence_count
    assert counts["resident identified"] == sum(map(is_resident_present, range(sequence_count)))
    assert counts["false identifications"] <= sequence_count // 100
    assert [person.name for person in people if person.has_learned] == ["Resident"]
    baseline = usages[0]
    assert max(usage.resident_mb for usage in usages) < baseline.resident_mb + 10
    assert usages[-1].object_count < baseline.object_count + 1000
    assert {(usage.file_count, usage.thread_count) for usage in usages} == {
        (baseline.file_count, baseline.thread_count)
    }
