"""A pack's networks and the shape model. They hold no per-camera state, so threads share them."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from isoface.backends import Runner, choose_backend
from isoface.backends.timing import TimedRunner
from isoface.detection.detectors import DETECTORS
from isoface.detection.landmarks import Landmarker
from isoface.detection.localizer import FaceLocalizer
from isoface.errors import IsofaceError
from isoface.geometry.shape_fit import ShapeFitter
from isoface.geometry.shape_model import ShapeModel, load_default_shape_model
from isoface.models import Pack, load_pack
from isoface.recognition.embedder import (
    Embedder,
    TextureEmbedder,
    compute_hog_descriptors,
    make_onnx_network,
)
from isoface.recognition.matcher import Matcher
from isoface.recognition.reference import RECIPE_VERSION
from isoface.recognition.score_calibration import ScoreCalibration
from isoface.settings import Settings
from isoface.utils.thread_limits import limit_threads

STREAMS = ("crop", "normalized", "rendered")  # available in every pack


def _select_streams(pack: Pack, requested: Sequence[str] | None) -> Sequence[str]:
    available = (*STREAMS, "texture") if "texture" in pack.models else STREAMS
    if missing := set(requested or ()) - set(available):
        raise IsofaceError(
            f"The pack '{pack.name}' has no '{missing.pop()}' stream; "
            f"choose from {', '.join(available)}, or make one with 'isoface train'."
        )
    return requested or available


def _load_shape_model(directory: Path | None) -> ShapeModel:
    if directory is None:
        return load_default_shape_model()
    # Imported late, because SciPy's interpolation is slow to import.
    from isoface.geometry.surrey import load_surrey_shape_model

    return load_surrey_shape_model(directory)


class ModelBundle:
    """Registers the cleanup of its runners and thread limits with `resources`."""

    def __init__(self, settings: Settings, resources: ExitStack) -> None:
        self.backend = choose_backend(settings.backend, settings.threads)
        self.pack = pack = load_pack(settings.pack, settings.models)
        self.model_id = f"{pack.embedder_id}-{RECIPE_VERSION}"
        self.calibration = ScoreCalibration.from_manifest(pack.calibration, pack.name)
        self.matcher = Matcher(self.calibration, _select_streams(pack, settings.streams))
        self.fitter = ShapeFitter(_load_shape_model(settings.shape_model))

        resources.enter_context(limit_threads(settings.threads))
        self.runners: dict[str, TimedRunner] = {}

        def open_runner(role: str) -> Runner:
            runner = self.runners[role] = TimedRunner(self.backend.open(pack, role))
            resources.callback(runner.close)
            return runner

        detector = DETECTORS[pack.models["detector"].kind](open_runner("detector"))
        self.localizer = FaceLocalizer(detector, Landmarker(open_runner("landmarks")))
        spec = pack.models.get("embedder")
        network = (
            make_onnx_network(open_runner("embedder"), spec.input_size)
            if spec
            else compute_hog_descriptors
        )
        texture_embedder = None
        if spec := pack.models.get("texture"):
            texture_network = make_onnx_network(open_runner("texture"), spec.input_size)
            texture_embedder = TextureEmbedder(
                texture_network, spec.panels or ("texture",), spec.input_size
            )
        self.embedder = Embedder(network, self.calibration, texture_embedder)
