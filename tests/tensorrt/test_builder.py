"""NVIDIA's real parser and builder on every kind of graph. `make test-tensorrt` runs this.

TensorRT for RTX needs no GPU for it. No engine is executed here.
"""

import inspect
import runpy
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import pytest

from isoface.backends.batching import ShapeProfile, get_shape_profile
from isoface.backends.errors import BackendError
from isoface.backends.precision import list_variants
from isoface.backends.tensorrt.builder import UnsupportedGraphError, build_plan
from isoface.backends.tensorrt.library import load_library
from isoface.cli import main
from isoface.media.images import save_image
from isoface.models import load_pack
from isoface.models.convert.graph import Graph, make_float_info, make_int64_array
from isoface_export.export.precision import int8

NORMALIZATION = ("--color-order", "RGB", "--mean", "127.5", "--std", "127.5")


def run_command(*arguments):
    return main(list(map(str, arguments)))


def build_pack(pack_name, roles=None):
    """Builds each graph that a GPU may run for the pack, and returns their roles and precisions."""
    pack, built = load_pack(str(pack_name)), []
    for role in roles or pack.models:
        for variant in list_variants(pack, role):
            plan = build_plan(
                load_library(), variant.prepare_graph(), get_shape_profile(variant.spec)
            )
            assert b"image" in plan
            built.append(f"{role} {variant.precision}")
    return built


def write_embedder(path, *, batch_size="N", has_unsupported_operator=False):
    rng, graph = (
        np.random.default_rng(0),
        Graph(inputs=[make_float_info("data", [batch_size, 3, 16, 16])]),
    )
    x = graph.add_node(
        "Conv", "data", rng.standard_normal((8, 3, 3, 3), np.float32), strides=[2, 2]
    )
    x = graph.add_node("PRelu", x, np.full((8, 1, 1), 0.1, np.float32))
    if has_unsupported_operator:
        x = graph.add_node("Det", x)
    elif batch_size == "N":
        x = graph.add_node("Flatten", x)
    else:
        x = graph.add_node("Reshape", x, make_int64_array(batch_size, -1))
    weights = rng.standard_normal((8 if has_unsupported_operator else 392, 32), np.float32)
    graph.outputs = [make_float_info(graph.add_node("MatMul", x, weights), [batch_size, 32])]
    onnx.save(graph.to_model(), path)
    return path


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory, astronaut, hopper):
    """Six subdirectories of three images each, for INT8 calibration and as training classes."""
    directory = tmp_path_factory.mktemp("images")
    for index in range(18):
        (person_directory := directory / str(index % 6)).mkdir(exist_ok=True)
        image = (astronaut[:260, 100:360], hopper[:440:2, ::2])[index % 2]
        save_image(person_directory / f"{index}.png", image[index:, index:])
    return directory


def test_standard_pack_builds_in_fp16_and_in_its_fp32_fallback():
    roles = ("detector", "landmarks", "embedder")
    assert build_pack("standard") == [f"{r} {p}" for r in roles for p in ("fp16", "fp32")]


def test_classic_pack_builds():
    assert build_pack("classic") == ["detector fp32", "landmarks fp16", "landmarks fp32"]


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("source", ["standard", "classic"])
def test_export_builds(source, precision, image_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "SENSITIVITY_IMAGE_COUNT", 3)
    monkeypatch.setattr(int8, "VALIDATION_IMAGE_COUNT", 12)
    options = ("--precision", precision, "--images", image_directory)
    assert run_command("export", source, tmp_path / "pack", *options) == 0
    assert build_pack(tmp_path / "pack") == [f"{r} {precision}" for r in load_pack(source).models]


@pytest.mark.parametrize(("batch_size", "precision"), [("N", "fp32"), ("N", "fp16"), (1, "fp16")])
def test_wrapped_embedder_builds(batch_size, precision, tmp_path):
    source = write_embedder(tmp_path / "own.onnx", batch_size=batch_size)
    options = (*NORMALIZATION, "--precision", precision)
    assert run_command("export", source, tmp_path / "pack", *options) == 0
    assert build_pack(tmp_path / "pack", ["embedder"]) == [f"embedder {precision}"]


@pytest.mark.parametrize(
    "recipe_options",
    [("--recipe", "fast"), ("--recipe", "paper", "--width", 0.06)],
    ids=["fast", "paper"],
)
def test_trained_texture_network_builds(recipe_options, image_directory, tmp_path):
    options = ("--epochs", 1, "--batch-size", 4, "--kinds", "A", "--workers", 1, "--device", "cpu")
    options += ("--panels", "photo,texture,shape", *recipe_options)
    assert run_command("train", image_directory, tmp_path / "fp32", *options) == 0
    assert run_command("export", tmp_path / "fp32", tmp_path / "fp16", "--precision", "fp16") == 0
    for precision in ("fp32", "fp16"):
        assert build_pack(tmp_path / precision, ["texture"]) == [f"texture {precision}"]


def test_unsupported_operator_fails_the_build_and_the_export(tmp_path, capsys):
    source = write_embedder(tmp_path / "own.onnx", has_unsupported_operator=True)
    with pytest.raises(UnsupportedGraphError, match="Det"):
        build_plan(load_library(), source, ShapeProfile(*[(1, 3, 16, 16)] * 3))
    assert run_command("export", source, tmp_path / "pack", *NORMALIZATION) == 1
    assert "cannot parse the graph (Det" in capsys.readouterr().err
    assert not (tmp_path / "pack").exists()


def test_profile_that_contradicts_the_graph_fails_the_build():
    graph = load_pack("standard").graph("landmarks")
    with pytest.raises(BackendError, match="cannot build an engine"):
        build_plan(load_library(), graph, ShapeProfile(*[(1, 64, 64, 3)] * 3))


def test_doctor_reports_the_library(capsys):
    run_command("doctor", "--backend", "tensorrt")
    assert load_library().description in capsys.readouterr().out


def test_fake_engine_has_only_methods_of_the_real_library(monkeypatch):
    fake_directory = Path(__file__).parents[1] / "backends/fake_engine"
    monkeypatch.setitem(sys.modules, "pycuda", Mock())
    monkeypatch.setitem(sys.modules, "fake_rules", Mock(ThreadBound=object, assert_rule=Mock()))
    fake = runpy.run_path(str(fake_directory / "tensorrt.py"))
    methods = {
        (class_name, name): method
        for class_name in ("Runtime", "ICudaEngine", "IExecutionContext")
        for name, method in vars(fake[class_name]).items()
        if not name.startswith("_")
    }
    assert ("IExecutionContext", "execute_async_v3") in methods
    for (class_name, name), method in methods.items():
        signature = getattr(getattr(load_library().trt, class_name), name).__doc__
        for parameter in inspect.signature(method).parameters:
            assert f"{parameter}: " in signature, (class_name, name)
