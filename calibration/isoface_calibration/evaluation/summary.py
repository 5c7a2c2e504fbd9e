"""Format an `EvaluationResult` as text lines and as a JSON message."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from isoface.cli.output import format_count, format_table
from isoface.messages.serialization import make_message
from isoface_calibration.evaluation.head_pose import (
    TOLERANCE_DEGREES,
    compute_angle_errors,
    find_accurate_range,
)
from isoface_calibration.evaluation.identification import compute_metrics
from isoface_calibration.evaluation.metrics import Rate
from isoface_calibration.evaluation.results import EvaluationResult


class EvaluationSummary:
    def __init__(self, protocol: str, result: EvaluationResult, groups: Mapping[str, str]) -> None:
        """`groups` maps people to their group, or is empty."""
        self._protocol, self._result = protocol, result
        self._angle_errors = compute_angle_errors(result.trials)
        self._trials_by_group = {
            group: trials
            for group in sorted(set(groups.values()))
            if (trials := [trial for trial in result.trials if groups[trial.person] == group])
        }

    def build_message(self) -> dict[str, Any]:
        result = self._result
        return make_message(
            "evaluation",
            protocol=self._protocol,
            figures=_serialize_rates(result.metrics),
            groups={
                group: _serialize_rates(compute_metrics(trials))
                for group, trials in self._trials_by_group.items()
            },
            head_pose={
                axis: {
                    "trusted": find_accurate_range(errors),
                    "angles": [asdict(e) for e in errors],
                }
                for axis, errors in self._angle_errors.items()
            },
            faces_missed=result.missed_face_count,
            pairs_absent=result.missing_pair_count,
            unreadable=result.read_errors,
            refused=result.enrollment_errors,
        )

    def format_lines(self) -> list[str]:
        result = self._result
        lines = _format_metrics_table(self._protocol, result.metrics)
        lines.append(
            f"Counted as misses: {format_count(result.missed_face_count, 'face')} not found, "
            f"{format_count(len(result.enrollment_errors), 'enrolment')} refused, "
            f"{format_count(len(result.read_errors), 'file')} unreadable."
        )
        if result.missing_pair_count:
            lines.append(
                f"Left out: {format_count(result.missing_pair_count, 'pair')} "
                "whose pictures are absent."
            )
        for group, trials in self._trials_by_group.items():
            person_count = len({trial.person for trial in trials})
            lines += [
                "",
                *_format_metrics_table(
                    f"{group} (people: {person_count})", compute_metrics(trials)
                ),
            ]
        for axis, errors in self._angle_errors.items():
            rows = [
                [f"{axis} label", *(f"{e.label:+d}" for e in errors)],
                ["reported", *(f"{round(e.mean):+d}" for e in errors)],
                ["mean error", *(f"{e.error:.1f}" for e in errors)],
            ]
            accurate_range = find_accurate_range(errors)
            range_text = (
                "from {:+d}° to {:+d}°".format(*accurate_range)
                if accurate_range
                else "nowhere around 0°"
            )
            lines += [
                "",
                *format_table(rows),
                f"The error of {axis} is within {TOLERANCE_DEGREES:.0f}° {range_text}.",
            ]
        return lines


def _serialize_rates(rates: Mapping[str, Rate]) -> dict[str, Any]:
    return {name: asdict(rate) for name, rate in rates.items()}


def _format_metrics_table(title: str, rates: Mapping[str, Rate]) -> list[str]:
    rows = [[name, str(rate), f"{rate.hits} of {rate.trials}"] for name, rate in rates.items()]
    return format_table([[title, "share (95% interval)", "count"], *rows])
