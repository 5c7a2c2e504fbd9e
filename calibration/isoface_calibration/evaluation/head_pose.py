"""The error of the reported head pose against Pointing'04's labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from isoface_calibration.evaluation.results import Trial

MAX_CROSS_AXIS_DEGREES = 30  # beyond this, the other axis dominates an angle's error
TOLERANCE_DEGREES = 10.0  # maximum mean absolute error of an accurate angle


@dataclass(frozen=True)
class AngleError:
    """Statistics in degrees, over the faces detected at one labeled angle."""

    label: int
    faces: int
    mean: float  # of the reported angle
    error: float  # mean absolute


def compute_angle_errors(trials: Sequence[Trial]) -> dict[str, list[AngleError]]:
    """Return the errors of "yaw" and "pitch" by label; empty if no trial has a pose label."""
    reported: dict[str, dict[int, list[float]]] = {}
    for trial in trials:
        if trial.pose and trial.prediction.angles:
            (tilt, pan), (yaw, pitch) = trial.pose, trial.prediction.angles
            for axis, label, cross, angle in (("yaw", pan, tilt, yaw), ("pitch", tilt, pan, pitch)):
                if abs(cross) <= MAX_CROSS_AXIS_DEGREES:
                    reported.setdefault(axis, {}).setdefault(label, []).append(angle)
    return {
        axis: [
            AngleError(
                label_angle,
                len(angles),
                float(np.mean(angles)),
                float(np.abs(np.subtract(angles, label_angle)).mean()),
            )
            for label_angle, angles in sorted(reported[axis].items())
        ]
        for axis in sorted(reported, reverse=True)
    }


def find_accurate_range(errors: Sequence[AngleError]) -> tuple[int, int] | None:
    """Return the contiguous range of labels around 0 with errors within TOLERANCE_DEGREES."""
    negative = list(takewhile(_is_within_tolerance, [e for e in reversed(errors) if e.label <= 0]))
    positive = list(takewhile(_is_within_tolerance, [e for e in errors if e.label >= 0]))
    return (negative[-1].label, positive[-1].label) if negative and positive else None


def _is_within_tolerance(angle: AngleError) -> bool:
    return angle.error <= TOLERANCE_DEGREES
