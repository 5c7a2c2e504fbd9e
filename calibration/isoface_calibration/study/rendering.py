"""Section 3.2: the enrolled faces are rendered at the poses around the probe's."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from isoface.geometry.pose import ViewAngles
from isoface.recognition.embedder import l2_normalize
from isoface.texture.rendering import inpaint_texture
from isoface.utils.array_types import FloatArray, ImageArray, MaskArray
from isoface_calibration.evaluation.image_loading import show_progress
from isoface_calibration.study import conditions
from isoface_calibration.study.conditions import EMBEDDER, RENDERING, Scores, make_condition
from isoface_calibration.study.data import StudyData
from isoface_calibration.study.features import Extractors
from isoface_calibration.study.images import render_input
from isoface_calibration.study.sparse import compute_reconstruction_errors, compute_sparse_code

MAX_ANGLE_DEGREES = 92  # for yaw and pitch
TILE_DEGREES = 12  # probes in one tile are sparse-coded as a batch, which affects only speed


class PoseGrid(NamedTuple):
    step: int  # degrees
    radius: int  # steps from a window's center to its edge

    def find_nearest(self, view: ViewAngles) -> ViewAngles:
        max_index = MAX_ANGLE_DEGREES // self.step
        return ViewAngles(
            *(self.step * min(max(round(a / self.step), -max_index), max_index) for a in view)
        )

    def list_window(self, view: ViewAngles) -> list[ViewAngles]:
        offsets = range(-self.radius * self.step, self.radius * self.step + 1, self.step)
        yaws, pitches = (
            [angle + offset for offset in offsets if abs(angle + offset) <= MAX_ANGLE_DEGREES]
            for angle in self.find_nearest(view)
        )
        return [ViewAngles(*angles) for angles in product(yaws, pitches)]


PAPER_GRID = PoseGrid(4, 3)
EMBEDDER_GRID = PoseGrid(12, 1)  # the same span with a ninth of the poses, as embedding is slow


class Query(NamedTuple):
    row: int
    noise: int
    view: ViewAngles
    vectors: dict[str, FloatArray]  # by feature


class PoseDictionary:
    """The descriptors of all enrolled people at each pose, rendered lazily."""

    def __init__(
        self, heads: Sequence[tuple[ImageArray, FloatArray]], extractors: Extractors
    ) -> None:
        """Each head is an inpainted texture map and (468, 3) vertices."""
        self._heads, self._extractors = heads, extractors
        self._entries: dict[ViewAngles, dict[str, FloatArray]] = {}

    def get_atoms(self, views: Sequence[ViewAngles], feature: str) -> FloatArray:
        """Return (views × people, D) unit vectors."""
        for view in set(views) - set(self._entries):
            renders = [render_input(*head, view) for head in self._heads]
            self._entries[view] = {
                name: np.array([extract(render).vector for render in renders])
                for name, extract in self._extractors.items()
            }
        atoms = np.concatenate([self._entries[view][feature] for view in views], dtype=np.float32)
        atoms /= np.sqrt(np.einsum("ad,ad->a", atoms, atoms))[:, None] + 1e-12  # in-place L2 norm
        return atoms

    def evict_below_yaw(self, yaw: float) -> None:
        self._entries = {view: entry for view, entry in self._entries.items() if view.yaw >= yaw}


def compute_scores_by_rule(
    probes: FloatArray, atoms: FloatArray, windows: MaskArray, nearest: Sequence[int]
) -> dict[str, FloatArray]:
    """Return (Q, people) scores of (Q, D) `probes` against (V × people, D) `atoms`, all unit norm.

    `windows` (Q, V) masks each probe's poses, and `nearest` (Q,) indexes the window's center.
    """
    probe_count, view_count = windows.shape
    person_count, cosines = len(atoms) // view_count, (atoms @ probes.T).T
    code = compute_sparse_code(atoms, cosines, windows.repeat(person_count, axis=1))
    by_view = cosines.reshape(probe_count, view_count, person_count)
    return {
        conditions.SPARSE: 1
        - compute_reconstruction_errors(code, np.arange(len(atoms)) % person_count),
        conditions.NEAREST: by_view[np.arange(probe_count), nearest],
        conditions.WINDOW_MAX: np.where(windows[..., None], by_view, -1).max(axis=1),
        conditions.WINDOW_MEAN: _score_window_means(probes, atoms, windows),
    }


def _score_window_means(probes: FloatArray, atoms: FloatArray, windows: MaskArray) -> FloatArray:
    """Return the (Q, people) cosines of `probes` with each person's mean atom in their window.

    This is the runtime's `score_renders`, batched so that each distinct window is summed once.
    """
    distinct_windows, window_indices = np.unique(windows, axis=0, return_inverse=True)
    sums = distinct_windows.astype(atoms.dtype) @ atoms.reshape(windows.shape[1], -1)
    means = l2_normalize(sums.reshape(len(distinct_windows), -1, atoms.shape[1]))
    return np.asarray((means @ probes.T)[window_indices.ravel(), :, np.arange(len(probes))])


def _batch_by_tile(queries: Sequence[Query], grid: PoseGrid) -> list[list[Query]]:
    """Return batches of queries, by ascending yaw."""
    tiles = defaultdict(list)
    for query in queries:
        yaw, pitch = grid.find_nearest(query.view)
        tiles[yaw // TILE_DEGREES, pitch // TILE_DEGREES].append(query)
    return [tiles[key] for key in sorted(tiles)]


def _build_queries(data: StudyData, shape: str) -> list[Query]:
    queries = []
    for row, image, face, error in data.iter_probes("extracting probe features"):
        for noise in conditions.get_noise_levels(RENDERING, shape):
            crop, view = face.crop_upright(image, noise * error)
            vectors = {name: extract(crop).vector for name, extract in data.extractors.items()}
            queries.append(Query(row, noise, view, vectors))
    return queries


def compute_rendering_scores(data: StudyData, shape: str) -> Scores:
    heads = [
        (inpaint_texture(face.extract_texture_map(image, shape)), face.get_vertices(shape))
        for image, face in data.iter_references()
    ]
    queries = _build_queries(data, shape)
    scores: Scores = defaultdict(data.make_zero_scores)
    handcrafted = [name for name in data.extractors if name != EMBEDDER]
    for grid, names in ((PAPER_GRID, handcrafted), (EMBEDDER_GRID, [EMBEDDER])):
        dictionary = PoseDictionary(heads, {name: data.extractors[name] for name in names})
        for tile in show_progress(
            _batch_by_tile(queries, grid), f"rendering, {shape} shape, {grid.step}°"
        ):
            windows = [set(grid.list_window(query.view)) for query in tile]
            views = sorted(set().union(*windows))
            dictionary.evict_below_yaw(views[0].yaw - TILE_DEGREES)
            in_window = np.array([[view in window for view in views] for window in windows])
            nearest = [views.index(grid.find_nearest(query.view)) for query in tile]
            for name in names:
                probes = l2_normalize(np.array([query.vectors[name] for query in tile], np.float32))
                by_rule = compute_scores_by_rule(
                    probes, dictionary.get_atoms(views, name), in_window, nearest
                )
                for rule, rows in by_rule.items():
                    for query, row in zip(tile, rows, strict=True):
                        condition = make_condition(RENDERING, name, shape, query.noise, rule)
                        scores[condition][query.row] = row
    # The crop control reuses these probe descriptors.
    return scores | (_compute_crop_scores(data, queries) if shape == conditions.MEAN else {})


def _compute_crop_scores(data: StudyData, queries: Sequence[Query]) -> Scores:
    references = [face.crop_upright(image)[0] for image, face in data.iter_references()]
    scores: Scores = defaultdict(data.make_zero_scores)
    for name, extract in data.extractors.items():
        gallery = l2_normalize(np.array([extract(crop).vector for crop in references], np.float32))
        for query in queries:
            vector = l2_normalize(query.vectors[name].astype(np.float32))
            scores[make_condition(conditions.CROP, name)][query.row] = gallery @ vector
    return scores
