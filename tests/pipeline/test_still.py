import math

import cv2
import numpy as np
import pytest

from isoface import IsofaceError, Recognizer
from isoface.media.images import save_image
from isoface.recognition.embedder import Embedder
from support.frames import compose_frame, sort_left_to_right


@pytest.mark.parametrize("enrolled", [0, 1, 2])
def test_only_enrolled_people_are_identified(recognizer, eileen, grace, rider, enrolled):
    for name, image in [("Rider", rider[0]), ("Eileen", eileen)][:enrolled]:
        recognizer.enroll(name, [image])
    group = compose_frame(
        (rider[110], 110, 240), (eileen[:, ::-1], 320, 200, 80), (grace, 520, 260, 120)
    )
    faces = sort_left_to_right(recognizer.identify(group))
    assert [f.name for f in faces] == ["Rider", "Eileen"][:enrolled] + [None] * (3 - enrolled)
    assert [f.status for f in faces] == ["known"] * enrolled + ["unknown"] * (3 - enrolled)
    assert all(len(face.candidates) == enrolled for face in faces)
    assert all((face.confidence > 0.5) == (face.status == "known") for face in faces)


def test_non_mated_probes_are_unknown_in_a_larger_gallery(recognizer, data_dir):
    fronts, turned = (
        sorted((data_dir / "london" / view).iterdir())
        for view in ("neutral_front", "smiling_left_3quarter")
    )
    for image in fronts[:25]:
        recognizer.enroll(image.name[:3], [image])
    actual_names = [recognizer.identify(image)[0].name for image in turned]
    assert actual_names == [image.name[:3] for image in fronts[:25]] + [None] * 26


@pytest.mark.parametrize("pack", ["standard", "classic"])
@pytest.mark.parametrize(
    ("x", "y", "height", "roll"),
    [
        (500, 90, 24, 0),
        (320, 240, 470, 0),
        (22, 240, 100, 0),
        (320, 455, 100, 0),
        (320, 240, 120, 45),
        (320, 240, 120, -90),
    ],
    ids=["tiny", "filling", "left border", "bottom border", "rolled", "on its side"],
)
def test_faces_are_detected_at_any_position_size_and_roll(pack, eileen, x, y, height, roll):
    with Recognizer(pack=pack) as recognizer:
        (face,) = recognizer.identify(compose_frame((eileen, x, y, height, roll)))
    x0, y0, x1, y1 = face.box
    assert 0 <= x0 < x < x1 <= 640
    assert 0 <= y0 < y < y1 <= 480
    assert face.roll == pytest.approx(roll, abs=15)


def test_tight_crop_is_identified(recognizer, eileen):
    recognizer.enroll("Eileen", [eileen])
    assert [face.name for face in recognizer.identify(eileen[72:172, 76:164])] == ["Eileen"]


def test_adjacent_faces_do_not_disturb_landmarks(recognizer, eileen, grace):
    alone = [
        recognizer.identify(compose_frame(first))[0]
        for first in ((eileen, 280, 240), (grace, 362, 240))
    ]
    pair = compose_frame((eileen, 280, 240))
    pair[:, 321:] = compose_frame((grace, 362, 240))[:, 321:]
    for actual, expected in zip(sort_left_to_right(recognizer.identify(pair)), alone, strict=True):
        assert np.abs(actual.landmarks - expected.landmarks)[[33, 263], :2].max() < 5


@pytest.mark.parametrize("height", [50, 600])
def test_main_face_of_large_image_is_detected_at_any_size(recognizer, eileen, height):
    image = compose_frame((eileen, 900, 700, height), size=(2000, 1500))
    assert recognizer.verify(image, eileen).same


def test_two_blurred_faces_are_not_compared(recognizer, eileen, grace):
    with pytest.raises(IsofaceError, match="too small or blurred"):
        recognizer.verify(*(cv2.GaussianBlur(face, (0, 0), 3.5) for face in (eileen, grace)))


def test_small_face_is_detected_in_large_image(recognizer, eileen, grace):
    image = compose_frame((eileen, 1710, 1500, 30), (grace, 800, 800, 700), size=(3000, 2000))
    assert [round(f.box[0], -2) for f in recognizer.identify(image)] == [500, 1700]


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (900, 3), (480, 640)])
def test_noise_image_has_no_faces(recognizer, shape):
    noise = np.random.default_rng(0).integers(0, 255, (*shape, 3), np.uint8)
    assert recognizer.identify(noise) == recognizer.process(noise, 0).faces == []
    with pytest.raises(IsofaceError, match="No face"):
        recognizer.template(noise)


