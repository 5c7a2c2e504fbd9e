"""Verification (1:1) protocols on image pairs."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from isoface import IsofaceError
from isoface.errors import InvalidSampleError
from isoface.utils.array_types import FloatArray
from isoface_calibration.evaluation.datasets import VerificationPair
from isoface_calibration.evaluation.image_loading import ImageReader, show_progress
from isoface_calibration.evaluation.metrics import (
    NO_FACE_SCORE,
    cross_validate_pairs,
    estimate_rate,
)
from isoface_calibration.evaluation.results import EvaluationResult
from isoface_calibration.evaluation.system_under_test import SystemUnderTest


def run_verification_protocol(
    system: SystemUnderTest, all_pairs: Sequence[VerificationPair], directory: Path
) -> EvaluationResult:
    """Pairs with a missing image are skipped. `directory` is only for the error message."""
    pairs = [pair for pair in all_pairs if pair.first_path.exists() and pair.second_path.exists()]
    if any(
        len({pair.fold for pair in pairs if pair.is_mated == mated}) < 2 for mated in (True, False)
    ):
        raise IsofaceError(
            f"{directory} has the images of fewer than two folds, and each fold takes its "
            "threshold from the others; add more of the dataset."
        )
    reader = ImageReader()
    scores, missed_count = _score_pairs(system, pairs, reader)
    is_mated, folds = np.array([p.is_mated for p in pairs]), np.array([p.fold for p in pairs])
    is_correct = cross_validate_pairs(scores, is_mated, folds)
    return EvaluationResult(
        {"accuracy": estimate_rate(is_correct, [pair.person for pair in pairs])},
        mated_scores=scores[is_mated].tolist(),
        non_mated_scores=scores[~is_mated].tolist(),
        missed_face_count=missed_count,
        read_errors=reader.errors,
        missing_pair_count=len(all_pairs) - len(pairs),
    )


def _score_pairs(
    system: SystemUnderTest, pairs: Sequence[VerificationPair], reader: ImageReader
) -> tuple[FloatArray, int]:
    """Return each pair's score, and the number of images that produced no template."""
    remaining_uses = Counter(path for pair in pairs for path in pair[:2])
    templates: dict[Path, Any] = {}
    scores, missed_count = [], 0

    def get_template(path: Path) -> Any:
        nonlocal missed_count
        if path not in templates:
            templates[path] = None
            if (image := reader.read_image(path)) is not None:
                with suppress(InvalidSampleError):
                    templates[path] = system.extract_template(image)
            missed_count += templates[path] is None
        remaining_uses[path] -= 1
        # All templates together would take gigabytes, so evict each after its last pair.
        return templates[path] if remaining_uses[path] else templates.pop(path)

    for pair in show_progress(pairs, "pairs"):
        first, second = get_template(pair.first_path), get_template(pair.second_path)
        scores.append(
            NO_FACE_SCORE
            if first is None or second is None
            else system.compare_templates(first, second)
        )
    return np.array(scores), missed_count
