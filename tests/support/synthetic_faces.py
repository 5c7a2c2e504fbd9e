"""Synthetic faces and poses with known ground truth."""

import cv2
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from isoface.geometry.pose import Pose, euler_to_rotation
from isoface.geometry.shape_model import load_default_shape_model, load_topology
from isoface.texture.rendering import render_mesh

MODEL, MESH = load_default_shape_model(), load_topology()
FRAME_SIZE = 320

fast_settings = settings(derandomize=True, max_examples=30, deadline=None, database=None)
rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)
euler_angles = st.tuples(st.floats(-80, 80), st.floats(-60, 60), st.floats(-179, 179))


def make_pose(yaw=0, pitch=0, roll=0, scale=1.0, origin=(160, 130)):
    return Pose(euler_to_rotation(yaw, pitch, roll), scale, np.array([*origin, 0], np.float32))


def compute_rotation_error(first, second):
    """Return the geodesic distance between two (3, 3) rotations, in degrees."""
    return np.degrees(np.linalg.norm(cv2.Rodrigues(np.float64(first) @ np.float64(second).T)[0]))


def compute_rms(offsets):
    return np.sqrt(np.square(offsets).sum(axis=-1).mean())


def make_smooth_texture(rng, size=224):
    return cv2.resize(rng.integers(0, 256, (9, 9, 3), np.uint8), (size, size))


def render_mean_face(texture, pose, size=FRAME_SIZE):
    """Render the mean shape with `texture` on a black background."""
    points = pose.project_vertices(MESH.append_rings(MODEL.mean))
    return render_mesh(texture, points, size, np.zeros((size, size, 3), np.uint8))


def get_texel_index(vertex):
    """Return the (row, column) of `vertex` in the texture map."""
    return tuple((MESH.uv[vertex, ::-1] * 224).astype(int))
