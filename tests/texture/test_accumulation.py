import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isoface.texture.accumulation import TextureAccumulator
from isoface.texture.coverage import compute_coverage, select_pose_hint
from isoface.texture.extraction import extract_texture
from support.synthetic_faces import MODEL, fast_settings, make_pose, rngs


def make_uniform_texture(gray, alpha):
    return np.full((224, 224, 4), (gray, gray, gray, alpha), np.uint8)


def accumulate_textures(textures, max_frame_weight=None):
    accumulator = TextureAccumulator(max_frame_weight)
    for texture in textures:
        accumulator.add_texture(texture)
    return accumulator


@fast_settings
@given(rngs, st.integers(1, 6))
def test_uncapped_accumulation_equals_batch_formula(rng, texture_count):
    textures = rng.integers(0, 256, (texture_count, 224, 224, 4), np.uint8)
    textures[..., 3] *= rng.random((texture_count, 224, 224)) < 0.6
    color, alpha = textures[..., :3], textures[..., 3:].astype(np.float32)
    batch = (alpha * color).sum(axis=0) / np.maximum(alpha.sum(axis=0), 1)
    merged = accumulate_textures(textures).get_texture()
    assert np.abs(merged[..., :3] - batch).max() < 0.51
    assert (merged[..., 3] == textures[..., 3].max(axis=0)).all()


@pytest.mark.parametrize("weight_scale", [0.25, np.full((224, 224), 0.25, np.float32)])
def test_weight_scale_multiplies_alpha(weight_scale):
    accumulator = accumulate_textures([make_uniform_texture(100, 50)])
    accumulator.add_texture(make_uniform_texture(200, 200), weight_scale)
    assert (accumulator.get_texture()[..., :3] == 150).all()


def test_accumulation_has_constant_memory_and_no_drift():
    pair = [make_uniform_texture(60, 255), make_uniform_texture(180, 85)]
    short, long = accumulate_textures(pair), accumulate_textures(pair * 200)
    assert len(pickle.dumps(long)) == len(pickle.dumps(short))
    assert (long.get_texture() == make_uniform_texture(90, 255)).all()


def test_old_samples_decay_only_in_updated_texels():
    half = make_uniform_texture(200, 255)
    half[:, :112, 3] = 0
    merged = accumulate_textures(
        [make_uniform_texture(40, 255)] * 30 + [half] * 2, max_frame_weight=3
    ).get_texture()
    assert (merged[:, :112, 0] == 40).all()
    assert (merged[:, 112:, 0] == 200 - 160 * (3 / 4) ** 2).all()


def test_following_pose_hints_completes_coverage():
    # The person's left is image-right, which is negative yaw.
    hint_poses = {
        "look at the camera": make_pose(),
        "turn left": make_pose(yaw=-28),
        "turn right": make_pose(yaw=28),
        "look up": make_pose(pitch=18),
        "look down": make_pose(pitch=-18),
    }
    accumulator, coverages, hints = TextureAccumulator(), [0], []
    assert compute_coverage(accumulator.alpha) == 0
    while hint := select_pose_hint(accumulator.alpha):
        assert hint not in hints, "a hint must not repeat after its pose was added"
        hints.append(hint)
        accumulator.add_texture(
            extract_texture(np.zeros((320, 320, 3), np.uint8), MODEL.mean, hint_poses[hint.value])
        )
        coverages.append(compute_coverage(accumulator.alpha))
    assert [hint.value for hint in hints[:3]] == ["look at the camera", "turn left", "turn right"]
    assert (np.diff(coverages) > 0).all()
    assert coverages[-1] > 0.9
