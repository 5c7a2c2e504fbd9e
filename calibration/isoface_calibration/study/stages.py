"""Run the study's four stages, or load them from the cache."""

import json
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from isoface import IsofaceError, Settings
from isoface.gallery import Gallery
from isoface.models.cache import get_cache_directory
from isoface.pipeline.model_bundle import ModelBundle
from isoface.pipeline.still import StillPipeline
from isoface.utils.atomic_files import lock_path, write_atomically
from isoface.utils.hashing import hash_content, hash_values
from isoface_calibration.study.conditions import NORMALIZATION, RENDERING, SHAPES, Condition, Scores
from isoface_calibration.study.data import StudyData, prepare_study_data
from isoface_calibration.study.datasets import StudyDataset
from isoface_calibration.study.normalization import compute_normalization_scores
from isoface_calibration.study.rendering import compute_rendering_scores

CACHE_VERSION = 2  # increment whenever the same images and models would produce different scores
STAGES = {NORMALIZATION: compute_normalization_scores, RENDERING: compute_rendering_scores}


@dataclass(frozen=True)
class StudyScores:
    scores: Scores
    enrolled: list[str]  # the scores' columns
    missed_face_count: int  # among the probes
    errors: list[str]


def run_study(dataset: StudyDataset, settings: Settings, *, fresh: bool = False) -> StudyScores:
    """Each stage is cached on completion, so an interrupted run resumes after the last one."""
    with ExitStack() as resources:
        models = ModelBundle(settings, resources)
        empty_gallery = resources.enter_context(Gallery(None, models.model_id, None))
        stills = StillPipeline(models, empty_gallery, settings)
        get_data = cache(lambda: prepare_study_data(dataset, models, stills))
        directory = get_cache_directory() / "study" / _compute_cache_key(dataset, models, settings)
        results = []
        for method, shape in product(STAGES, SHAPES):
            path = directory / f"{method}-{shape}.npz"
            if fresh or not (result := _load_stage(path)):
                _save_stage(path, result := _run_stage(STAGES[method], get_data(), shape))
            results.append(result)
    return replace(results[0], scores={c: rows for r in results for c, rows in r.scores.items()})


def _run_stage(
    stage: Callable[[StudyData, str], Scores], data: StudyData, shape: str
) -> StudyScores:
    probes = data.dataset.probes
    if (missed_count := sum(probe.path not in data.faces for probe in probes)) == len(probes):
        raise IsofaceError(f"No probe has a detectable face; extract {data.dataset.name} again.")
    return StudyScores(stage(data, shape), data.enrolled, missed_count, data.errors)


def _compute_cache_key(dataset: StudyDataset, models: ModelBundle, settings: Settings) -> str:
    def hash_image(path: Path) -> tuple[str, str | None]:
        with suppress(OSError):
            return path.name, hash_content(path)
        return path.name, None

    return hash_values(
        CACHE_VERSION,
        cv2.__version__,
        models.model_id,
        models.backend.name,
        [models.pack.get_graph_key(role) for role in models.pack.models],
        [array.tobytes() for array in vars(models.fitter.model).values()],
        (settings.min_face, settings.max_faces),
        [hash_image(path) for path in dataset.reference_paths.values()],
        [hash_image(probe.path) for probe in dataset.probes],
    )


def _save_stage(path: Path, result: StudyScores) -> None:
    metadata = json.dumps(
        [list(result.scores), result.enrolled, result.missed_face_count, result.errors]
    )
    with lock_path(path), write_atomically(path) as temporary_path:
        np.savez(temporary_path, scores=np.array(list(result.scores.values())), notes=metadata)


def _load_stage(path: Path) -> StudyScores | None:
    """Return None if the cache file is missing or corrupt."""
    with (
        suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
        path.open("rb") as file,
        np.load(file) as arrays,
    ):
        conditions, *rest = json.loads(str(arrays["notes"]))
        scores = {Condition(*c): rows for c, rows in zip(conditions, arrays["scores"], strict=True)}
        return StudyScores(scores, *rest)
    return None
