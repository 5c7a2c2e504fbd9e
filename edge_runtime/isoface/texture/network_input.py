"""Input preprocessing for the texture embedder, shared by training and inference."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from isoface.geometry.shape_model import load_default_shape_model, load_topology
from isoface.texture.extraction import GRID_SIZE
from isoface.texture.rendering import inpaint_texture
from isoface.texture.uv_layout import build_uv_grid
from isoface.utils.array_types import FloatArray, ImageArray

SHAPE_LEVELS_PER_MM = 12.0


def render_shape_map(shape: FloatArray) -> ImageArray:
    """Encode the xyz offsets of a (468, 3) `shape` from the mean as (56, 56, 3); 128 is zero."""
    mesh = load_topology()
    offsets = mesh.append_rings(shape) - mesh.append_rings(load_default_shape_model().mean)
    levels = 128.5 + SHAPE_LEVELS_PER_MM * build_uv_grid(GRID_SIZE).raster.interpolate_attributes(
        offsets
    )
    return np.asarray(levels.clip(0, 255), np.uint8).reshape(GRID_SIZE, GRID_SIZE, 3)


def compose_network_input(
    panels: Sequence[str],
    input_size: tuple[int, int],
    texture: ImageArray,
    crop: ImageArray,
    shape: FloatArray,
) -> ImageArray:
    """Return the (height, width, 3) BGR image of `panels`, concatenated horizontally."""
    panel_builders: dict[str, Callable[[], ImageArray]] = {
        "photo": lambda: crop,
        "texture": lambda: inpaint_texture(texture),
        "shape": lambda: render_shape_map(shape),
    }
    size = (input_size[0] // len(panels), input_size[1])
    return np.hstack([cv2.resize(panel_builders[panel](), size) for panel in panels])
