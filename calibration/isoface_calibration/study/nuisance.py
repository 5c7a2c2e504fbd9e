"""Fit the nuisance directions of the `classic` pack's descriptors to the London Set.

    python -m isoface_calibration.study.nuisance LONDON_DIR OUT.npz

The shipped file is edge_runtime/isoface/models/packs/classic.npz.
"""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
from sklearn.utils.extmath import randomized_svd

from isoface import IsofaceError, Settings
from isoface.gallery import Gallery
from isoface.gallery.records import VIEWS
from isoface.media.images import load_image
from isoface.pipeline.model_bundle import ModelBundle
from isoface.pipeline.still import StillPipeline
from isoface.recognition.alignment import render_aligned_face
from isoface.recognition.embedder import l2_normalize
from isoface.recognition.hog import HogFeatures, NuisanceSubspace, compute_hog
from isoface.recognition.observation import Observation
from isoface.texture.rendering import inpaint_texture
from isoface.texture.uv_layout import MAP_SIZE, build_uv_grid
from isoface.utils.array_types import FloatArray, ImageArray
from isoface_calibration.evaluation.image_loading import show_progress
from isoface_calibration.study.datasets import LONDON, load_dataset

CREDIT = "Face Research Lab London Set (DeBruine and Jones, 2017), CC BY 4.0"
DIRECTION_COUNT = 64
MAX_OFF_AXIS_DEGREES = 45  # the mesh fails in profile, and those failures must not be fitted
RELIGHTING_COUNT = 2
RENDERED_VIEWS = [view for view in VIEWS if 0 in view]


def relight_crop(crop: ImageArray, normals: FloatArray, rng: np.random.Generator) -> ImageArray:
    """Randomize lighting, blur and noise, which the dataset lacks. `normals` is (112, 112, 3)."""
    # The light is more often above the face than below.
    light_direction = l2_normalize(rng.normal((0, -0.5, -1), (0.8, 0.8, 0)))
    ambient, exposure = rng.uniform(0.1, 0.5), rng.uniform(0.6, 1.5)
    shading = exposure * (ambient + (1 - ambient) * (normals @ light_direction).clip(0))
    blurred = cv2.GaussianBlur(crop * shading[..., None], (0, 0), rng.uniform(0.1, 1.5))
    noisy = blurred + rng.normal(0, rng.uniform(0, 2), shading.shape)[..., None]
    return np.asarray(noisy.clip(1, 255) * crop.any(axis=2, keepdims=True), np.uint8)


def augment_crop(observation: Observation, rng: np.random.Generator) -> Iterator[ImageArray]:
    """Yield the face's crop and relit copies, each also flipped horizontally."""
    crop, pose = observation.extract_crop()[0], observation.fit.pose
    normal_map = build_uv_grid(MAP_SIZE).normals.reshape(MAP_SIZE, MAP_SIZE, 3) * 127 + 128
    normals = (
        render_aligned_face(normal_map.astype(np.uint8), observation.fit.vertices, pose.view) / 127
        - 1
    )
    for image in (crop, *(relight_crop(crop, normals, rng) for _ in range(RELIGHTING_COUNT))):
        yield from (image, cv2.flip(image, 1))


def fit_nuisance(
    people: Sequence[Sequence[HogFeatures]], direction_count: int = DIRECTION_COUNT
) -> NuisanceSubspace:
    """Return the global mean and the principal directions of within-person variation."""
    samples = [sample for person in people for sample in person]
    weight_sum = np.add.reduce([sample.valid_fraction for sample in samples])
    mean = np.add.reduce([sample.valid_fraction * sample.histograms for sample in samples]) / (
        weight_sum + 1e-6
    )
    centering = NuisanceSubspace(mean, np.zeros((0, mean.size), np.float32))
    groups = [np.array([*map(centering.project_out, person)]) for person in people]
    deviations = np.concatenate([group - group.mean(axis=0) for group in groups])
    return NuisanceSubspace(
        mean, randomized_svd(deviations, direction_count, n_iter=15, random_state=0)[2]
    )


def extract_gradients(directory: Path) -> list[list[HogFeatures]]:
    if (london := load_dataset(directory)).name != LONDON:
        raise IsofaceError(
            f"{directory} is not {LONDON}, whose license permits distributing the result."
        )
    settings, rng, people = Settings(pack="classic", gallery=None), np.random.default_rng(0), []
    with ExitStack() as resources:
        empty_gallery = resources.enter_context(Gallery(None))
        stills = StillPipeline(ModelBundle(settings, resources), empty_gallery, settings)
        for person, reference_path in show_progress(london.reference_paths.items(), "reading"):
            paths = [
                p.path
                for p in london.probes
                if p.person == person and p.off_axis_angle <= MAX_OFF_AXIS_DEGREES
            ]
            images: list[ImageArray] = []
            for path in (reference_path, *paths):
                if not (main_face := stills.find_main_observation(load_image(path))):
                    raise IsofaceError(f"No face was detected in {path}; remove that image.")
                images += augment_crop(main_face[0], rng)
                if path == reference_path:
                    texture_map, shape = (
                        inpaint_texture(main_face[0].texture),
                        main_face[0].fit.statistics.shape,
                    )
                    images += [
                        render_aligned_face(texture_map, shape, view) for view in RENDERED_VIEWS
                    ]
            people.append([*map(compute_hog, images)])
    return people


def save_nuisance(path: Path, nuisance: NuisanceSubspace) -> None:
    max_magnitudes = np.abs(nuisance.directions).max(axis=1, keepdims=True)
    directions = np.rint(nuisance.directions * (127 / max_magnitudes)).astype(np.int8)
    mean = nuisance.mean.astype(np.float16)
    np.savez_compressed(path, mean=mean, directions=directions, credit=CREDIT)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, metavar="LONDON_DIR")
    parser.add_argument("out", type=Path, metavar="OUT.npz")
    args = parser.parse_args(argv)
    if args.out.suffix != ".npz" or not args.out.parent.is_dir():
        parser.error(f"Cannot write {args.out}; pass a .npz file in an existing directory.")
    try:
        save_nuisance(args.out, fit_nuisance(extract_gradients(args.directory)))
    except IsofaceError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
