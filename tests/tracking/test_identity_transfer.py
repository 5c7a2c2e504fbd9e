"""A name never transfers to a face that replaces another."""

from itertools import permutations

import cv2
import numpy as np
import pytest

from isoface import Recognizer
from support.frames import (
    compose_frame,
    crop_portrait,
    get_names,
    process_frames,
)


@pytest.fixture(params=["bundled", "london"])
def subjects(request, eileen, grace, rider):
    """Two portraits of each person, all under similar lighting. Only `london` needs public data."""
    if request.param == "bundled":
        pairs = [(eileen[:, ::-1], eileen), (grace[:, ::-1], grace), (rider[0], rider[20])]
        return [[match_colors(portrait, eileen) for portrait in pair] for pair in pairs]
    directory = request.getfixturevalue("data_dir") / "london"
    views = [sorted((directory / f"{view}_front").iterdir()) for view in ("smiling", "neutral")]
    return [
        [crop_portrait(cv2.imread(str(path)), 225, 250, 180) for path in pair]
        for pair in zip(*views, strict=True)
    ]


def match_colors(portrait, reference):
    """`portrait` with the per-channel mean and standard deviation of the face in `reference`."""
    face, target = (image[75:165, 85:155].reshape(-1, 3) for image in (portrait, reference))
    matched = (portrait - face.mean(0)) / face.std(0) * target.std(0) + target.mean(0)
    return matched.clip(0, 255).astype(np.uint8)


def test_identity_does_not_transfer_under_identical_lighting(recognizer, subjects):
    first, *others = (neutral for _, neutral in subjects)
    recognizer.enroll("First", [first])
    for other in others:
        recognizer.reset()
        results = process_frames(recognizer, [first] * 4 + [other] * 4)
        assert get_names(results)[3] == ["First"]
        assert get_names(results)[6:] == [[None]] * 2
        assert results[6].faces[0].track_id != results[3].faces[0].track_id


@pytest.mark.parametrize("swap_index", range(10, 15))
def test_identity_does_not_transfer_between_key_frames(recognizer, subjects, swap_index):
    start = 4 * (swap_index - 10) % len(subjects)
    first, *others = (neutral for _, neutral in (subjects[start:] + subjects[:start])[:4])
    recognizer.enroll("First", [first])
    for other in others:
        recognizer.reset()
        frame_names = get_names(process_frames(recognizer, [first] * swap_index + [other] * 4))
        assert frame_names[swap_index - 1] == ["First"]
        assert frame_names[swap_index + 2 :] == [[None]] * 2


@pytest.mark.parametrize(
    "degrade",
    [
        lambda image: cv2.blur(image, (15, 1)),
        lambda image: cv2.resize(image, (69, 69), interpolation=cv2.INTER_AREA),
    ],
    ids=["motion blur", "low resolution"],
)
def test_identity_does_not_transfer_on_degraded_frames(recognizer, subjects, degrade):
    pairs = list(zip(subjects[:12], subjects[25:], strict=False)) or list(permutations(subjects, 2))
    identified_count = 0
    for (enrolled, first), (_, second) in pairs:
        recognizer.reset()
        recognizer.enroll("First", [enrolled])
        frames = [degrade(first)] * 6 + [degrade(second)] * 6
        frame_names = get_names(process_frames(recognizer, frames))
        identified_count += frame_names[5] == ["First"]
        assert ["First"] not in frame_names[8:]
        recognizer.forget("First")
    assert identified_count >= len(pairs) / 3


@pytest.mark.parametrize("pack", ["standard", "classic"])
@pytest.mark.parametrize("gap", [0, 4], ids=["at once", "after a gap"])
def test_replacement_face_inherits_neither_track_nor_identity(pack, eileen, grace, gap):
    with Recognizer(pack=pack) as recognizer:
        recognizer.enroll("Eileen", [eileen])
        before = process_frames(
            recognizer, [compose_frame((eileen, 320, 240))] * 10 + [compose_frame()] * gap
        )
        after = process_frames(recognizer, [compose_frame((grace, 320, 240))] * 10, 10 + gap)
    assert get_names(before)[9] == ["Eileen"]
    assert get_names(after) == [[None]] * 10
    assert after[2].faces[0].track_id > before[9].faces[0].track_id


def test_blurred_replacement_face_does_not_inherit_identity(recognizer, eileen, grace):
    recognizer.enroll("Eileen", [eileen])
    process_frames(recognizer, [eileen] * 10)
    after = process_frames(recognizer, [cv2.GaussianBlur(grace, (0, 0), 3.5)] * 8, 10)
    assert get_names(after)[2:] == [[None]] * 6
    assert after[-1].faces[0].track_id != 1


def test_crossfade_does_not_transfer_identity_or_adapt_reference(recognizer, eileen, grace):
    recognizer.enroll("Eileen", [eileen])
    before = recognizer.identify(grace)[0].candidates
    crossfade = [cv2.addWeighted(eileen, 1 - t, grace, t, 0) for t in np.linspace(0, 1, 30)]
    results = process_frames(recognizer, [eileen] * 5 + crossfade + [grace] * 70)
    assert get_names(results)[45:] == [[None]] * 60
    assert recognizer.identify(grace)[0].candidates == before
