import cv2
import numpy as np
import pytest

from isoface import IsofaceError, Recognizer
from isoface.models import pack
from isoface.recognition.embedder import l2_normalize
from isoface.recognition.hog import compute_descriptor, compute_hog


def test_descriptor_fingerprint_matches_classic_version():
    """On failure, increment CLASSIC_VERSION so that galleries re-embed, and update the values."""
    y, x = np.indices((112, 112))
    waves = (128 + 90 * np.sin(x / 5 + y * y / 400) * np.cos(y / 7)).astype(np.uint8)
    waves[:40, :50] = 0
    descriptor = compute_descriptor(cv2.merge([waves] * 3))
    fingerprint = np.cos(np.outer((1, 2, 3), np.arange(len(descriptor)) ** 1.5)) @ descriptor
    assert (pack.CLASSIC_VERSION, *fingerprint) == pytest.approx(
        (2, 16.96, -16.36, 15.75), abs=0.05
    )


@pytest.mark.parametrize("constant", ["CLASSIC_VERSION", "CLASSIC_NUISANCE_PATH"])
def test_descriptor_change_alters_model_id(constant, eileen, tmp_path, monkeypatch):
    with Recognizer(gallery=tmp_path / "people.db", pack="classic") as recognizer:
        recognizer.enroll("Eileen", [eileen])
    (tmp_path / "other.npz").write_bytes(b"other directions")
    monkeypatch.setattr(pack, constant, 0 if "VERSION" in constant else tmp_path / "other.npz")
    with pytest.raises(IsofaceError, match="use its pack"):
        Recognizer(gallery=tmp_path / "people.db", pack="classic", reembed=False)


@pytest.mark.parametrize(("axis", "sign", "expected"), [(1, 1, 0), (0, 1, 2), (1, -1, 4)])
def test_ramp_peaks_in_matching_orientation_bin(axis, sign, expected):
    ramp = (128 + 2 * sign * (np.indices((112, 112))[axis] - 56)).astype(np.uint8)
    assert set(compute_hog(cv2.merge([ramp] * 3)).histograms.argmax(axis=1)) == {expected}


def test_shared_padding_does_not_inflate_non_mated_score(eileen, grace):
    faces = np.array([eileen[58:170, 64:176], grace[58:170, 64:176]])
    unmasked_score = np.dot(*l2_normalize(np.array([*map(compute_descriptor, faces)])))
    faces[:, :44] = faces[:, :, :34] = 0
    assert (
        np.dot(*l2_normalize(np.array([*map(compute_descriptor, faces)]))) < unmasked_score + 0.08
    )


def test_identifies_across_yaw_and_rejects_unknown_people(data_dir):
    """These people are not in the training set of the nuisance subspace."""

    def get_image_path(person_id, pattern):
        return next(
            (data_dir / f"pointing04/Person{person_id}").glob(f"person{person_id}{pattern}.jpg")
        )

    with Recognizer(pack="classic") as recognizer:
        for person_id in ("01", "03", "05"):
            recognizer.enroll(person_id, [get_image_path(person_id, "2??+0+0")], force=True)
        person_ids = ("01", "03", "05", "04", "06")
        names = [
            recognizer.identify(get_image_path(person_id, "2??+0+30"))[0].name
            for person_id in person_ids
        ]
    assert names == ["01", "03", "05", None, None]
