"""Coverage of a texture map, and the pose hints that increase it during enrollment."""

from functools import cache

import cv2
import numpy as np

from isoface.geometry.pose import ViewAngles
from isoface.texture.extraction import compute_viewing_alpha
from isoface.texture.uv_layout import build_uv_grid
from isoface.types import Hint
from isoface.utils.array_types import ImageArray, MaskArray

GRID_SIZE = 56
MIN_COVERED_ALPHA = 127  # a viewing angle of at most 45°
MIN_VIEW_COVERAGE = 0.6  # a hint is satisfied when this fraction of its mask is covered
# Hints use the person's left and right, which are mirrored in the image.
HINT_VIEWS = {
    Hint.FACE_CAMERA: ViewAngles(0, 0),
    Hint.TURN_LEFT: ViewAngles(-28, 0),
    Hint.TURN_RIGHT: ViewAngles(28, 0),
    Hint.TILT_UP: ViewAngles(0, 18),
    Hint.TILT_DOWN: ViewAngles(0, -18),
}


@cache
def _compute_hint_masks() -> dict[Hint, MaskArray]:
    """Return the skin cells covered by each hint's view; off-axis masks exclude the frontal one."""
    uv_grid = build_uv_grid(GRID_SIZE)
    masks = {
        hint: (compute_viewing_alpha(uv_grid.normals @ -view.rotation[2]) >= MIN_COVERED_ALPHA)
        & (uv_grid.skin_mask.ravel() > 0)
        for hint, view in HINT_VIEWS.items()
    }
    frontal_mask = masks[Hint.FACE_CAMERA]
    return {
        hint: mask if mask is frontal_mask else mask & ~frontal_mask for hint, mask in masks.items()
    }


def _compute_covered_mask(alpha: ImageArray) -> MaskArray:
    return np.asarray(cv2.resize(alpha, (GRID_SIZE, GRID_SIZE)).ravel() >= MIN_COVERED_ALPHA)


def compute_coverage(alpha: ImageArray) -> float:
    """Return the covered fraction of the union of all hint masks, from a (224, 224) `alpha`."""
    return float(
        _compute_covered_mask(alpha)[np.any(list(_compute_hint_masks().values()), axis=0)].mean()
    )


def select_pose_hint(alpha: ImageArray) -> Hint | None:
    covered = _compute_covered_mask(alpha)
    return next(
        (
            hint
            for hint, mask in _compute_hint_masks().items()
            if covered[mask].mean() < MIN_VIEW_COVERAGE
        ),
        None,
    )
