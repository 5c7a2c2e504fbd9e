import pytest

from isoface.gallery import Gallery
from isoface.recognition.observation import Observation
from isoface.tracking.config import TrackerConfig
from isoface.tracking.embedding_requests import apply_results, execute_requests
from isoface.tracking.scheduler import WorkScheduler
from isoface.tracking.track import Track
from isoface.tracking.verification import TrackVerifier


@pytest.mark.parametrize(
    ("change", "expected_count"),
    [
        (lambda tracks: None, 1),
        (lambda tracks: tracks[1].verification.mark_unverified(0.1), 0),
        (lambda tracks: tracks[1].verification.mark_occluded(), 0),
        (lambda tracks: tracks.clear(), 0),
    ],
    ids=["verified", "unverified", "occluded", "ended"],
)
def test_result_is_applied_only_to_a_verified_track(models, eileen, change, expected_count):
    config, streams = TrackerConfig(), ["crop"]
    (landmarks,) = models.localizer.find_faces(eileen, 40, 1)
    observation = Observation(eileen, landmarks, models.fitter.fit_landmarks(landmarks.points))
    track = Track(1, observation, 0.0, config)
    requests = WorkScheduler(streams, config).request_embeddings({track: observation}, 0.0)
    results, tracks = execute_requests(models.embedder, streams, requests), {1: track}
    change(tracks)
    with Gallery(None, models.model_id) as gallery:
        verifier = TrackVerifier(models.calibration, gallery, config.verification)
        apply_results(results, tracks, verifier, 0.1)
    assert track.identity.probe.embedding_count == expected_count
