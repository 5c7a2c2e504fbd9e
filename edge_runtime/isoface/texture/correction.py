"""Geometric correction of a texture map (Danner et al., 2020, section 2.2).

A network predicts the 68 landmarks in the map, and a warp moves them to their canonical positions.
"""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import Delaunay

from isoface.backends.onnx_runner import OnnxRunner
from isoface.errors import IsofaceError
from isoface.geometry.mesh import IBUG_68
from isoface.geometry.shape_model import load_topology
from isoface.texture.raster import RasterBuffer, compute_signed_areas, rasterize_mesh
from isoface.texture.uv_layout import MAP_SIZE
from isoface.utils.array_types import FloatArray, ImageArray

DEFAULT_MODEL_PATH = Path(__file__).with_name("corrector.onnx")
INPUT_SIZE = MAP_SIZE // 2
NORMALIZATION_WINDOW = (15, 15)  # for local brightness and contrast normalization
FULL_ALPHA = 40.0  # texels with a lower alpha are attenuated in the network input
_BORDER_COORDINATES = (0, (MAP_SIZE - 1) / 2, MAP_SIZE - 1)
BORDER_POINTS = np.delete(
    np.array([(x, y) for y in _BORDER_COORDINATES for x in _BORDER_COORDINATES], np.float32),
    4,
    axis=0,
)


@cache
def get_canonical_landmarks() -> FloatArray:
    """Return the (68, 2) texel coordinates of the landmarks in a correctly fitted map."""
    return np.asarray(load_topology().uv[list(IBUG_68)] * MAP_SIZE - 0.5, np.float32)


@cache
def _rasterize_triangulation() -> RasterBuffer:
    """Rasterize the Delaunay triangulation of the canonical landmarks and 8 border points."""
    points = np.concatenate([get_canonical_landmarks(), BORDER_POINTS])
    triangles = Delaunay(points).simplices
    oriented = np.where(
        compute_signed_areas(points, triangles)[:, None] > 0, triangles, triangles[:, ::-1]
    )
    return rasterize_mesh(np.pad(points, ((0, 0), (0, 1))), oriented, MAP_SIZE)


def warp_texture(texture: ImageArray, landmarks: FloatArray) -> ImageArray:
    """Equations 6 to 8: warp (68, 2) `landmarks` to their canonical positions, piecewise affinely.

    Barycentric interpolation in a triangle is equivalent to multiplying by its matrix M.
    """
    source_coordinates = _rasterize_triangulation().interpolate_attributes(
        np.concatenate([landmarks, BORDER_POINTS], dtype=np.float32)
    )
    x, y = np.ascontiguousarray(source_coordinates.T).reshape(2, MAP_SIZE, MAP_SIZE)
    return cv2.remap(texture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def make_corrector_input(texture: ImageArray) -> FloatArray:
    """Return (3, 112, 112): locally normalized gray and red-green channels, and alpha.

    The input is thus invariant to illumination, skin tone and the color of zero-alpha texels.
    """
    downscaled = cv2.resize(texture, (INPUT_SIZE, INPUT_SIZE), interpolation=cv2.INTER_AREA)
    blue, green, red, alpha = (channel.astype(np.float32) for channel in cv2.split(downscaled))
    visibility = (alpha / FULL_ALPHA).clip(max=1)
    mean_visibility = cv2.blur(visibility, NORMALIZATION_WINDOW) + 1e-3

    def compute_local_mean(values: FloatArray) -> FloatArray:
        return np.asarray(cv2.blur(values * visibility, NORMALIZATION_WINDOW) / mean_visibility)

    gray, redness = (c - compute_local_mean(c) for c in ((blue + green + red) / 3, red - green))
    contrast = compute_local_mean(np.abs(gray))
    gain = visibility / (contrast + contrast.mean() + 1)
    return np.stack([gray * gain, 2 * redness * gain, alpha / 128 - 1])


class Corrector:
    """Corrects texture maps. The network is small, so it runs on the CPU with every backend."""

    def __init__(self, network: Path = DEFAULT_MODEL_PATH) -> None:
        try:
            self._runner = OnnxRunner(network, thread_count=1)
            is_valid = self.predict_landmarks(
                np.zeros((MAP_SIZE, MAP_SIZE, 4), np.uint8)
            ).shape == (68, 2)
        except Exception:  # onnxruntime's exceptions have no narrower common base class
            is_valid = False
        if not is_valid:
            raise IsofaceError(
                f"{network} is not a corrector model; train one with 'isoface corrector'."
            )

    def predict_landmarks(self, texture: ImageArray) -> FloatArray:
        """Return the (68, 2) landmark texel coordinates in a (224, 224, 4) BGRA `texture`."""
        offsets = self._runner.run({"map": make_corrector_input(texture)[None]})["offsets"][0]
        return np.asarray(get_canonical_landmarks() + offsets)

    def correct(self, texture: ImageArray) -> ImageArray:
        return warp_texture(texture, self.predict_landmarks(texture))
