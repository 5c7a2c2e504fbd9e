"""A data set of six synthetic people, and a pack with a small embedder that trains quickly."""

import json

import cv2
import numpy as np
import onnx
import pytest

from isoface.cli import main
from isoface.media.images import save_image
from isoface.models.convert.graph import Graph, make_float_info
from isoface.utils.hashing import hash_content
from isoface_export.dataset.reader import Dataset
from support.frames import crop_portrait

pytest.importorskip("torch", reason="training needs the train extra")

TINTS = ((1, 1, 1, 0), (0.5, 0.8, 1, 0), (1, 1, 0.75, 0))


@pytest.fixture(scope="session")
def people(tmp_path_factory, astronaut, hopper):
    """Two real faces in three tints each, with three images per person."""
    directory = tmp_path_factory.mktemp("people")
    portraits = crop_portrait(astronaut, 224, 120, 105), crop_portrait(hopper, 265, 220, 215)
    for index in range(6):
        portrait = cv2.multiply(portraits[index % 2], TINTS[index // 2])
        (directory / f"person {index}").mkdir()
        for roll in (-9, 0, 9):
            rotation = cv2.getRotationMatrix2D((120, 120), roll, 1 + roll / 90)
            image = cv2.warpAffine(portrait, rotation, (240, 240))
            save_image(directory / f"person {index}" / f"{roll}.png", image)
    return directory


@pytest.fixture(scope="session")
def dataset(people, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("dataset")
    assert (
        main(["dataset", str(people), str(output_directory), "--kinds", "AB", "--workers", "1"])
        == 0
    )
    return Dataset(output_directory)


@pytest.fixture(scope="session")
def make_pack(tmp_path_factory):
    def write_pack(last_op="Identity", **attributes):
        rng = np.random.default_rng(0)
        graph = Graph(inputs=[make_float_info("x", ["N", 3, 24, 24])])

        def make_weights(*shape):
            return np.float32(rng.normal(size=shape) / np.sqrt(np.prod(shape[1:])))

        x = graph.add_node("Conv", "x", make_weights(8, 3, 3, 3), strides=[2, 2], **attributes)
        x = graph.add_node(
            "BatchNormalization", x, *(0.5 + abs(make_weights(8)) / 2 for _ in range(4))
        )
        x = graph.add_node("PRelu", x, make_weights(8, 1, 1) / 4)
        x = graph.add_node("Conv", x, make_weights(8, 8, 3, 3), make_weights(8), strides=[2, 2])
        x = graph.add_node("Gemm", graph.add_node("Flatten", x), make_weights(16, 200), transB=1)
        graph.outputs = [make_float_info(graph.add_node(last_op, x), ["N", 16])]
        directory = tmp_path_factory.mktemp("pack")
        onnx.save(graph.to_model(), directory / "small.onnx")
        embedder = {
            "kind": "embedder",
            "file": "small.onnx",
            "sha256": hash_content(directory / "small.onnx"),
            "licence": "MIT",
            "input_size": [24, 24],
            "layout": "NCHW",
            "colour_order": "RGB",
            "mean": 127.5,
            "std": 32,
        }
        models = {"detector": "standard", "landmarks": "standard", "embedder": embedder}
        (directory / "manifest.json").write_text(json.dumps({"name": "small", "models": models}))
        return directory

    return write_pack


@pytest.fixture(scope="session")
def small_pack(make_pack):
    return make_pack()
