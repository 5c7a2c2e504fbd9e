"""Closing the face mesh's holes and extending it by a margin."""

from collections import Counter

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from isoface.texture.raster import compute_signed_areas
from isoface.utils.array_types import FloatArray, IntArray

RINGS_MM = ((13.0, 11.0), (36.0, 36.0))  # each ring's lateral and depth offset from the outline


def find_mirror_indices(frontal: FloatArray) -> IntArray:
    """Each vertex's mirror index, from a (468, 3) face that is nearly symmetric about x = 0."""
    return np.asarray(linear_sum_assignment(cdist(frontal, frontal * (-1, 1, 1), "sqeuclidean"))[1])


def find_boundary_loops(triangles: IntArray) -> list[list[int]]:
    """The loops of edges that belong to one triangle, longest first, in the triangles' winding."""
    edges = [(t[i], t[(i + 1) % 3]) for t in triangles.tolist() for i in range(3)]
    edge_counts = Counter(frozenset(edge) for edge in edges)
    successors = {a: b for a, b in edges if edge_counts[frozenset((a, b))] == 1}
    loops = []
    while successors:
        loop = [min(successors)]
        while (vertex := successors.pop(loop[-1])) != loop[0]:
            loop.append(vertex)
        loops.append(loop)
    return sorted(loops, key=len, reverse=True)


def orient_triangles(triangles: IntArray, frontal: FloatArray) -> IntArray:
    """The consistently wound `triangles`, reversed if they face away from the camera."""
    return triangles if compute_signed_areas(frontal, triangles).sum() > 0 else triangles[:, ::-1]


def split_opening(loop: list[int], frontal: FloatArray) -> tuple[list[int], list[int]]:
    """The upper and lower edge of `loop`, each starting at the corner farthest from x = 0."""
    start = int(np.argmax(np.abs(frontal[loop, 0])))
    ring = loop[start:] + loop[: start + 1]
    first, second = ring[: len(loop) // 2 + 1], ring[len(loop) // 2 :][::-1]
    return (
        (first, second) if frontal[first, 1].mean() < frontal[second, 1].mean() else (second, first)
    )


def close_opening(loop: list[int], frontal: FloatArray) -> IntArray:
    """A strip of triangles across an eye or the mouth."""
    upper, lower = split_opening(loop, frontal)
    strip = [
        triangle
        for i in range(len(upper) - 1)
        for triangle in ((upper[i], upper[i + 1], lower[i]), (upper[i + 1], lower[i + 1], lower[i]))
        if len(set(triangle)) == 3
    ]
    return orient_triangles(np.array(strip), frontal)


def add_rings(outline: list[int], mean: FloatArray) -> tuple[IntArray, FloatArray, IntArray]:
    """The anchors (R,), offsets (R, 3) and triangles of the rings around the face's outline."""
    edge = mean[outline, :2]
    tangent = np.roll(edge, -2, axis=0) - np.roll(edge, 2, axis=0)
    outward = tangent[:, ::-1] * (1, -1) / np.linalg.norm(tangent, axis=1, keepdims=True)
    offsets, triangles, inner = [], [], np.array(outline)
    on_left = (edge + np.roll(edge, -1, axis=0))[:, :1] < 0
    for ring_index, (lateral_mm, depth_mm) in enumerate(RINGS_MM):
        offsets.append(np.column_stack([outward * lateral_mm, np.full(len(edge), depth_mm)]))
        outer = len(mean) + ring_index * len(edge) + np.arange(len(edge))
        a, b, c, d = inner, outer, np.roll(outer, -1), np.roll(inner, -1)
        # The diagonals mirror each other, so that the map is symmetric.
        triangles.append(np.where(on_left, np.column_stack([a, b, c]), np.column_stack([a, b, d])))
        triangles.append(np.where(on_left, np.column_stack([a, c, d]), np.column_stack([b, c, d])))
        inner = outer
    return np.tile(outline, len(RINGS_MM)), np.concatenate(offsets), np.concatenate(triangles)
