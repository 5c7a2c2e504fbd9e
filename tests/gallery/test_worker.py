import os
import threading

import pytest

from isoface.errors import IsofaceError
from isoface.gallery import Gallery
from support.records import (
    make_builder,
    make_reference,
    read_reference,
    run_child_process,
    store_learned,
)

HANG_TIMEOUT_SECONDS = 60


@pytest.fixture
def ada(gallery):
    return gallery.enroll_person("Ada", make_builder(1)).person_id


def read_learned_seeds(gallery, person_id):
    return [crop.yaw for crop in read_reference(gallery, person_id, learned=True).samples.crops]


def test_one_adaptation_per_person_is_pending(gallery, ada):
    resume = threading.Event()
    gallery.queue_adaptation(ada, lambda _: resume.wait(HANG_TIMEOUT_SECONDS) and make_reference(2))
    gallery.queue_adaptation(ada, make_builder(3))
    resume.set()
    gallery.flush()
    gallery.queue_adaptation(ada, make_builder(4))
    assert read_learned_seeds(gallery, ada) == [2, 4]


def test_adaptation_does_not_restore_samples_dropped_meanwhile(gallery, other_gallery, ada):
    store_learned(gallery, ada, make_reference(2))

    def drop_and_build(previous):
        other_gallery.drop_learned("Ada")
        return make_builder(3)(previous)

    gallery.queue_adaptation(ada, drop_and_build)
    assert read_learned_seeds(gallery, ada) == [3]


@pytest.mark.parametrize("error_class", [IsofaceError, ValueError])
def test_job_error_is_logged_and_later_jobs_run(gallery, ada, caplog, error_class):
    def raise_error(_):
        raise error_class("invalid sample")

    gallery.queue_adaptation(ada, raise_error)
    gallery.flush()
    assert "invalid sample" in caplog.text
    gallery.queue_adaptation(ada, make_builder(2))
    assert read_learned_seeds(gallery, ada) == [2]


def test_in_memory_gallery_runs_jobs_inline():
    with Gallery(None, "old") as gallery:
        ada, threads = gallery.enroll_person("Ada", make_builder(1)).person_id, []
        gallery.queue_adaptation(
            ada, lambda _: threads.append(threading.current_thread()) or make_reference(2)
        )
        assert threads == [threading.current_thread()]
        assert gallery.index.learned["crop"].any()


def test_close_finishes_jobs_and_ends_the_thread(gallery, other_gallery, ada):
    threads = []
    gallery.queue_adaptation(
        ada, lambda _: threads.append(threading.current_thread()) or make_reference(2)
    )
    gallery.close()
    assert not threads[0].is_alive()
    assert read_learned_seeds(other_gallery, ada) == [2]


def test_unclosed_gallery_finishes_jobs_and_exits(gallery, path, ada):
    with run_child_process(path, f"gallery.queue_adaptation({ada!r}, make_builder(2))") as process:
        assert process.wait(HANG_TIMEOUT_SECONDS) == 0
    assert read_learned_seeds(gallery, ada) == [2]


def test_refresh_reports_replacement_by_file_of_other_model(gallery, path, tmp_path):
    with Gallery(tmp_path / "other.db", "new") as other_gallery:
        other_gallery.enroll_person("Cy", make_builder(3))
    os.replace(tmp_path / "other.db", path)  # noqa: PTH105
    with pytest.raises(IsofaceError, match="features of the model new"):
        gallery.refresh()