def test_low_quality_probes_are_pending_with_a_reason(recognizer, eileen, grace):
    recognizer.enroll("Eileen", [eileen])
    (blurred,) = recognizer.identify(cv2.GaussianBlur(grace, (0, 0), 4))
    (tiny,) = recognizer.identify(compose_frame((grace, 100, 100, 22), size=(200, 200)))
    assert (blurred.status, blurred.reason) == ("pending", "too blurred")
    assert (tiny.status, tiny.reason) == ("pending", "too small")


def test_a_file_and_an_array_give_the_same_embedding(recognizer, eileen, grace, tmp_path):
    save_image(tmp_path / "Éileen.png", eileen)
    other = recognizer.template(grace)
    by_array, by_file, swapped = (
        recognizer.compare(recognizer.template(image), other)
        for image in (eileen, tmp_path / "Éileen.png", eileen[..., ::-1])
    )
    assert by_file == by_array != pytest.approx(swapped, abs=1e-3)


def test_compare_is_symmetric_and_verify_applies_threshold(recognizer, rider, grace):
    a, b, c = map(recognizer.template, (rider[0], rider[80], grace))
    assert recognizer.compare(a, b) == recognizer.compare(b, a) > recognizer.compare(a, c) + 0.3
    assert recognizer.verify(rider[0], rider[80]).same
    assert not recognizer.verify(rider[0], grace).same


def test_templates_of_different_packs_are_not_compared(recognizer, eileen):
    with Recognizer(pack="classic") as classic, pytest.raises(IsofaceError, match="another pack"):
        recognizer.compare(recognizer.template(eileen), classic.template(eileen))


def test_position_follows_from_size_and_field_of_view(recognizer, eileen):
    (near,), (far,) = (recognizer.identify(compose_frame((eileen, 480, 240, h))) for h in (120, 60))
    focal_length = 320 / math.tan(math.radians(65 / 2))
    eyes = np.linalg.norm(near.landmarks[[33, 133]].mean(0) - near.landmarks[[263, 362]].mean(0))
    assert near.position[2] == pytest.approx(0.063 * focal_length / eyes, rel=0.12)
    assert far.position[2] == pytest.approx(2 * near.position[2], rel=0.06)
    assert near.position[0] / near.position[2] == pytest.approx(160 / focal_length, abs=0.02)


def test_texture_is_rgba_and_independent_of_input_buffer(recognizer, eileen):
    image = eileen.copy()
    (face,) = recognizer.identify(image)
    image[:] = 0
    assert face.texture.shape == (224, 224, 4)
    red, _, blue, alpha = face.texture[100:124, 60:164].mean(axis=(0, 1))
    assert red > blue + 20
    assert alpha > 100


def test_identify_changes_neither_tracks_nor_gallery(eileen, grace, tmp_path):
    with Recognizer(gallery=tmp_path / "people.db") as recognizer:
        recognizer.enroll("Eileen", [eileen])
        stored = (tmp_path / "people.db").read_bytes()
        recognizer.process(grace, 0)
        assert recognizer.identify(eileen)[0].track_id is None
        assert recognizer.process(grace, 0.03).events == []
        assert (tmp_path / "people.db").read_bytes() == stored


@pytest.mark.parametrize("stream", ["crop", "normalized", "rendered"])
def test_every_stream_identifies_alone(stream, rider, grace):
    with Recognizer(streams=stream) as recognizer:
        recognizer.enroll("Rider", [rider[0]])
        assert [recognizer.identify(p)[0].name for p in (rider[30], grace)] == ["Rider", None]


def test_a_stream_that_the_pack_lacks_is_an_error():
    with pytest.raises(IsofaceError, match="no 'texture' stream"):
        Recognizer(streams="texture")


def test_closed_recognizer_raises(recognizer, eileen):
    recognizer.close()
    with pytest.raises(IsofaceError, match="closed"):
        recognizer.identify(eileen)


def test_flip_augmentation_runs_only_for_uncertain_matches(recognizer, eileen, grace, monkeypatch):
    recognizer.enroll("Eileen", [eileen])
    flip_calls, apply_flip = [], Embedder.apply_flip_augmentation
    monkeypatch.setattr(
        Embedder, "apply_flip_augmentation", lambda *a: flip_calls.append(1) or apply_flip(*a)
    )
    soft = cv2.GaussianBlur(eileen, (0, 0), 1.2)
    assert recognizer.identify(soft)[0].name == "Eileen"
    first, same, other = map(recognizer.template, (eileen, soft, grace))
    score = recognizer.compare(first, same)
    assert not flip_calls
    recognizer.identify(grace)
    recognizer.compare(first, other)
    assert len(flip_calls) == 3
    assert recognizer.compare(first, same) == score  # whatever was compared in between
