"""A live enrollment stores only its first subject."""

import pytest

from isoface import IsofaceError
from isoface.media.images import load_image
from isoface.service import EnrollLive, EnrollmentSession
from support.frames import FRAME_RATE, compose_frame

EMPTY_FRAME = compose_frame()


def run_enrollment(recognizer, frames, *, live, frame_rate=FRAME_RATE / 3):
    session = EnrollmentSession(recognizer, EnrollLive(name="Subject", seconds=60), live=live)
    for index, frame in enumerate(frames):
        if session.update(recognizer.process(frame, index / frame_rate)).done:
            break
    return session.finish()


def identify_names(recognizer, *images):
    return [recognizer.identify(image)[0].name for image in images]


@pytest.mark.parametrize("gap_frame_count", [0, 15], ids=["at once", "after a gap"])
def test_live_enrollment_does_not_switch_to_next_person(recognizer, eileen, grace, gap_frame_count):
    first, second = (compose_frame((portrait, 320, 240, 150)) for portrait in (eileen, grace))
    with pytest.raises(IsofaceError, match="first in view left"):
        run_enrollment(
            recognizer, [first] * 5 + [EMPTY_FRAME] * gap_frame_count + [second] * 20, live=True
        )
    assert recognizer.people() == []


def test_enrollment_resumes_when_its_subject_returns(recognizer, rider, grace):
    frames = [compose_frame((portrait, 320, 240, 150)) for portrait in (rider[0], grace, rider[60])]
    sequence = (
        [frames[0]] * 5
        + [EMPTY_FRAME] * 15
        + [frames[1]] * 5
        + [EMPTY_FRAME] * 15
        + [frames[2]] * 5
    )
    run_enrollment(recognizer, sequence, live=True)
    assert identify_names(recognizer, rider[30], grace) == ["Subject", None]


@pytest.mark.parametrize("is_reversed", [False, True])
def test_video_with_scene_cut_stores_first_person(recognizer, rider, eileen, is_reversed):
    clips = [
        [compose_frame((portrait, 170, 240, 150), background=30) for portrait in rider[:10]],
        [compose_frame((eileen, 470, 240, 150), background=220)] * 10,
    ]
    first, second = clips[::-1] if is_reversed else clips
    run_enrollment(recognizer, first + second, live=False, frame_rate=FRAME_RATE)
    assert identify_names(recognizer, first[5], second[5]) == ["Subject", None]


@pytest.mark.parametrize("subject_ids", [("025", "082"), ("016", "086")])
def test_similar_person_at_same_position_is_not_stored(recognizer, data_dir, subject_ids):
    first, second = (
        load_image(next(data_dir.glob(f"london/neutral_front/{subject_id}*")))
        for subject_id in subject_ids
    )
    with pytest.raises(IsofaceError, match="first in view left"):
        run_enrollment(recognizer, [first] * 5 + [second] * 20, live=True)
