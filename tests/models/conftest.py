import json
import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from common.opencv_baseline import prepare_opencv_model
from isoface.models import copy_sources, load_pack
from isoface.utils.hashing import hash_content


@pytest.fixture(scope="session")
def models_dir():
    directory = os.environ.get("ISOFACE_MODELS")
    return Path(directory) if directory else None


@pytest.fixture(scope="session")
def packs(models_dir):
    return {name: load_pack(name, models_dir) for name in ("standard", "classic")}


@pytest.fixture(scope="session")
def source_directory(tmp_path_factory, models_dir):
    directory = tmp_path_factory.mktemp("sources")
    for name in ("standard", "classic"):
        copy_sources(name, directory, models_dir)
    return directory


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """An empty cache, with access to the real hub and package index disabled."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def opencv_embedder(models_dir):
    return cv2.FaceRecognizerSF.create(str(prepare_opencv_model("embedder", models_dir)), "")


@pytest.fixture(scope="session")
def opencv_detect(models_dir, opencv_runs_yunet):
    """Returns the detection rows of OpenCV's YuNet for an image, largest face first."""
    detector = cv2.FaceDetectorYN.create(
        str(prepare_opencv_model("detector", models_dir)), "", (32, 32)
    )

    def detect_faces(image):
        detector.setInputSize(image.shape[1::-1])
        rows = detector.detect(image)[1]
        return [] if rows is None else sorted(rows, key=lambda row: -row[2])

    return detect_faces


@pytest.fixture(scope="session")
def aligned_faces(astronaut, hopper, opencv_detect, opencv_embedder):
    return np.array(
        [opencv_embedder.alignCrop(image, opencv_detect(image)[0]) for image in (astronaut, hopper)]
    )


@pytest.fixture
def write_pack(tmp_path):
    """Writes a manifest for tmp_path/own.onnx. `overrides` update the embedder's entry."""

    def write_manifest(**overrides):
        model = tmp_path / "own.onnx"
        embedder = {
            "kind": "embedder",
            "file": model.name,
            "sha256": hash_content(model) if model.exists() else "0" * 64,
            "licence": "MIT",
            "input_size": [12, 8],
            "layout": "NCHW",
            "colour_order": "RGB",
            "mean": 127.5,
            "std": 128,
        } | overrides
        embedder = {key: value for key, value in embedder.items() if value is not None}
        models = {"detector": "standard", "landmarks": "standard", "embedder": embedder}
        (tmp_path / "manifest.json").write_text(json.dumps({"name": "own", "models": models}))
        return str(tmp_path)

    return write_manifest
