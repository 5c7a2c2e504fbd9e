"""The paper's conclusions, each as a difference that should be above 0 if it holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from isoface.utils.array_types import FloatArray
from isoface_calibration.evaluation.metrics import bootstrap_interval
from isoface_calibration.study.conditions import (
    GLOBAL_FEATURES,
    LOCAL_FEATURES,
    MEAN,
    METHODS,
    NEAREST,
    NORMALIZATION,
    PERSONALIZED,
    RENDERING,
    make_condition,
)
from isoface_calibration.study.results import IdentificationResults

MIN_PERSON_COUNT = 5  # the bootstrap interval is unreliable with fewer


@dataclass(frozen=True)
class Conclusion:
    claim: str
    difference: float  # percentage points, with a 95% interval
    low: float
    high: float
    verdict: str


def evaluate_claim(claim: str, gains: FloatArray, people: Sequence[str]) -> Conclusion:
    """`gains` (Q,) is each probe's difference of hits; positive values support `claim`."""
    low, high = bootstrap_interval(100 * gains, people)
    verdict = "undecided"
    if len(set(people)) >= MIN_PERSON_COUNT and (low > 0 or high < 0):
        verdict = "holds" if low > 0 else "reversed"
    return Conclusion(claim, float(100 * gains.mean()), low, high, verdict)


def _select_best(hits: Sequence[FloatArray]) -> FloatArray:
    return hits[int(np.sum(hits, axis=1).argmax())]


def _compute_claim_gains(results: IdentificationResults) -> Iterator[tuple[str, FloatArray]]:
    """Yield each claim with its per-probe gains. NaN marks a probe that the claim excludes."""

    def mean_hits(
        method: str, features: Sequence[str] = GLOBAL_FEATURES, **options: Any
    ) -> FloatArray:
        per_feature = [
            results.compute_hits(make_condition(method, feature, **options)) for feature in features
        ]
        return np.asarray(np.mean(per_feature, axis=0))

    def compute_margin(method: str, feature: str) -> FloatArray:
        alternatives = [
            mean_hits(method, [f]) for f in (*GLOBAL_FEATURES, *LOCAL_FEATURES) if f != feature
        ]
        return mean_hits(method, [feature]) - _select_best(alternatives)

    def compute_fusion_gain(feature: str) -> FloatArray:
        fused_hits = results.compute_hits(*(make_condition(method, feature) for method in METHODS))
        return np.asarray(
            fused_hits - _select_best([mean_hits(method, [feature]) for method in METHODS])
        )

    normalized, rendered = partial(mean_hits, NORMALIZATION), partial(mean_hits, RENDERING)
    yield (
        "Rendering beats normalization at large poses",
        np.where(results.is_large_pose, rendered() - normalized(), np.nan),
    )
    shape_gain = rendered() - rendered(shape=MEAN)
    yield "A personalised shape helps rendering", shape_gain
    yield (
        "It helps rendering more than normalization",
        shape_gain - (normalized(shape=PERSONALIZED) - normalized()),
    )
    yield "HOG is the best feature for rendering", compute_margin(RENDERING, "hog")
    yield "SIFT is the best feature for normalization", compute_margin(NORMALIZATION, "sift")
    yield (
        "BSIF and LBP do better under normalization",
        normalized(["bsif", "lbp"]) - rendered(["bsif", "lbp"]),
    )
    yield "In rendering, dense features beat keypoints", rendered() - rendered(LOCAL_FEATURES)
    losses = normalized() - normalized(noise=6), rendered() - rendered(noise=6)
    yield "Pose error harms normalization", losses[0]
    yield "Pose error harms rendering", losses[1]
    yield "It harms normalization more", losses[0] - losses[1]
    yield "Sparse coding beats the nearest pose", rendered() - rendered(rule=NEAREST)
    yield (
        "Sparse coding loses less to pose error",
        rendered(rule=NEAREST) - rendered(rule=NEAREST, noise=6) - losses[1],
    )
    tilt_sign = np.sign([probe.tilt for probe in results.dataset.probes])
    if (tilt_sign > 0).any() and (tilt_sign < 0).any():
        # Weighted so that the mean is the rate at positive tilt minus the rate at negative tilt.
        weights = (
            np.where(tilt_sign > 0, 1 / (tilt_sign > 0).sum(), -1 / (tilt_sign < 0).sum())
            * abs(tilt_sign).sum()
        )
        mean_of_methods = (normalized() + rendered()) / 2
        yield (
            "Looking down is harder than looking up",
            np.where(tilt_sign, weights * mean_of_methods, np.nan),
        )
    yield (
        "Fusion beats the better method",
        np.mean([*map(compute_fusion_gain, GLOBAL_FEATURES)], axis=0),
    )


def evaluate_conclusions(results: IdentificationResults) -> list[Conclusion]:
    """Evaluate the claims that apply to at least one probe."""
    return [
        evaluate_claim(claim, gains[applies], results.people[applies].tolist())
        for claim, gains in _compute_claim_gains(results)
        if (applies := np.isfinite(gains)).any()
    ]
