import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from isoface import IsofaceError, Recognizer
from isoface.media.images import save_image
from isoface.models import Pack
from isoface.models.manifest import read_built_in_manifest, read_manifest
from isoface.models.resolver import SourceResolver
from isoface.recognition.score_calibration import ScoreCalibration
from isoface_calibration.evaluation.metrics import Rate
from isoface_calibration.threshold import estimators, procedure
from isoface_calibration.threshold.cross_validation import ValidationMetrics
from isoface_calibration.threshold.pack_writer import write_pack


def test_tail_scale_recovers_normal_std():
    best = np.random.default_rng(0).normal(0, 1.3, (100_000, 5)).max(axis=1)
    assert estimators.estimate_tail_scale(best, 5, 0.003, len(best)) == pytest.approx(1.3, rel=0.02)


def test_tail_scale_meets_fpir_on_heavy_tail_unlike_std():
    training, validation = np.random.default_rng(0).standard_t(5, (2, 100_000, 5))
    scale = estimators.estimate_tail_scale(training.max(axis=1), 5, 0.003, len(training))
    threshold = 3.2389  # the normal quantile of 1 - 0.003 / 5
    assert (validation.max(axis=1) / scale >= threshold).mean() == pytest.approx(0.003, rel=0.25)
    assert (validation.max(axis=1) / training.std() >= threshold).mean() > 0.015


def test_confidence_fit_recovers_gaussian_likelihood_ratio():
    # For N(3, 1) against N(0, 1), the log-likelihood ratio is 3 * (z_score - 1.5).
    rng = np.random.default_rng(0)
    trials = [
        SimpleNamespace(
            is_non_mated=not is_mated,
            is_rank_one=is_mated,
            gallery_size=1,
            matches=[SimpleNamespace(z_score=rng.normal(3 * is_mated))],
            probe=SimpleNamespace(features=SimpleNamespace(quality=rng.random())),
        )
        for is_mated in [True, False] * 700
    ]
    fitted = estimators.fit_confidence(trials, ScoreCalibration())
    assert fitted.slope == pytest.approx(3, abs=0.4)
    assert fitted.even_odds + fitted.even_odds_per_quality / 2 == pytest.approx(1.5, abs=0.15)


def test_norm_range_is_fitted_only_if_norms_predict_scores():
    norms = np.linspace(8, 13, 101)
    assert estimators.fit_norm_range(norms, norms - 4, floor_score=2) == (6, 12.5)
    assert estimators.fit_norm_range(norms, norms + 50, floor_score=2) == (8.25 / 2, 12.5)
    assert estimators.fit_norm_range(norms, np.random.default_rng(0).random(101), 2) is None
    assert estimators.fit_norm_range(1 + norms * 1e-7, norms, 2) is None


@pytest.mark.parametrize(
    ("small", "large", "is_violated"),
    [((0.003, 0.006), (0.003, 0.05), False), ((0, 0.02), (0, 0), True), ((0, 0), (0.02, 1), True)],
)
def test_validation_must_prove_fpir_bound(small, large, is_violated):
    metrics = [
        ValidationMetrics(5, Rate(0, 0, value, 0, high), None, 0) for value, high in (small, large)
    ]
    assert bool(procedure.find_fpir_violation(metrics, 0.003)) == is_violated


def test_write_pack_copies_local_models_and_never_overwrites(tmp_path):
    manifest = read_built_in_manifest("standard")
    local_embedder = manifest.models["embedder"].model_copy(
        update={"file": "nets/own.onnx", "hub": None}
    )
    manifest = manifest.model_copy(
        update={"models": manifest.models | {"embedder": local_embedder}}
    )
    (tmp_path / "old/nets").mkdir(parents=True)
    (tmp_path / "old/nets/own.onnx").write_text("weights")
    pack = Pack(manifest, SourceResolver(tmp_path / "old"))
    write_pack(tmp_path / "new", pack, ScoreCalibration(slope=7))
    written = read_manifest(tmp_path / "new/manifest.json")
    assert (written.models, written.calibration["slope"]) == (manifest.models, 7)
    assert (tmp_path / "new/nets/own.onnx").read_text() == "weights"
    with pytest.raises(IsofaceError, match="choose another --out"):
        write_pack(tmp_path / "new", pack, ScoreCalibration())


def test_single_person_is_rejected(isoface, tmp_path, hopper):
    (tmp_path / "Grace").mkdir()
    save_image(tmp_path / "Grace/1.png", hopper)
    result = isoface("calibrate", "threshold", tmp_path, "--out", tmp_path / "pack")
    assert (result.status, "too little" in result.err) == (1, True)
    assert not (tmp_path / "pack").exists()


def test_duplicate_identities_raise_threshold_and_gallery_stays_compatible(
    isoface, tmp_path, astronaut, hopper, carphone_path
):
    for number in range(6):
        (directory := tmp_path / "people" / str(number)).mkdir(parents=True)
        save_image(directory / "1.png", (astronaut, hopper)[number % 2][: 400 + 10 * number])
    (directory / "broken.mp4").write_text("corrupt")
    (tmp_path / "people/driver").mkdir()
    shutil.copy(carphone_path, tmp_path / "people/driver/clip.mp4")
    pack, gallery = tmp_path / "pack", tmp_path / "people.db"
    with Recognizer(gallery=gallery) as recognizer:
        recognizer.enroll("Grace", hopper)

    result = isoface("calibrate", "threshold", tmp_path / "people", "--out", pack, "--json").message
    before, after = result["before"]["calibration"], result["after"]["calibration"]
    assert (result["people"], result["enough_data"]) == (7, False)
    assert result["samples"] >= 6 + 3
    assert ["broken.mp4" in line for line in result["left_out"]] == [True]
    assert {key for key in before if before[key] != after[key]} == {
        "stranger_mean",
        "stranger_spread",
    }
    assert after["stranger_spread"] > before["stranger_spread"]
    with Recognizer(gallery=gallery, pack=pack) as recognizer:
        assert recognizer.pack.calibration == after
        assert recognizer.identify(hopper)[0].candidates[0].name == "Grace"


def test_permissive_pack_is_calibrated_to_target_fpir(isoface, tmp_path, data_dir, monkeypatch):
    monkeypatch.setattr(procedure, "MIN_PERSON_COUNT_TO_RELAX", 20)
    for front in sorted((data_dir / "london/neutral_front").iterdir())[:24]:
        (directory := tmp_path / "people" / front.name[:3]).mkdir(parents=True)
        for view in ("neutral_front", "smiling_left_3quarter", "smiling_right_profile"):
            shutil.copy(next((data_dir / "london" / view).glob(f"{directory.name}_*")), directory)
    permissive = ScoreCalibration(stranger_mean=0, stranger_spread=0.03)
    write_pack(
        tmp_path / "lax", Pack(read_built_in_manifest("standard"), SourceResolver()), permissive
    )
    options = ["--pack", tmp_path / "lax", "--false-naming-rate", 0.05, "--json"]
    result = isoface("calibrate", "threshold", tmp_path / "people", *options).message
    before, after = (result[stage]["checks"][0] for stage in ("before", "after"))
    assert result["enough_data"]
    assert before["strangers_named"]["value"] > 0.3
    assert after["strangers_named"]["low"] < 0.05
    assert after["known_named"]["value"] > 0.85
    assert after["log_loss"] < before["log_loss"]
