"""Pipelines share the models and the gallery, and embedding results may arrive late."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace

import pytest

from isoface import Camera, IsofaceError, Recognizer, Settings
from isoface.gallery import Gallery
from isoface.gallery.validation import EnrollmentOptions
from isoface.pipeline.enrollment import Enroller
from isoface.pipeline.still import StillPipeline
from isoface.pipeline.video import VideoPipeline
from isoface.recognition.embedder import Embedder
from isoface.tracking.embedding_requests import execute_requests
from support.frames import get_names, process_frames

CAMERA = Camera.from_field_of_view(240, 240, 65)


@pytest.fixture
def create_pipeline(models, eileen, rider):
    """Pipelines on one gallery and id counter, each with the `process` method of a Recognizer."""
    settings, track_ids = Settings.load(learn=False), count(1)
    with Gallery(None, models.model_id) as gallery:
        enroller = Enroller(models, gallery, StillPipeline(models, gallery, settings), settings)
        for name, image in (("Eileen", eileen), ("Rider", rider[0])):
            enroller.store_samples(name, *enroller.read_samples([image]), EnrollmentOptions())

        def create_instance(executor=None):
            video = VideoPipeline(models, gallery, settings, track_ids, executor=executor)
            return SimpleNamespace(process=lambda *frame: video.process_frame(*frame, CAMERA))

        yield create_instance


def test_concurrent_pipelines_match_sequential_ones_with_distinct_ids(
    create_pipeline, eileen, rider
):
    def process_clip(frames):
        return [result.faces[0] for result in process_frames(create_pipeline(), frames)]

    clips = [rider[:4], rider[60:64], [eileen] * 4]
    expected = list(map(process_clip, clips))
    with ThreadPoolExecutor(len(clips)) as pool:
        actual = list(pool.map(process_clip, clips))
    assert [faces[-1].name for faces in actual] == ["Rider", "Rider", "Eileen"]
    assert [faces[0].candidates for faces in actual] == [f[0].candidates for f in expected]
    assert {face.track_id for faces in actual for face in faces} == {4, 5, 6}


def test_frames_continue_during_the_inference_of_an_enrollment(
    recognizer, eileen, grace, monkeypatch
):
    recognizer.enroll("Eileen", eileen)
    started, released, run_network = threading.Event(), threading.Event(), Embedder._run_network

    def block_worker(self, images):
        if threading.current_thread() is not threading.main_thread():
            started.set()
            assert released.wait(60)
        return run_network(self, images)

    monkeypatch.setattr(Embedder, "_run_network", block_worker)
    with ThreadPoolExecutor(1) as pool:
        enrollment = pool.submit(recognizer.enroll, "Grace", grace)
        assert started.wait(60)
        frame_names = get_names(process_frames(recognizer, [eileen] * 3))
        released.set()
    assert frame_names == [["Eileen"]] * 3
    assert enrollment.result().accepted == 1


def create_delayed_executor(models, delay_frames):
    queue = [[]] * delay_frames

    def execute_delayed(requests):
        queue.append(execute_requests(models.embedder, models.matcher.streams, requests))
        return queue.pop(0)

    return execute_delayed


def test_late_results_are_applied_to_their_track(create_pipeline, models, eileen):
    results = process_frames(create_pipeline(create_delayed_executor(models, 2)), [eileen] * 8)
    assert get_names(results) == [[None]] * 2 + [["Eileen"]] * 6
    assert results[0].faces[0].reason == "not examined yet"


@pytest.mark.parametrize("swap_index", [1, 2, 3, 6])
def test_late_results_never_identify_a_replacement_face(
    create_pipeline, models, eileen, grace, swap_index
):
    pipeline = create_pipeline(create_delayed_executor(models, 3))
    results = process_frames(pipeline, [eileen] * swap_index + [grace] * 10)
    assert get_names(results)[swap_index:] == [[None]] * 10


@pytest.mark.parametrize("method", ["identify", "template", "enroll"])
def test_close_during_a_call_raises_isoface_error(method, eileen, tmp_path, monkeypatch):
    recognizer, run_network = Recognizer(gallery=tmp_path / "people.db"), Embedder._run_network
    monkeypatch.setattr(Embedder, "_run_network", lambda *a: recognizer.close() or run_network(*a))
    arguments = ["Eileen", eileen] if method == "enroll" else [eileen]
    with pytest.raises(IsofaceError, match="closed"):
        getattr(recognizer, method)(*arguments)
    with Gallery(tmp_path / "people.db") as gallery:
        assert gallery.list_people() == []
