"""Cameras with disconnects, resolution changes and timestamp jumps."""

import itertools
import random

import pytest

from isoface import Recognizer
from isoface.media.sources import open_source
from support.frames import FRAME_RATE, compose_frame, get_events
from support.mjpeg_server import serve_mjpeg
from support.process_resources import measure_resource_usage

SIZES = [(640, 480), (320, 240), (1280, 720), (481, 641), (352, 288)]
MAX_FRAMES_TO_IDENTIFY = 20  # after a fault; a full detection runs within 15 frames


@pytest.fixture
def recognizer(eileen):
    with Recognizer(threads=1) as recognizer:
        recognizer.enroll("Eileen", eileen)
        yield recognizer


def compose_centered_frame(portrait, size):
    return compose_frame((portrait, size[0] // 2, size[1] // 2, size[1] // 3), size=size)


def assert_track_lifecycles(recognizer, all_events):
    """Each track starts with "appeared" and ends with "lost", and has only one of either."""
    all_events = all_events + [
        (event.kind, event.track_id, event.name) for event in recognizer.reset()
    ]
    for _, track_events in itertools.groupby(
        sorted(all_events, key=lambda e: e[1]), lambda e: e[1]
    ):
        first, *between, last = (kind for kind, *_ in track_events)
        assert (first, last) == ("appeared", "lost")
        assert set(between) <= {"recognized"}


def test_stream_reconnects_at_new_resolution_without_leaks(recognizer, eileen, soak_value):
    faults = itertools.islice(
        itertools.cycle(["hang up", "half a frame", "silence"]), soak_value(3, 99)
    )
    all_events, usages = [], []
    with (
        serve_mjpeg(
            lambda connection_index: compose_centered_frame(eileen, SIZES[connection_index % 5]),
            1 / FRAME_RATE,
        ) as camera,
        open_source(camera.url, timeout=2) as source,
    ):

        def is_identified(frame):
            result = recognizer.process(*frame)
            all_events.extend(get_events([result]))
            is_new = frame.image.shape[1::-1] == SIZES[camera.connections % 5] and not camera.fault
            return is_new and [face.name for face in result.faces] == ["Eileen"]

        for fault in [*faults, None]:
            assert any(map(is_identified, source.iter_frames(60)))
            usages.append(measure_resource_usage())
            camera.fault = fault
    assert_track_lifecycles(recognizer, all_events)
    early, late = usages[len(usages) // 4 : len(usages) // 2], usages[len(usages) // 2 :]
    maxima = [[max(values) for values in zip(*part, strict=True)] for part in (early, late)]
    print(f"{camera.connections} connections; maxima of the second quarter and last half: {maxima}")
    assert min(usage.file_count for usage in late) <= usages[0].file_count
    assert min(usage.thread_count for usage in late) <= usages[0].thread_count


CLOCK_JUMPS = {
    "back": lambda now, rng: now - rng.choice([0.01, 1, 3600]),
    "to zero": lambda now, rng: 0.0,
    "forward": lambda now, rng: now + rng.choice([0.7, 11, 86_400]),
    "to Unix time": lambda now, rng: 1.8e9,
}


def test_clock_jumps_and_resizes_cause_no_misidentification(recognizer, eileen, grace, soak_value):
    rng, now, size, all_events, latencies = random.Random(0), 0.0, SIZES[0], [], []
    for _ in range(soak_value(10, 500)):
        fault = rng.choice([*CLOCK_JUMPS, "size", "size", "degenerate frame"])
        if fault in CLOCK_JUMPS:
            now = CLOCK_JUMPS[fault](now, rng)
        elif fault == "size":
            size = rng.choice([candidate for candidate in SIZES if candidate != size])
        else:
            degenerate_frame = compose_frame(size=rng.choice([(1, 1), (3, 700), (700, 2)]))
            all_events += get_events([recognizer.process(degenerate_frame, now)])
        portrait, name = rng.choice([(eileen, "Eileen"), (grace, None)])
        frame = compose_centered_frame(portrait, size)
        results = [
            recognizer.process(frame, now := now + 1 / FRAME_RATE)
            for _ in range(MAX_FRAMES_TO_IDENTIFY)
        ]
        all_events += get_events(results)
        names_by_frame = [[face.name for face in result.faces] for result in results]
        assert names_by_frame[-1] == [name], fault
        assert name or not any("Eileen" in names for names in names_by_frame), fault
        latencies.append(names_by_frame.index([name]))
    assert_track_lifecycles(recognizer, all_events)
    print(f"{len(latencies)} faults; the result was correct within {max(latencies)} frames")


@pytest.mark.parametrize("outlier", [1.8e18, -1e300, 1e300])
def test_outlier_timestamp_does_not_prevent_track_expiry(recognizer, eileen, outlier):
    frame, empty = compose_centered_frame(eileen, SIZES[1]), compose_frame(size=SIZES[1])
    inputs = [(frame, 0), (frame, outlier), *((frame, 1 + i / FRAME_RATE) for i in range(4))]
    inputs += [(empty, 2 + i / 4) for i in range(8)]
    all_events = get_events([recognizer.process(*arguments) for arguments in inputs])
    assert recognizer.reset() == []
    assert_track_lifecycles(recognizer, all_events)
