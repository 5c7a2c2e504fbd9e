"""Alignment of crops and renders to the embedders' 112×112 input."""

import cv2
import numpy as np

from isoface.gallery.records import CROP_SIZE
from isoface.geometry.mesh import KEYPOINT_WEIGHTS
from isoface.geometry.pose import ViewAngles
from isoface.geometry.shape_model import load_topology
from isoface.geometry.transforms import fit_similarity, warp_roi
from isoface.texture.rendering import render_mesh
from isoface.utils.array_types import FloatArray, ImageArray

# ArcFace's five-point template, in pixels: eyes, nose tip and mouth corners.
ALIGNMENT_TEMPLATE = np.array(
    [[38.29, 51.70], [73.53, 51.50], [56.03, 71.74], [41.55, 92.37], [70.73, 92.20]], np.float32
)
# Template adjustment at full profile.
PROFILE_SCALE, PROFILE_ROTATION_DEGREES = 0.96, 4.0
_BLACK_BACKGROUND = np.zeros((CROP_SIZE, CROP_SIZE, 3), np.uint8)


def compute_alignment_template(view: ViewAngles) -> FloatArray:
    """Return the (5, 2) template, scaled and rotated as `view` approaches profile."""
    profile_fraction = float(np.interp(view.yaw, (-50, -25, 25, 50), (-1, 0, 0, 1)))
    scale = 1 + abs(profile_fraction) * (PROFILE_SCALE - 1)
    adjustment = cv2.getRotationMatrix2D(
        (56, 66), -profile_fraction * PROFILE_ROTATION_DEGREES, scale
    )
    return np.asarray(ALIGNMENT_TEMPLATE @ adjustment[:, :2].T + adjustment[:, 2])


def align_crop(image: ImageArray, keypoints: FloatArray, view: ViewAngles) -> ImageArray:
    """Align on (5, 2) `keypoints`. Pads with black: replicated borders bias the embedding."""
    to_frame = cv2.invertAffineTransform(
        fit_similarity(keypoints, compute_alignment_template(view))
    )
    return warp_roi(image, to_frame, CROP_SIZE, cv2.BORDER_CONSTANT)


def render_aligned_face(texture: ImageArray, shape: FloatArray, view: ViewAngles) -> ImageArray:
    """Render an inpainted `texture` on a (468, 3) `shape`, aligned like a crop at `view`."""
    vertices = load_topology().append_rings(shape) @ view.rotation.T
    transform = fit_similarity(
        KEYPOINT_WEIGHTS @ vertices[: len(shape), :2], compute_alignment_template(view)
    )
    vertices[:, :2] = vertices[:, :2] @ transform[:, :2].T + transform[:, 2]
    # Near frontal, edge colors fill the crop; at larger angles the silhouette must be visible.
    return render_mesh(
        texture, vertices, CROP_SIZE, _BLACK_BACKGROUND if view.off_axis_angle > 20 else None
    )
