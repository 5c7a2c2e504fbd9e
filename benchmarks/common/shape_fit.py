"""The speed table's row for shape fitting and texture extraction, compared with eos-py."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import cv2

from common.eos_baseline import EosFitter
from isoface.geometry.shape_fit import ShapeFitter
from isoface.media.images import list_images, load_image
from isoface.pipeline.model_bundle import ModelBundle
from isoface.settings import Settings
from isoface.texture.extraction import extract_texture
from isoface.utils.array_types import FloatArray, ImageArray

VIEW_DIRECTORIES = (
    "neutral_front",
    "smiling_front",
    "neutral_left_3quarter",
    "smiling_right_3quarter",
)
PERSON_COUNT = 5
REPEAT_COUNT = 20  # one isoface call is too short to time


def measure_cpu_ms(operation: Callable[[], object], repeat_count: int = 1) -> float:
    start = time.process_time()
    for _ in range(repeat_count):
        operation()
    return 1000 * (time.process_time() - start) / repeat_count


def run_isoface(fitter: ShapeFitter, image: ImageArray, points: FloatArray) -> ImageArray:
    fit = fitter.fit_landmarks(points)
    return extract_texture(image, fit.observed, fit.pose)


def run_baseline(baseline: EosFitter, bgra: ImageArray, points: FloatArray) -> ImageArray:
    return baseline.fit(bgra, points).extract_texture(bgra)


def generate_table(data_directory: Path) -> Iterator[str]:
    surrey, london = data_directory / "sfm", data_directory / "london"
    paths = [
        path for view in VIEW_DIRECTORIES for path in list_images(london / view)[:PERSON_COUNT]
    ]
    with ExitStack() as resources:
        models = ModelBundle(Settings.load(threads=1, shape_model=surrey), resources)
        baseline, isoface_ms, baseline_ms = EosFitter(surrey), 0.0, 0.0
        for image in map(load_image, paths):
            points = models.localizer.find_faces(image, 40, 1)[0].points
            bgra = cv2.cvtColor(image, cv2.COLOR_BGR2BGRA)
            run_isoface(models.fitter, image, points)  # the first call computes the UV layout
            isoface_ms += measure_cpu_ms(
                partial(run_isoface, models.fitter, image, points), REPEAT_COUNT
            ) / len(paths)
            baseline_ms += measure_cpu_ms(partial(run_baseline, baseline, bgra, points)) / len(
                paths
            )
    yield "| work | ours, ms | eos-py |\n|---|---|---|"
    yield (
        f"| fit and lift | {isoface_ms:.2f} "
        f"| {baseline_ms:.0f} (**{baseline_ms / isoface_ms:.0f}×**) |"
    )
