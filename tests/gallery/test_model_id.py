from contextlib import ExitStack
from pathlib import Path

import pytest

from isoface.errors import IsofaceError
from isoface.gallery import Gallery
from support.records import compute_summary, embed_new, make_builder, make_reference, store_learned


@pytest.fixture
def ada(gallery):
    person = gallery.enroll_person("Ada", make_builder(1))
    gallery.enroll_person("Ben", make_builder(2))
    store_learned(gallery, person.person_id, make_reference(3))
    return person.person_id


def test_new_model_reembeds_every_reference_once(gallery, ada, path, caplog):
    people = gallery.list_people()
    gallery.close()
    Gallery(path, "new", embed_new).close()
    assert "re-embedding" in caplog.text
    with Gallery(path, "new") as new:
        assert new.list_people() == people
        assert list(new.index.enrolled) == ["crop"]
        assert new.index.enrolled["crop"].tolist() == [
            compute_summary(1, embed_new),
            compute_summary(2, embed_new),
        ]
        assert new.index.learned["crop"].tolist() == [compute_summary(3, embed_new), [0] * 6]
        assert new.get_detail(ada)["poses"].shape == (2, 3)


def test_failed_migration_leaves_file_unchanged(gallery, ada, path):
    gallery.close()

    def fail_on_ben(samples, learned):
        if samples.crops[0].yaw == 2:
            raise RuntimeError("out of memory")
        return embed_new(samples)

    before = path.read_bytes()
    with pytest.raises(RuntimeError, match="memory"):
        Gallery(path, "new", fail_on_ben)
    with pytest.raises(IsofaceError, match="features of the model old, not new"):
        Gallery(path, "new")
    assert path.read_bytes() == before


def test_migration_includes_concurrent_changes(gallery, ada, path):
    def embed_while_others_write(samples, learned):
        if samples.crops[-1].yaw == 2:
            gallery.forget_person("Ben")
            gallery.enroll_person("Ada", make_builder(4))
            gallery.drop_learned("Ada")
            gallery.enroll_person("Cy", make_builder(5))
        return embed_new(samples)

    with Gallery(path, "new", embed_while_others_write, force_conversion=True) as new:
        assert new.index.names == ("Ada", "Cy")
        assert new.index.enrolled["crop"].tolist() == [
            compute_summary(4, embed_new),
            compute_summary(5, embed_new),
        ]
        assert not new.index.learned["crop"].any()


@pytest.mark.parametrize(
    "call",
    [
        lambda gallery, ada: gallery.refresh(),
        lambda gallery, ada: gallery.get_detail(ada),
        lambda gallery, ada: gallery.read_samples(ada),
        lambda gallery, ada: gallery.enroll_person("Cy", make_builder(4)),
        lambda gallery, ada: gallery.forget_person("Ada"),
    ],
)
def test_connection_with_old_model_raises_after_migration(gallery, ada, path, call):
    Gallery(path, "new", embed_new, force_conversion=True).close()
    before = path.read_bytes()
    with pytest.raises(IsofaceError, match="re-embedded for other models"):
        call(gallery, ada)
    assert gallery.index.names == ()
    assert path.read_bytes() == before


def test_adaptation_with_old_model_is_skipped_after_migration(gallery, ada, path, caplog):
    Gallery(path, "new", embed_new, force_conversion=True).close()
    before = path.read_bytes()
    assert not store_learned(gallery, ada, make_reference(4))
    assert "re-embedded for other models" in caplog.text
    assert gallery.index.names == ()
    assert path.read_bytes() == before


def test_model_id_change_during_build_aborts_enrollment(gallery, path):
    def migrate_and_build(existing):
        Gallery(path, "new", force_conversion=True).close()
        return make_reference(1)

    with pytest.raises(IsofaceError, match="re-embedded"):
        gallery.enroll_person("Ada", migrate_and_build)


def test_people_can_be_managed_without_changing_model_id(gallery, ada, path):
    with Gallery(path) as without_model:
        without_model.drop_learned("Ada")
        without_model.rename_person("Ada", "Ida")
        without_model.forget_person("Ben")
        assert not without_model.index.enrolled
        with pytest.raises(IsofaceError, match="without a model"):
            without_model.enroll_person("Cy", make_builder(4))
    assert [(person.name, person.has_learned) for person in gallery.list_people()] == [
        ("Ida", False)
    ]


@pytest.mark.parametrize("is_empty", [False, True])
def test_gallery_in_use_is_not_converted_until_its_last_user_closes(
    gallery, other_gallery, path, is_empty
):
    if not is_empty:
        gallery.enroll_person("Ada", make_builder(1))
    for user in (other_gallery, gallery):
        with pytest.raises(IsofaceError, match=r"in use by another process.*gallery reembed"):
            Gallery(path, "new", embed_new)
        user.refresh()
        assert user.get_model_id() == "old"
        user.close()
    with Gallery(path, "new", embed_new) as converted:
        assert converted.get_model_id() == "new"
    assert not Path(f"{path}-lock").exists()


def test_connection_opened_during_migration_aborts_it(gallery, ada, path):
    gallery.close()
    with ExitStack() as stack:

        def open_old_model_and_embed(samples, learned):
            stack.enter_context(Gallery(path, "old"))
            return embed_new(samples)

        with pytest.raises(IsofaceError, match="in use by another process"):
            Gallery(path, "new", open_old_model_and_embed)
