import re
import time
from dataclasses import replace
from datetime import datetime, timezone

import numpy as np
import pytest

from isoface.errors import IsofaceError
from isoface.gallery import Gallery, clean_name
from isoface.gallery.cache import DETAIL_CACHE_SIZE
from isoface.gallery.records import FeatureSet
from support.records import HOUR, compute_summary, make_builder, make_reference, read_reference


def test_reference_round_trip_preserves_color_under_zero_alpha(gallery, other_gallery):
    expected = make_reference(1, size=112, crop_count=3)
    person = gallery.enroll_person("Ada", lambda _: expected)
    stored = read_reference(other_gallery, person.person_id)
    assert re.fullmatch("[a-z][a-z0-9]+", person.person_id)
    assert other_gallery.list_people() == [person]
    assert person.samples == 3
    assert np.array_equal(stored.samples.texture, expected.samples.texture)
    assert np.array_equal(stored.samples.shape, expected.samples.shape)
    for stored_crop, crop in zip(stored.samples.crops, expected.samples.crops, strict=True):
        assert np.array_equal(stored_crop.image, crop.image)
        assert (stored_crop.yaw, stored_crop.pitch, stored_crop.quality) == (
            crop.yaw,
            crop.pitch,
            crop.quality,
        )
    assert np.array_equal(stored.features.detail["poses"], expected.features.detail["poses"])


def test_reenrollment_retains_omitted_metadata(gallery, clock):
    first = gallery.enroll_person("Ada", make_builder(1), "signed", clock.time + 3 * HOUR)
    clock.time += HOUR
    assert gallery.enroll_person("Ada", make_builder(2)) == replace(first, samples=2)
    new_expiry = clock.time + 9 * HOUR
    third = gallery.enroll_person("Ada", make_builder(3), "signed again", new_expiry)
    assert third == replace(first, samples=3, consent="signed again", expires=new_expiry)
    assert gallery.get_person("Ada") == third


@pytest.mark.parametrize(
    "name", ["../../x", "'; DROP TABLE people; --", "李雷", "007", "%s", "علی\u200cقلی", "x" * 200]
)
def test_name_is_stored_as_literal_text(gallery, other_gallery, name):
    gallery.enroll_person(name, make_builder(1))
    assert other_gallery.get_person(name).name == name
    other_gallery.forget_person(name)
    assert gallery.list_people() == []


def test_equivalent_unicode_names_map_to_one_person(gallery):
    gallery.enroll_person(" Zoe\u0308\n", make_builder(1))
    assert gallery.enroll_person("Zo\u00eb", make_builder(2)).samples == 2
    assert gallery.get_person("Zoe\u0308 ").name == "Zo\u00eb"


@pytest.mark.parametrize(
    "name", ["", " \t", "\u200b", "a\nb", "a\0b", "\x1b[2J", "a\u202eb", "a\udcff", "x" * 201]
)
def test_invalid_name_is_rejected(name):
    with pytest.raises(IsofaceError, match="name"):
        clean_name(name)


def make_feature_builder(summary, detail):
    return lambda _: replace(make_reference(2), features=FeatureSet(summary, detail))


def raise_no_usable_sample(_):
    raise IsofaceError("No usable sample.")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: g.enroll_person("Ada", raise_no_usable_sample), "No usable"),
        (lambda g: g.enroll_person("Ada", make_builder(2), consent="x" * 2001), "shorten"),
        (
            lambda g: g.enroll_person(
                "Ada", make_builder(2), expires=g.list_people()[0].enrolled_at
            ),
            "passed",
        ),
        (
            lambda g: g.enroll_person(
                "Ada", make_feature_builder({"crop": np.full(8, np.nan)}, {})
            ),
            "finite",
        ),
        (
            lambda g: g.enroll_person(
                "Ada", make_feature_builder({}, {"poses": np.full(2, np.inf)})
            ),
            "finite",
        ),
        (
            lambda g: g.enroll_person("Cy", make_feature_builder({"crop": np.ones(9)}, {})),
            "different dimension",
        ),
        (lambda g: g.rename_person("Ada", "Ben"), "already"),
        (lambda g: g.rename_person("Ada", ""), "empty"),
        (lambda g: g.forget_person("Cy"), "Nobody"),
        (lambda g: g.drop_learned("Cy"), "Nobody"),
    ],
)
def test_rejected_change_leaves_file_and_index_unchanged(gallery, path, change, message):
    gallery.enroll_person("Ada", make_builder(1))
    gallery.enroll_person("Ben", make_builder(2))
    before, index = path.read_bytes(), gallery.index
    with pytest.raises(IsofaceError, match=message):
        change(gallery)
    assert path.read_bytes() == before
    assert gallery.index is index


def test_naive_expiry_is_local_time(gallery, monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "JST-9")
            time.tzset()
            person = gallery.enroll_person(
                "Ada", make_builder(1), expires=datetime.fromisoformat("2031-01-01")
            )
    finally:
        time.tzset()
    assert person.expires == datetime(2030, 12, 31, 15, tzinfo=timezone.utc)


def test_index_is_read_only_and_replaced_only_after_change(gallery, other_gallery):
    ada = gallery.enroll_person("Ada", make_builder(1))
    index = gallery.index
    gallery.refresh()
    gallery.read_samples(ada.person_id)
    assert gallery.index is index
    with pytest.raises(ValueError, match="read-only"):
        index.enrolled["crop"][0] = 0
    other_gallery.rename_person("Ada", "Ida")
    gallery.refresh()
    assert (index.names, gallery.index.names) == (("Ada",), ("Ida",))


def test_missing_stream_is_zero_row(gallery):
    gallery.enroll_person("Ada", make_builder(1))
    gallery.enroll_person("Ben", make_feature_builder({"texture": np.ones(2)}, {}))
    assert gallery.index.enrolled["crop"].tolist() == [compute_summary(1), [0] * 8]
    assert gallery.index.enrolled["texture"].tolist() == [[0, 0], [1, 1]]
    assert gallery.index.learned["texture"].dtype == np.float32


def test_only_recent_details_are_cached():
    with Gallery(None, "old") as gallery:
        ids = [
            gallery.enroll_person(f"n{i}", make_builder(i)).person_id
            for i in range(DETAIL_CACHE_SIZE + 1)
        ]
        details = [gallery.get_detail(person_id) for person_id in ids]
        assert gallery.get_detail(ids[-1]) is details[-1]
        assert gallery.get_detail(ids[0]) is not details[0]


def test_closed_gallery_raises_error(gallery):
    gallery.close()
    for call in (gallery.list_people, gallery.refresh):
        with pytest.raises(IsofaceError, match="closed"):
            call()
