"""Fit and cross-validate a score calibration on a directory per person."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from isoface import IsofaceError, Settings
from isoface.media.images import list_visible_entries
from isoface.models import Pack
from isoface.recognition.score_calibration import ScoreCalibration
from isoface_calibration.evaluation.datasets import list_images_by_person
from isoface_calibration.threshold.cross_validation import ValidationMetrics, cross_validate
from isoface_calibration.threshold.estimators import (
    MIN_MATED_PERSON_COUNT,
    fit_calibration,
    fit_norm_range,
    has_enough_mated_people,
)
from isoface_calibration.threshold.extraction import VIDEO_SUFFIXES, FeatureExtractor, Probe
from isoface_calibration.threshold.pack_writer import write_pack
from isoface_calibration.threshold.trials import Cohort

MIN_PERSON_COUNT = 6
MIN_PERSON_COUNT_TO_RELAX = 40
MAX_FPIR_RATIO = 10 / 3  # multiple of the target FPIR: 1% for a target of 0.3%
FLOOR_Z_SCORE = 2.0  # a mated score at or below this is indistinguishable from a non-mated one


@dataclass(frozen=True)
class CalibrationResult:
    pack: Pack
    false_naming_rate: float
    person_count: int
    sample_count: int
    before: ScoreCalibration
    after: ScoreCalibration
    metrics_before: list[ValidationMetrics]
    metrics_after: list[ValidationMetrics]
    allow_relaxing: bool
    remarks: list[str]
    extraction_errors: list[str]  # one message per skipped file


def calibrate_threshold(settings: Settings, directory: Path) -> CalibrationResult:
    files = {
        person: images
        + [
            p
            for p in list_visible_entries(directory / person)
            if p.suffix.lower() in VIDEO_SUFFIXES
        ]
        for person, images in list_images_by_person(directory).items()
    }
    with ExitStack() as resources:
        extractor = FeatureExtractor(settings, resources)
        probes = extractor.extract_probes(files)
        cohort = Cohort(
            extractor.enroll_references(probes), probes, extractor.models.matcher.streams
        )
    pack, before = extractor.models.pack, extractor.models.calibration
    target_fpir = settings.false_naming_rate
    if (enrolled_count := len(cohort.enrolled)) < MIN_PERSON_COUNT:
        raise IsofaceError(
            f"There is too little data, as {enrolled_count} of the people in {directory} can be "
            f"enrolled; provide at least {MIN_PERSON_COUNT}, or {MIN_PERSON_COUNT_TO_RELAX} to "
            "lower a threshold."
        )

    fit_cohort, initial, remarks = cohort, before, []
    problem: str | None = (
        f"{enrolled_count} people are too few; {MIN_PERSON_COUNT_TO_RELAX} are needed"
    )
    if enrolled_count >= MIN_PERSON_COUNT_TO_RELAX:
        if not has_enough_mated_people(cohort):
            remarks.append(
                "The terms of confidence and the lengths stay, as fewer than "
                f"{MIN_MATED_PERSON_COUNT} people have a second picture."
            )
        elif norm_range := _estimate_norm_range(cohort, before):
            initial = before.model_copy(update={"lengths": norm_range})
            fit_cohort = replace(cohort, probes=_reextract_probes(settings, pack, initial, files))
        else:
            remarks.append("The lengths stay, as length does not predict true scores here.")
        fitter = partial(fit_calibration, initial=initial, fpir=target_fpir, allow_relaxing=True)
        problem = find_fpir_violation(
            metrics := cross_validate(fit_cohort, fitter, target_fpir), target_fpir
        )
    if problem:
        remarks = [f"The data is too little to loosen anything, so it can only tighten: {problem}."]
        fit_cohort = cohort
        fitter = partial(fit_calibration, initial=before, fpir=target_fpir, allow_relaxing=False)
        metrics = cross_validate(cohort, fitter, target_fpir)
    return CalibrationResult(
        pack,
        target_fpir,
        len(cohort.people),
        len(probes),
        before,
        fitter(fit_cohort),
        cross_validate(cohort, lambda _: before, target_fpir),
        metrics,
        problem is None,
        remarks,
        extractor.errors,
    )


def find_fpir_violation(metrics: Sequence[ValidationMetrics], target_fpir: float) -> str | None:
    """Return why `metrics` do not establish the FPIR bound, or None if they do.

    The smallest gallery size has the most trials, so its upper confidence limit must meet the
    bound. For the other sizes, the point estimate must.
    """
    bound, smallest_gallery_fpir = MAX_FPIR_RATIO * target_fpir, metrics[0].strangers_named
    worst = max(smallest_gallery_fpir.high, *(row.strangers_named.value for row in metrics))
    if worst <= bound:
        return None
    return f"a free fit may name {worst:.2%} of strangers, above {bound:.2%}; add more people"


def _estimate_norm_range(
    cohort: Cohort, calibration: ScoreCalibration
) -> tuple[float, float] | None:
    pairs = [
        (trial.probe.embedding_norm, trial.matches[0].z_score)
        for trial in cohort.run_trials(calibration, 1)
        if not trial.is_non_mated
    ]
    norms, z_scores = np.array(pairs).T
    return fit_norm_range(norms, z_scores, FLOOR_Z_SCORE)


def _reextract_probes(
    settings: Settings,
    pack: Pack,
    calibration: ScoreCalibration,
    files: Mapping[str, Sequence[Path]],
) -> list[Probe]:
    """The norm range determines face quality, which affects how probe features accumulate."""
    with TemporaryDirectory() as pack_directory, ExitStack() as resources:
        write_pack(Path(pack_directory), pack, calibration)
        return FeatureExtractor(
            settings.model_copy(update={"pack": pack_directory}), resources
        ).extract_probes(files)
