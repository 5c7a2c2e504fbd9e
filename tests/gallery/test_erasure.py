import gc
import random
import sqlite3
import weakref
from contextlib import closing

import cv2
import pytest

from isoface.gallery import Gallery
from support.records import (
    HOUR,
    make_builder,
    make_reference,
    read_directory_bytes,
    run_child_process,
    store_learned,
)


def get_byte_patterns(reference):
    images = [reference.samples.texture, *(crop.image for crop in reference.samples.crops)]
    arrays = [*reference.features.summary.values(), *reference.features.detail.values()]
    png_fragments = [cv2.imencode(".png", image)[1].tobytes()[100:116] for image in images]
    return png_fragments + [
        array.tobytes()[:12] for array in (*arrays, reference.samples.shape[4:])
    ]


def test_forget_leaves_no_bytes_while_another_process_has_the_file_open(gallery, path):
    enrolled, learned = make_reference(1, size=112), make_reference(2, size=112)
    ada = gallery.enroll_person("Ada Byron", lambda _: enrolled, "asked at the desk")
    gallery.enroll_person("Ben", make_builder(3))
    store_learned(gallery, ada.person_id, learned)
    gallery.rename_person("Ada Byron", "Ada Lovelace")
    patterns = [b"Lovelace", b"the desk", ada.person_id.encode(), *get_byte_patterns(enrolled)]
    patterns += get_byte_patterns(learned)
    assert all(pattern in read_directory_bytes(path) for pattern in patterns)
    script = """
        ada = gallery.index.person_ids[0]
        print(len(gallery.get_detail(ada)))
        input()
        gallery.refresh()
        print(len(gallery.get_detail(ada)), *gallery.index.names)
    """
    with run_child_process(path, script) as process:
        assert process.stdout.readline() == "1\n"
        gallery.forget_person(ada.person_id)
        assert not [
            pattern for pattern in [*patterns, b"Byron"] if pattern in read_directory_bytes(path)
        ]
        assert process.communicate("\n")[0] == "0 Ben\n"


@pytest.mark.usefixtures("disabled_fsync")
@pytest.mark.parametrize("order_seed", range(2))
def test_forget_leaves_no_bytes_after_rows_have_moved_between_pages(gallery, path, order_seed):
    """`secure_delete` alone fails this test: the `padding` column is required too."""
    rng = random.Random(order_seed)
    names = [f"<name {i}>" for i in range(200)]
    for seed, name in enumerate(names + rng.sample(names, 100)):
        gallery.enroll_person(name, make_builder(seed), name * rng.randrange(1, 100))
    rng.shuffle(names)
    for start in range(0, len(names), 20):
        for name in names[start : start + 20]:
            gallery.forget_person(name)
        remaining = read_directory_bytes(path)
        assert not [name for name in names[start : start + 20] if name.encode() in remaining]


def test_forget_frees_cached_features_in_other_connection(gallery, other_gallery):
    ada = gallery.enroll_person("Ada", make_builder(1))
    gallery.enroll_person("Ben", make_builder(2))
    matrix = weakref.ref(gallery.index.enrolled["crop"].base)
    detail = weakref.ref(gallery.get_detail(ada.person_id)["poses"])
    other_gallery.forget_person("Ada")
    gallery.refresh()
    gc.collect()
    assert matrix() is None
    assert detail() is None
    embedding = make_reference(1).features.summary["crop"].tobytes()
    assert embedding not in gallery.index.enrolled["crop"].base.tobytes()


def test_adaptation_does_not_recreate_forgotten_person(gallery, other_gallery, path):
    ada = gallery.enroll_person("Ada", make_builder(1))
    other_gallery.forget_person("Ada")
    assert other_gallery.enroll_person("Ada", make_builder(1)).person_id != ada.person_id
    before = path.read_bytes()
    assert not store_learned(gallery, ada.person_id, make_reference(2))
    assert path.read_bytes() == before


def test_drop_learned_erases_only_learned_reference(gallery, path):
    ada = gallery.enroll_person("Ada", make_builder(1))
    store_learned(gallery, ada.person_id, make_reference(2))
    gallery.drop_learned("Ada")
    assert not any(
        pattern in read_directory_bytes(path) for pattern in get_byte_patterns(make_reference(2))
    )
    assert all(
        pattern in read_directory_bytes(path) for pattern in get_byte_patterns(make_reference(1))
    )


def test_expired_person_is_hidden_immediately_and_erased_after_unlock(gallery, path, clock):
    gallery.enroll_person("Visitor", make_builder(1), expires=clock.time + HOUR)
    clock.time += HOUR
    assert gallery.index.names == ()
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        gallery.refresh()
        assert gallery.list_people() == []
    assert b"Visitor" in read_directory_bytes(path)
    gallery.refresh()
    gallery.flush()
    assert b"Visitor" not in read_directory_bytes(path)


def test_open_erases_expired_people(gallery, path, clock):
    gallery.enroll_person("Visitor", make_builder(1), expires=clock.time + HOUR)
    Gallery(path, now=lambda: clock.time + HOUR).close()
    assert b"Visitor" not in read_directory_bytes(path)


def test_expiry_extended_by_other_connection_is_applied(gallery, other_gallery, clock):
    gallery.enroll_person("Visitor", make_builder(1), expires=clock.time + HOUR)
    other_gallery.enroll_person("Visitor", make_builder(2), expires=clock.time + 3 * HOUR)
    clock.time += 2 * HOUR
    assert gallery.index.names == ()
    gallery.refresh()
    assert gallery.index.names == ("Visitor",)
