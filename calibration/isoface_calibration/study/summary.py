"""Format the study's tables as a JSON message and as text lines. Rates are in percent."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any

import numpy as np

from isoface.cli.output import format_count, format_table
from isoface.messages.serialization import make_message
from isoface.utils.array_types import MaskArray
from isoface_calibration.evaluation.metrics import estimate_rate
from isoface_calibration.study import paper
from isoface_calibration.study.conclusions import evaluate_conclusions
from isoface_calibration.study.conditions import (
    CROP,
    FEATURES,
    METHODS,
    NOISE_DEGREES,
    NORMALIZATION,
    RENDERING,
    RULES,
    SHAPES,
    Condition,
    make_condition,
)
from isoface_calibration.study.datasets import LONDON
from isoface_calibration.study.results import LARGE_POSE_DEGREES, IdentificationResults

Row = Mapping[str, Any]

FUSIONS = ((CROP,), METHODS, (CROP, NORMALIZATION), (CROP, RENDERING), (CROP, *METHODS))
PAPER_BEST_CONDITIONS = (make_condition(NORMALIZATION, "sift"), make_condition(RENDERING, "hog"))


def build_message(results: IdentificationResults) -> dict[str, Any]:
    dataset, study_scores = results.dataset, results.study_scores

    def compute_rate(
        *conditions: Condition, subset: MaskArray | slice = slice(None)
    ) -> dict[str, float]:
        rate = estimate_rate(
            results.compute_hits(*conditions)[subset], results.people[subset].tolist()
        )
        fractions = {"rate": rate.value, "low": rate.low, "high": rate.high}
        return {name: round(100 * fraction, 2) for name, fraction in fractions.items()}

    def build_rows(conditions: Iterable[Condition], *keys: str) -> list[Row]:
        return [
            {key: getattr(condition, key) for key in ("method", "feature", "shape", *keys)}
            | compute_rate(condition)
            | {"paper": paper.RATES.get(condition)}
            for condition in conditions
        ]

    defaults = [make_condition(method, feature) for feature, method in product(FEATURES, METHODS)]
    pose_ranges = {
        f"up to {LARGE_POSE_DEGREES}°": ~results.is_large_pose,
        f"beyond {LARGE_POSE_DEGREES}°": results.is_large_pose,
    }
    remarks = ["The personalised shape is fitted to one picture, not scanned."]
    if dataset.name == LONDON:
        remarks.append("The default shape model was built from these people.")
    return make_message(
        "study",
        set=dataset.name,
        people=len(dataset.reference_paths),
        probes=len(dataset.probes),
        faces_missed=study_scores.missed_face_count,
        faults=study_scores.errors,
        remarks=remarks,
        identification=build_rows(
            make_condition(m, f, s) for f, m, s in product(FEATURES, METHODS, SHAPES)
        ),
        pose_noise=build_rows(
            (condition._replace(noise=n) for condition in defaults for n in NOISE_DEGREES), "noise"
        ),
        sparse_coding=build_rows(
            (
                make_condition(RENDERING, feature, noise=noise, rule=rule)
                for feature, rule, noise in product(FEATURES, RULES, (0, 6))
            ),
            "rule",
            "noise",
        ),
        turns=[
            {"method": condition.method, "feature": condition.feature, "turn": name}
            | compute_rate(condition, subset=subset)
            for name, subset in pose_ranges.items()
            if subset.any()
            for condition in defaults
        ],
        views=_compute_view_rates(
            results, [condition._replace(noise=n) for condition in defaults for n in (0, 3, 6)]
        ),
        fusion=[
            {"methods": " + ".join(methods), "feature": feature}
            | compute_rate(*(make_condition(method, feature) for method in methods))
            for feature, methods in product(FEATURES, FUSIONS)
        ]
        + [
            {"methods": " + ".join(METHODS), "feature": "sift + hog"}
            | compute_rate(*PAPER_BEST_CONDITIONS)
        ],
        conclusions=[asdict(conclusion) for conclusion in evaluate_conclusions(results)],
    )


def _compute_view_rates(
    results: IdentificationResults, conditions: Sequence[Condition]
) -> dict[str, Any]:
    """Return each view's labels, and each condition's rates in that order."""
    views = [(probe.expression, probe.tilt, probe.pan) for probe in results.dataset.probes]
    distinct = sorted(set(views))
    view_indices = np.array([distinct.index(view) for view in views])

    def compute_rates(condition: Condition) -> Any:
        return (
            100
            * np.bincount(view_indices, results.compute_hits(condition))
            / np.bincount(view_indices)
        ).round(2)

    return {
        "labels": [dict(zip(("expression", "tilt", "pan"), v, strict=True)) for v in distinct],
        "rates": [
            {
                "method": c.method,
                "feature": c.feature,
                "noise": c.noise,
                "rates": compute_rates(c).tolist(),
            }
            for c in conditions
        ],
    }


def _format_table(title: str, rows: Sequence[Row], heading: Callable[[Row], str]) -> list[str]:
    """Format one line per feature and one column per heading."""
    cells_by_feature: dict[str, dict[str, str]] = {}
    for row in rows:
        paper_rate = "" if row.get("paper") is None else f" [{row['paper']}]"
        text = f"{row['rate']:.1f} ({row['low']:.0f}–{row['high']:.0f}){paper_rate}"
        cells_by_feature.setdefault(row["feature"], {})[heading(row)] = text
    columns = list(dict.fromkeys(map(heading, rows)))
    body = [
        [feature, *(line.get(c, "") for c in columns)] for feature, line in cells_by_feature.items()
    ]
    return ["", title, *format_table([["", *columns], *body])]


def format_lines(study: Mapping[str, Any]) -> list[str]:
    lines = [
        f"The study on {study['set']}: {study['people']} people, "
        f"{format_count(study['probes'], 'probe')}, "
        f"{format_count(study['faces_missed'], 'face')} not found and counted as missed.",
        "Rank-1 rates in percent (95% interval) [the paper's, on UHDB31].",
        *study["remarks"],
        *_format_table("Shape (Table 1)", study["identification"], "{method}, {shape}".format_map),
    ]
    for method in METHODS:
        rows = [row for row in study["pose_noise"] if row["method"] == method]
        lines += _format_table(f"Pose noise in {method} (Figure 5)", rows, "{noise}°".format_map)
    verdicts = [
        [c["claim"], "{difference:+.1f} ({low:+.1f} to {high:+.1f})".format_map(c), c["verdict"]]
        for c in study["conclusions"]
    ]
    return [
        *lines,
        *_format_table(
            "Turn of the head (Figure 6)", study["turns"], "{method}, {turn}".format_map
        ),
        *_format_table(
            "Sparse coding (Table 2)", study["sparse_coding"], "{rule}, {noise}°".format_map
        ),
        *_format_table("Fusion, and the crop without 3D", study["fusion"], "{methods}".format_map),
        "",
        *format_table([["The paper's conclusions", "points in favour", "here"], *verdicts]),
    ]
