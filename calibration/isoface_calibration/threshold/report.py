"""Format a `CalibrationResult` as text lines and as a JSON message."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

from isoface.cli.output import format_table
from isoface.messages.serialization import make_message
from isoface_calibration.threshold.procedure import CalibrationResult

FITTED_FIELDS = (
    "stranger_mean",
    "stranger_spread",
    "slope",
    "even_odds",
    "even_odds_per_quality",
    "lengths",
)


def build_message(result: CalibrationResult, output_directory: Path | None) -> dict[str, Any]:
    return make_message(
        "calibration",
        people=result.person_count,
        samples=result.sample_count,
        false_naming_rate=result.false_naming_rate,
        enough_data=result.allow_relaxing,
        before={
            "calibration": result.before.model_dump(mode="json"),
            "checks": [asdict(metrics) for metrics in result.metrics_before],
        },
        after={
            "calibration": result.after.model_dump(mode="json"),
            "checks": [asdict(metrics) for metrics in result.metrics_after],
        },
        remarks=result.remarks,
        left_out=result.extraction_errors,
        out=output_directory and str(output_directory),
    )


def format_lines(result: CalibrationResult, output_directory: Path | None) -> list[str]:
    value_rows = [
        [name, *(str(getattr(c, name)) for c in (result.before, result.after))]
        for name in FITTED_FIELDS
    ]
    metric_rows = [
        [
            str(c.people),
            label,
            str(c.strangers_named),
            str(c.known_named or "-"),
            f"{c.log_loss:.3f}",
        ]
        for pair in zip(result.metrics_before, result.metrics_after, strict=True)
        for label, c in zip(("before", "after"), pair, strict=True)
    ]
    return [
        f"{result.sample_count} samples of {result.person_count} people; "
        f"the aim is to name {result.false_naming_rate:.2%} of strangers at most.",
        "",
        *format_table([["", "before", "after"], *value_rows]),
        "",
        "On people outside the fit, with 95% intervals:",
        *format_table(
            [["gallery", "", "strangers named", "known named", "log loss"], *metric_rows]
        ),
        "",
        *result.remarks,
        f"Use it with --pack {shlex.quote(str(output_directory.absolute()))}"
        if output_directory
        else "Nothing was written; add --out DIR to keep it as a pack.",
    ]
