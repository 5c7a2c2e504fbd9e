"""Linear 3D shape model and topology of the face mesh."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from isoface.utils.array_types import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """Coordinates are millimeters in the head frame, whose origin is the sellion.

    Each basis vector is scaled to one standard deviation: coefficients have a unit normal prior.
    """

    mean: FloatArray  # (468, 3)
    identity: FloatArray  # (I, 468, 3)
    expression: FloatArray  # (E, 468, 3)
    rigidity: FloatArray  # (468,) vertex weights for the pose fit; they sum to 1


@dataclass(frozen=True, eq=False)
class Topology:
    """The face mesh with its holes closed, extended by vertex rings that cover hair and ears."""

    triangles: IntArray  # (T, 3), with consistent winding order
    uv: FloatArray  # (V, 2) in the unit square; the 468 landmarks come first
    ring_anchor: IntArray  # (V - 468,) the face contour vertex that each ring vertex is attached to
    ring_offset: FloatArray  # (V - 468, 3) millimeters from the anchor
    mirror_indices: IntArray  # (468,) the index of each landmark's symmetric counterpart

    def append_rings(self, vertices: FloatArray) -> FloatArray:
        """Extend (468, 3) head-frame `vertices` with the ring vertices, giving (V, 3)."""
        return np.concatenate(
            [vertices, vertices.take(self.ring_anchor, axis=0) + self.ring_offset]
        )


@cache
def _load_bundled_arrays() -> dict[str, FloatArray]:
    with (
        (files("isoface.geometry") / "shape_model.npz").open("rb") as file,
        np.load(file) as arrays,
    ):
        return dict(arrays)


def load_default_shape_model() -> ShapeModel:
    names = ("mean", "identity", "expression", "rigidity")
    return ShapeModel(*(_load_bundled_arrays()[name].astype(np.float32) for name in names))


@cache
def load_topology() -> Topology:
    arrays = _load_bundled_arrays()
    return Topology(
        triangles=arrays["triangles"].astype(np.intp),
        uv=arrays["uv"],
        ring_anchor=arrays["ring_anchor"].astype(np.intp),
        ring_offset=arrays["ring_offset"],
        mirror_indices=arrays["mirror"].astype(np.intp),
    )
