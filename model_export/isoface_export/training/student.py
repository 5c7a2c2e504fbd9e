"""The fast recipe's network: a fixed resampling of the panels, followed by a pack's embedder.

The resampling is a frontal render of the map on the mean face, aligned like a crop. Eyes, nose and
mouth then have the positions and scale on which the embedder was trained.
"""

from collections.abc import Sequence

import numpy as np
import onnx
from scipy.ndimage import distance_transform_edt

from isoface.backends.graph_optimization.layers import fold_batch_norm_statistics
from isoface.gallery.records import CROP_SIZE
from isoface.geometry.mesh import KEYPOINT_WEIGHTS
from isoface.geometry.shape_model import load_default_shape_model, load_topology
from isoface.geometry.transforms import fit_similarity
from isoface.models.convert.graph import Graph, make_float_info, make_int64_array
from isoface.recognition.alignment import ALIGNMENT_TEMPLATE
from isoface.texture.raster import rasterize_mesh
from isoface.texture.uv_layout import MAP_SIZE
from isoface.utils.array_types import FloatArray, IntArray


def compute_frontal_uv(size: tuple[int, int]) -> FloatArray:
    """(height, width, 2): the UV coordinates, from 0 to 1, of each pixel of a frontal crop."""
    mesh, mean, side = load_topology(), load_default_shape_model().mean, max(size)
    points = mesh.append_rings(mean)
    transform = fit_similarity(KEYPOINT_WEIGHTS @ mean[:, :2], ALIGNMENT_TEMPLATE)
    in_crop = points[:, :2] @ transform[:, :2].T + transform[:, 2]
    points[:, :2] = (in_crop + 0.5) * np.divide(size, CROP_SIZE) - 0.5
    raster = rasterize_mesh(points, mesh.triangles, side)
    uv = np.full((side * side, 2), np.nan, np.float32)
    uv[raster.pixel_indices] = raster.interpolate_attributes(mesh.uv)
    uv_image = uv.reshape(side, side, 2)[: size[1], : size[0]]
    _, nearest = distance_transform_edt(np.isnan(uv_image[..., 0]), return_indices=True)
    return np.asarray(uv_image[tuple(nearest)])


def _make_uniform_uv(size: tuple[int, int]) -> FloatArray:
    return np.dstack(np.meshgrid(*((np.arange(side) + 0.5) / side for side in size)))


def compute_bilinear_taps(
    uv: FloatArray, panel_index: int, panel_count: int
) -> tuple[IntArray, FloatArray]:
    """For (H, W, 2) `uv` in one panel: four indices into the flattened input, and their weights.

    Both are (4, H, W).
    """
    positions = (uv * MAP_SIZE - 0.5).clip(0, MAP_SIZE - 1.001)
    corners = np.floor(positions) + np.array([[0, 0], [1, 0], [0, 1], [1, 1]])[:, None, None]
    column, row = np.moveaxis(corners.astype(np.intp), -1, 0)
    return (row * panel_count + panel_index) * MAP_SIZE + column, (
        1 - np.abs(positions - corners)
    ).prod(axis=-1)


def build_student_graph(
    embedder: onnx.ModelProto, size: tuple[int, int], panels: Sequence[str]
) -> Graph:
    """`embedder` is a pack's graph, and `size` its input (width, height)."""
    graph = Graph.from_model(fold_batch_norm_statistics(embedder))
    cast, *body = graph.nodes  # every pack's graph begins with a Cast from uint8 to float
    graph.nodes = []
    graph.inputs = [make_float_info("panels", ["N", MAP_SIZE, MAP_SIZE * len(panels), 3])]
    # Gather instead of GridSample, whose coordinates would be too imprecise in float16.
    flat, images = graph.add_node("Reshape", "panels", make_int64_array(0, -1, 3)), []
    for index, panel in enumerate(panels):
        uv = _make_uniform_uv(size) if panel == "photo" else compute_frontal_uv(size)
        indices, weights = compute_bilinear_taps(uv, index, len(panels))
        taps = graph.add_node("Gather", flat, indices.astype(np.int32), axis=1)
        weighted = graph.add_node("Mul", taps, weights[..., None].repeat(3, -1).astype(np.float32))
        images.append(graph.add_node("ReduceSum", weighted, make_int64_array(1), keepdims=0))
    graph.rename_tensor(_add_panel_mixer(graph, images, panels), cast.output)
    graph.nodes += body
    return graph


def _add_panel_mixer(graph: Graph, images: Sequence[str], panels: Sequence[str]) -> str:
    """Mix several panels with a trainable Conv, initialized to pass the most crop-like one."""
    if len(panels) == 1:
        return images[0]
    first_channel = 3 * panels.index(min(panels, key=("photo", "texture", "shape").index))
    kernel = np.zeros((3, 3 * len(panels), 3, 3), np.float32)
    kernel[:, first_channel : first_channel + 3, 1, 1] = np.eye(3)
    stacked = graph.add_node(
        "Transpose", graph.add_node("Concat", *images, axis=3), perm=[0, 3, 1, 2]
    )
    mixed = graph.add_node("Conv", stacked, kernel, pads=[1, 1, 1, 1])
    return graph.add_node("Transpose", mixed, perm=[0, 2, 3, 1])
