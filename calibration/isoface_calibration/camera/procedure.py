"""Calibrate a camera from collected views, and reject unreliable results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from isoface import Camera, IsofaceError
from isoface.cli.output import format_count
from isoface.utils.array_types import MaskArray
from isoface_calibration.camera.board import BoardView
from isoface_calibration.camera.solver import (
    compute_rms,
    estimate_board_pose,
    estimate_focal_uncertainty,
    solve_camera,
)
from isoface_calibration.camera.view_selection import ViewCollector, compute_coverage

MIN_VIEW_COUNT = 10
MIN_TILT_DEGREES = 20.0
WARNING_UNCERTAINTY, MAX_UNCERTAINTY = 0.01, 0.03
VARY_VIEWS_HINT = "move the board closer, and tilt it by about 30° left, right, up and down"
MAX_RELATIVE_ERROR = 0.001  # fraction of the image diagonal: 0.8 pixels at VGA, 1.5 at 720p
OUTLIER_MEDIAN_RATIO, OUTLIER_PIXELS = 3.0, 0.3  # a view whose error exceeds both is an outlier


@dataclass(frozen=True, eq=False)
class CalibrationReport:
    """The field names are keys of the --json output."""

    camera: Camera
    views: int
    error: float  # RMS reprojection error over all corners, in pixels
    worst_error: float  # maximum per-view RMS error
    cells: MaskArray  # coverage grid: the cells that contain a corner
    tilt: float  # maximum angle between two board normals, in degrees
    left_out: int = 0  # number of outlier views
    uncertainty: float | None = None  # relative standard error of the focal length

    @property
    def is_within_tolerance(self) -> bool:
        return self.error <= MAX_RELATIVE_ERROR * math.hypot(self.camera.width, self.camera.height)


def calibrate_camera(collector: ViewCollector, model: str) -> CalibrationReport:
    candidates = _require_views(collector)
    camera = solve_camera(candidates, collector.image_size, model)
    errors = [compute_rms(estimate_board_pose(view, camera).errors) for view in candidates]
    outlier_threshold = max(OUTLIER_MEDIAN_RATIO * float(np.median(errors)), OUTLIER_PIXELS)
    views = [
        view for view, error in zip(candidates, errors, strict=True) if error <= outlier_threshold
    ]
    if len(views) < MIN_VIEW_COUNT:
        raise IsofaceError(
            f"Only {len(views)} of {len(candidates)} views are inliers and {MIN_VIEW_COUNT} are "
            "required; capture more, with the board flat and still."
        )
    if len(views) < len(candidates):
        camera = solve_camera(views, collector.image_size, model)
    report = _evaluate_camera(views, camera)
    if not report.is_within_tolerance:
        raise IsofaceError(
            f"The best {model} fit has a reprojection error of {report.error:.1f} pixels; "
            "check --squares, keep the board flat and still, or try another --model."
        )
    # Parallel boards fit any focal length with zero reprojection error.
    if report.tilt < MIN_TILT_DEGREES:
        raise IsofaceError(
            f"The views are too similar, with all boards nearly parallel; {VARY_VIEWS_HINT}."
        )
    if (uncertainty := estimate_focal_uncertainty(views, camera)) > MAX_UNCERTAINTY:
        raise IsofaceError(
            f"The views are too similar to determine the focal length (±{uncertainty:.1%}); "
            f"{VARY_VIEWS_HINT}."
        )
    return replace(report, left_out=len(candidates) - len(views), uncertainty=uncertainty)


def check_calibration(collector: ViewCollector, camera: Camera) -> CalibrationReport:
    """Measure the reprojection error of an existing calibration on new views."""
    views = _require_views(collector)
    if (resized := camera.scale_to_size(*collector.image_size)) is None:
        raise IsofaceError(
            f"The calibration is for {camera.width}×{camera.height} and the images are "
            f"{collector.image_size[0]}×{collector.image_size[1]}; calibrate at this resolution."
        )
    return _evaluate_camera(views, resized)


def _require_views(collector: ViewCollector) -> list[BoardView]:
    if not collector.detection_count:
        raise IsofaceError(
            f"Detected no {collector.board} in {format_count(collector.image_count, 'image')}; "
            "specify the board with --board and --squares, which counts squares and not corners."
        )
    if (distinct_count := len(collector.distinct_views)) < MIN_VIEW_COUNT:
        problem = "too few" if collector.detection_count < MIN_VIEW_COUNT else "too similar"
        raise IsofaceError(
            f"The views are {problem}: {collector.detection_count} of {collector.image_count} "
            f"images show the board, in {format_count(distinct_count, 'distinct pose')}; "
            f"move and tilt it to at least {MIN_VIEW_COUNT}."
        )
    return collector.select_diverse_views()


def _evaluate_camera(views: Sequence[BoardView], camera: Camera) -> CalibrationReport:
    poses = [estimate_board_pose(view, camera) for view in views]
    normals = np.array([pose.normal for pose in poses])
    return CalibrationReport(
        camera,
        len(views),
        error=compute_rms(np.concatenate([pose.errors for pose in poses])),
        worst_error=max(compute_rms(pose.errors) for pose in poses),
        cells=compute_coverage(views, (camera.width, camera.height)),
        tilt=math.degrees(math.acos(min(np.abs(normals @ normals.T).min(), 1))),
    )
