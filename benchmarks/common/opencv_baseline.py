"""The baseline: OpenCV's YuNet and SFace pipeline, with the weights of the standard pack."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from isoface.errors import InvalidSampleError
from isoface.models import Pack
from isoface.models.graph_cache import get_or_build_graph
from isoface.models.manifest import read_built_in_manifest
from isoface.models.resolver import SourceResolver
from isoface.types import Candidate
from isoface.utils.array_types import FloatArray, ImageArray
from isoface_calibration.evaluation.system_under_test import Prediction, select_main_box

COSINE_THRESHOLD = 0.363  # OpenCV's recommended value
MIN_DETECTION_SCORE = 0.5  # OpenCV's default of 0.9 misses most profiles
PADDING_COLOR = (128, 128, 128)  # black lowers the profile TPIR; edge replication raises the FPIR


def prepare_opencv_model(role: str, models_dir: Path | None = None) -> Path:
    """The standard pack's "detector" or "embedder" in float32, with the original signature.

    cv2.FaceDetectorYN and cv2.FaceRecognizerSF load these files.
    """
    pack = Pack(read_built_in_manifest("standard"), SourceResolver(models_dir=models_dir))
    spec = pack.models[role]
    return get_or_build_graph(
        spec.file,
        pack.get_graph_key(role),
        "common.opencv_baseline:write_float32_model",
        lambda: (pack.resolver.get_verified_path(spec),),
    )


def write_float32_model(output_path: str, source_path: str) -> None:
    """Runs in a child process, so that importing onnx does not affect the measurements."""
    from isoface.models.convert.expand import read_onnx

    Path(output_path).write_bytes(read_onnx(source_path).to_model().SerializeToString())


class OpenCvBaseline:
    """A single-threaded `SystemUnderTest`. `recognize_frame` ignores `margin` and `blur_sigma`.

    `margin` pads each side by that fraction of the image size, for tight crops. `blur_sigma` is
    the standard deviation, in pixels, of a Gaussian blur applied to the frames of a sequence.
    """

    def __init__(self, margin: float = 0.0, blur_sigma: float = 0.0) -> None:
        cv2.setNumThreads(1)
        self._margin, self._blur_sigma = margin, blur_sigma
        self._detector = cv2.FaceDetectorYN.create(
            str(prepare_opencv_model("detector")), "", (320, 320), MIN_DETECTION_SCORE
        )
        self._embedder = cv2.FaceRecognizerSF.create(str(prepare_opencv_model("embedder")), "")
        self._names: list[str] = []
        self._embeddings = np.empty((0, 128), np.float32)

    def recognize_frame(self, frame: ImageArray, embed: bool) -> list[str | None]:
        """Return each face's name, or None if it is unknown or `embed` is false."""
        return [
            self._match_embedding(self._embed_face(frame, face)).name if embed else None
            for face in self._detect_faces(frame)
        ]

    def extract_template(self, image: ImageArray) -> FloatArray:
        """Return the (128,) L2-normalized embedding of the main face."""
        if (embedding := self._embed_main_face(image)) is None:
            raise InvalidSampleError("No face was detected; use a clear image of the face.")
        return embedding

    def compare_templates(self, first: FloatArray, second: FloatArray) -> float:
        return float(first @ second)

    def enroll(self, name: str, image: ImageArray) -> None:
        self._embeddings = np.vstack([self._embeddings, self.extract_template(image)])
        self._names.append(name)

    def identify_image(self, image: ImageArray) -> Prediction:
        embedding = self._embed_main_face(image)
        return Prediction() if embedding is None else self._match_embedding(embedding)

    def identify_sequence(self, frames: Iterable[ImageArray], frame_rate: float) -> Prediction:
        """Make one decision, on the mean of the frames' embeddings."""
        blurred = (
            cv2.GaussianBlur(f, (0, 0), self._blur_sigma) if self._blur_sigma else f for f in frames
        )
        embeddings = [v for v in map(self._embed_main_face, blurred) if v is not None]
        return (
            self._match_embedding(_l2_normalize(np.sum(embeddings, axis=0)))
            if embeddings
            else Prediction()
        )

    def _embed_main_face(self, image: ImageArray) -> FloatArray | None:
        pad = round(self._margin * max(image.shape[:2]))
        image = cv2.copyMakeBorder(
            image, pad, pad, pad, pad, cv2.BORDER_CONSTANT, value=PADDING_COLOR
        )
        if not len(faces := self._detect_faces(image)):
            return None
        boxes = [(x, y, x + width, y + height) for x, y, width, height in faces[:, :4]]
        return self._embed_face(image, faces[select_main_box(boxes, image)])

    def _detect_faces(self, image: ImageArray) -> FloatArray:
        """Return (N, 15) rows of x, y, width, height, five keypoints and a detection score."""
        self._detector.setInputSize((image.shape[1], image.shape[0]))
        faces: FloatArray | None = self._detector.detect(image)[1]
        return np.empty((0, 15), np.float32) if faces is None else faces

    def _embed_face(self, image: ImageArray, face: FloatArray) -> FloatArray:
        return _l2_normalize(self._embedder.feature(self._embedder.alignCrop(image, face))[0])

    def _match_embedding(self, embedding: FloatArray) -> Prediction:
        scores = self._embeddings @ embedding
        best = [Candidate(self._names[i], float(scores[i])) for i in np.argsort(-scores)[:5]]
        return Prediction(
            True, best[0].name if best and best[0].score >= COSINE_THRESHOLD else None, best
        )


def _l2_normalize(vector: FloatArray) -> FloatArray:
    return np.asarray(vector / np.linalg.norm(vector))
