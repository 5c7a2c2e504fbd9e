import subprocess
import sys

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates
from scipy.spatial import Delaunay

from isoface.geometry.mesh import IBUG_68
from isoface.geometry.pose import ViewAngles
from isoface.geometry.shape_model import load_default_shape_model
from isoface.texture.correction import (
    BORDER_POINTS,
    DEFAULT_MODEL_PATH,
    Corrector,
    get_canonical_landmarks,
    make_corrector_input,
    warp_texture,
)
from isoface.texture.extraction import extract_texture
from isoface_export.corrector.evaluation import evaluate_corrector
from isoface_export.corrector.faces import IMAGE_SIZE, FittedFace, extract_faces, make_centered_pose
from isoface_export.corrector.perturbation import make_perturbed_map
from isoface_export.dataset.people import collect_people

CANONICAL = get_canonical_landmarks()


def make_coordinate_image(size, channel_count):
    """An image whose first two channels are each pixel's x and y."""
    y, x = np.indices((size, size), np.float32)
    return np.dstack([x, y, *[x] * (channel_count - 2)])


def sample_image(image, points):
    return np.column_stack(
        [map_coordinates(image[..., c], points.T[::-1], order=1) for c in (0, 1)]
    )


def test_warp_with_canonical_landmarks_is_identity():
    texture = np.random.default_rng(0).integers(0, 256, (224, 224, 4), np.uint8)
    assert np.abs(warp_texture(texture, CANONICAL).astype(int) - texture).max() <= 1


@settings(derandomize=True, max_examples=5, deadline=None)
@given(st.integers(0, 999))
def test_warp_applies_affine_matrix_of_equation_6_per_triangle(seed):
    rng = np.random.default_rng(seed)
    detected = CANONICAL + rng.uniform(-4, 4, CANONICAL.shape)
    targets, sources = np.float32([[*CANONICAL, *BORDER_POINTS], [*detected, *BORDER_POINTS]])
    triangulation, warped = Delaunay(targets), warp_texture(make_coordinate_image(224, 4), detected)
    assert len(targets) == 76
    for x, y in rng.integers(1, 223, (50, 2)):
        corners = triangulation.simplices[triangulation.find_simplex((x, y))]
        matrix = cv2.getAffineTransform(targets[corners], sources[corners])
        assert warped[y, x, :2] == pytest.approx(matrix @ (x, y, 1), abs=0.05)


@pytest.mark.parametrize("view", [ViewAngles(0, 0), ViewAngles(30, -10)])
def test_perturbed_map_labels_match_landmark_positions(view):
    mean = load_default_shape_model().mean
    face = FittedFace(
        "",
        make_coordinate_image(IMAGE_SIZE, 3).astype(np.uint8),
        mean,
        make_centered_pose(mean, view.rotation),
    )
    ground_truth = face.pose.project_vertices(mean[list(IBUG_68)])[:, :2]
    texture, landmarks, visible = make_perturbed_map(face, 1, np.random.default_rng(0))
    label_error, canonical_error = (
        np.linalg.norm(sample_image(np.float32(texture), points) - ground_truth, axis=1)[
            visible
        ].mean()
        for points in (landmarks, CANONICAL)
    )
    assert visible.sum() >= 45
    assert label_error < 0.5 < 1.5 < canonical_error  # pixels
    assert make_perturbed_map(face, 0, np.random.default_rng(0)).landmarks == pytest.approx(
        CANONICAL, abs=0.05
    )


def test_network_input_is_invariant_to_brightness_and_occluded_texels(mapper, portraits):
    texture = mapper.map(portraits["eileen"]).texture.copy()
    texture[:, 160:, 3] = 0
    darkened = texture.copy()
    darkened[..., :3] //= 2
    darkened[:, 160:, :3] = 255
    assert np.abs(make_corrector_input(darkened) - make_corrector_input(texture))[0].mean() < 0.05


def test_correction_reduces_perturbed_map_error(mapper, make_people):
    corrector, rng, errors = Corrector(), np.random.default_rng(0), []
    for face in extract_faces(collect_people([make_people(eileen=5, grace=5)]), mapper, 10):
        expected = np.float32(extract_texture(face.image, face.vertices, face.pose))
        perturbed = make_perturbed_map(face, 1, rng).texture
        maps = (perturbed, corrector.correct(perturbed))
        errors.append([np.abs(texture - expected)[40:190, 40:184, :3].mean() for texture in maps])
    before, after = np.mean(errors, axis=0)
    assert after < 0.7 * before


def test_bundled_corrector_halves_validation_error(mapper, data_dir):
    people = collect_people([data_dir / "london"])
    validation_people = {name: people[name] for name in sorted(people)[::8]}
    result = evaluate_corrector(
        Corrector().predict_landmarks, extract_faces(validation_people, mapper, 100)
    )
    assert result.people == 7
    assert result.before > 4
    assert result.after <= result.before / 2


def test_bundled_corrector_has_attribution_and_does_not_import_torch():
    assert "DeBruine and Jones" in onnx.load(DEFAULT_MODEL_PATH).doc_string
    code = "from isoface.texture.correction import *; Corrector(); import sys; print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
