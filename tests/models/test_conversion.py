"""Compares the portable graphs with the models' original runtimes, LiteRT and OpenCV."""

import cv2
import numpy as np
import onnx
import pytest

from isoface.backends.onnx_runner import OnnxRunner
from isoface.models import load_mesh_triangles


def run_model(pack, role, images):
    return OnnxRunner(pack.graph(role), thread_count=1).run({"image": np.asarray(images)})


def run_litert(path, rgb):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    interpreter = litert.Interpreter(str(path))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.float32(rgb[None]))
    interpreter.invoke()
    return [interpreter.get_tensor(entry["index"]) for entry in interpreter.get_output_details()]


def crop_head(astronaut, side):
    return cv2.resize(astronaut[40:200, 145:305], (side, side))


def test_mesh_equals_litert(packs, source_directory, astronaut):
    crop = crop_head(astronaut, 192)
    points, presence = run_litert(source_directory / "face_landmark.tflite", crop[..., ::-1] / 255)
    actual = run_model(packs["standard"], "landmarks", [crop, np.zeros_like(crop)])
    np.testing.assert_allclose(actual["points"][0], points.reshape(468, 3), atol=2e-3)
    assert actual["presence"][0] == pytest.approx(presence.item(), abs=2e-3)
    assert actual["presence"][0] > 5 > 0 > actual["presence"][1]


def test_blazeface_equals_litert(packs, source_directory, astronaut):
    crop = crop_head(astronaut, 128)
    source = source_directory / "face_detection_short_range.tflite"
    regressors, logits = run_litert(source, crop[..., ::-1] / 127.5 - 1)
    actual = run_model(packs["classic"], "detector", [crop])
    np.testing.assert_allclose(actual["regressors"], regressors, atol=5e-3, rtol=1e-4)
    np.testing.assert_allclose(actual["scores"], (1 + np.tanh(logits[..., 0] / 2)) / 2, atol=1e-4)
    assert actual["scores"].max() > 0.8


def test_sface_equals_opencv_including_color_order(packs, aligned_faces, opencv_embedder):
    expected = np.concatenate([opencv_embedder.feature(face) for face in aligned_faces])
    actual = run_model(packs["standard"], "embedder", aligned_faces)["embedding"]
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_yunet_equals_opencv_on_non_square_image(packs, astronaut, opencv_detect):
    image = np.ascontiguousarray(astronaut[:288, :416])
    actual = run_model(packs["standard"], "detector", [image])
    cells = [
        (x, y, stride)
        for stride in (8, 16, 32)
        for y in range(288 // stride)
        for x in range(416 // stride)
    ]
    assert actual["scores"].shape == (1, len(cells))
    best_index = actual["scores"][0].argmax()
    *cell, stride = cells[best_index]
    points = (actual["points"][0, best_index].reshape(5, 2) + cell) * stride
    expected = opencv_detect(image)[0]
    np.testing.assert_allclose(
        np.exp(actual["boxes"][0, best_index, 2:]) * stride, expected[2:4], atol=0.1
    )
    np.testing.assert_allclose(points.ravel(), expected[4:14], atol=0.1)
    assert actual["scores"][0, best_index] == pytest.approx(expected[14], abs=1e-3)


def test_portable_graphs_use_opset_17_and_one_uint8_input(packs):
    for path in {pack.graph(role) for pack in packs.values() for role in pack.models}:
        model = onnx.load(path)
        assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 17)]
        (image,) = model.graph.input
        assert (image.name, image.type.tensor_type.elem_type) == ("image", onnx.TensorProto.UINT8)


def test_triangles_form_one_oriented_surface_over_all_vertices(models_dir):
    if models_dir:
        pytest.skip("the triangles need a download, and ISOFACE_MODELS is set")
    triangles = load_mesh_triangles()
    assert triangles.shape == (852, 3)
    assert set(triangles.ravel()) == set(range(468))
    edges = {(a, b) for row in triangles for a, b in zip(row, np.roll(row, 1), strict=True)}
    assert len(edges) == triangles.size
