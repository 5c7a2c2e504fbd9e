"""Pack directories with a custom embedder, and their manifests."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

from isoface import IsofaceError
from isoface.backends import choose_backend
from isoface.backends.graph_optimization.apply import GRAPH_PASSES
from isoface.errors import ModelsUnavailableError
from isoface.models import Pack, load_pack
from isoface.models.convert.graph import Graph, make_float_info, make_int64_array
from isoface.models.convert.portable import build_portable_graph
from isoface.models.manifest import find_manifest
from isoface.models.resolver import SourceResolver

IMAGES = np.random.default_rng(1).integers(0, 256, (3, 8, 12, 3), np.uint8)


def write_embedder(path, layout="NCHW", batch_size="N", reshape=None, squeeze=False, opset=13):
    """A small ArcFace-like network for 12×8 images, whose tensor names collide with isoface's."""
    rng = np.random.default_rng(0)

    def make_weights(*shape):
        return rng.normal(size=shape).astype(np.float32)

    graph = Graph(opsets={"": opset})
    graph.inputs = [
        make_float_info(
            "image", [batch_size, 3, 8, 12] if layout == "NCHW" else [batch_size, 8, 12, 3]
        )
    ]
    x = "image" if layout == "NCHW" else graph.add_node("Transpose", "image", perm=[0, 3, 1, 2])
    x = graph.add_node("Conv", x, make_weights(4, 3, 3, 3), pads=[1, 1, 1, 1], strides=[2, 2])
    x = graph.add_node(
        "BatchNormalization",
        x,
        make_weights(4),
        make_weights(4),
        make_weights(4),
        make_weights(4) ** 2,
    )
    x = graph.add_node("PRelu", x, make_weights(4, 1, 1))
    if squeeze:  # only a Scan can run this on several images
        x = graph.add_node(
            "Unsqueeze", graph.add_node("Squeeze", x, make_int64_array(0)), make_int64_array(0)
        )
    if reshape:
        graph.add_node("Reshape", x, make_int64_array(*reshape), output="embedding")
    else:
        graph.add_node("Flatten", x, output="embedding")
    graph.outputs = [make_float_info("embedding", [batch_size, 96])]
    onnx.save(graph.to_model(), path)


def run_original(path, spec, batch_size=1):
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    x = IMAGES[..., ::-1] if spec.colour_order == "RGB" else IMAGES
    x = np.float32((x - np.array(spec.mean)) / spec.std)
    x = x.transpose(0, 3, 1, 2) if spec.layout == "NCHW" else x
    return np.array(
        [session.run(None, {"image": np.array([image] * batch_size)})[0][0] for image in x]
    )


def read_pack(directory):
    manifest, directory = find_manifest(directory)
    return Pack(manifest, SourceResolver(directory))


@pytest.mark.parametrize(
    ("network", "entry"),
    [
        ({}, {}),
        ({"opset": 9}, {"colour_order": "BGR", "mean": 0, "std": 1}),
        ({"opset": 20}, {"mean": [124, 116, 104], "std": [58, 57, 56]}),
        ({"layout": "NHWC"}, {"layout": "NHWC"}),
        ({"layout": "NHWC", "batch_size": 1}, {"layout": "NHWC", "mean": [1, 50, 99]}),
        ({"batch_size": 1, "reshape": [1, -1]}, {}),
        ({"batch_size": 2, "reshape": [2, 96]}, {}),
        ({"batch_size": 1, "squeeze": True}, {}),
    ],
)
def test_converted_embedder_accepts_uint8_bgr_batches(tmp_path, write_pack, network, entry):
    model = tmp_path / "own.onnx"
    write_embedder(model, **network)
    spec = read_pack(write_pack(**entry)).models["embedder"]
    expected = run_original(model, spec, batch_size=2 if network.get("batch_size") == 2 else 1)
    graph = build_portable_graph(str(model), spec)
    onnx.checker.check_model(graph.to_model())
    assert graph.has_subgraphs == network.get("squeeze", False)
    for name in (None, "fold_batch_norms", "fold_preprocessing", "rewrite_prelus"):
        if name:
            GRAPH_PASSES[name](graph)
        content = graph.to_model().SerializeToString()
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        actual = session.run(["embedding"], {"image": IMAGES})[0]
        np.testing.assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max())


def test_pack_directory_loads_runs_and_detects_modified_file(tmp_path, write_pack, models_dir):
    model = tmp_path / "own.onnx"
    write_embedder(model, batch_size=1, reshape=[1, 96])
    directory = write_pack()
    pack = load_pack(directory, models_dir)
    assert [spec.kind for spec in pack.models.values()] == ["yunet", "facemesh", "embedder"]
    actual = choose_backend("cpu", 1).open(pack, "embedder").run({"image": IMAGES})["embedding"]
    np.testing.assert_allclose(actual, run_original(model, pack.models["embedder"]), atol=1e-3)

    write_embedder(model)
    with pytest.raises(ModelsUnavailableError, match=r"own\.onnx has SHA-256 \w{64}"):
        load_pack(directory, models_dir)


def test_model_that_contradicts_its_entry_raises(tmp_path, write_pack, models_dir):
    write_embedder(tmp_path / "own.onnx")
    with pytest.raises(IsofaceError, match="any x 3 x 8 x 12, which is not layout NHWC"):
        load_pack(write_pack(layout="NHWC"), models_dir)
    (tmp_path / "own.onnx").write_text("<html>Sign in</html>")
    with pytest.raises(IsofaceError, match="not an ONNX model"):
        load_pack(write_pack(), models_dir)


def test_embedder_id_depends_only_on_weights_and_preprocessing(write_pack):
    def get_id(**overrides):
        return read_pack(write_pack(**overrides)).embedder_id

    assert get_id() == get_id(file="b.onnx", licence="other", mean=[127.5] * 3, std=128.0)
    variants = [{"sha256": "1" * 64}, {"colour_order": "BGR"}, {"mean": 0}, {"std": 255}, {}]
    assert len({get_id(**overrides) for overrides in variants}) == len(variants)


def test_built_in_embedder_ids_stored_in_galleries_are_stable():
    assert read_pack("standard").embedder_id == "9ac21fb378743e82"
    assert read_pack("classic").embedder_id.startswith("classic-")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"color_order": "RGB"}, "models.embedder.color_order is not a known key"),
        ({"colour_order": None}, "models.embedder.colour_order is missing"),
        ({"layout": "CHW"}, "layout is 'CHW'.*'NCHW' or 'NHWC'"),
        ({"std": 0}, "std is 0.*greater than 0"),
        ({"mean": float("nan")}, "mean is nan"),
        ({"mean": [1, 2]}, "mean has too few numbers"),
        ({"mean": "127.5"}, "mean is '127.5'.*one number or three"),
        ({"input_size": 112}, "input_size is 112.*width, height"),
        ({"sha256": "abc"}, "sha256 is 'abc'"),
        ({"kind": "yunet"}, "embedder's kind must be embedder"),
        ({"file": "../own.onnx"}, "inside the pack's directory"),
    ],
)
def test_invalid_entry_error_names_the_key(write_pack, overrides, message):
    with pytest.raises(IsofaceError, match=message):
        load_pack(write_pack(**overrides))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"name": "a",\n}', "not valid UTF-8 JSON.*line"),
        ('{"name": "a", "name": "b"}', "'name' appears twice"),
        ('{"name": "a", "models": {"embeder": "standard"}}', "'embeder' is not one of the roles"),
        ('{"name": "a", "models": {"detector": "standart"}}', "built-in packs are standard"),
        ('{"name": "a", "models": {"detector": "classic"}}', "has no landmarks"),
        ('{"name": "a", "models": {"embedder": "classic"}}', "classic pack has no embedder"),
    ],
)
def test_invalid_manifest_error_states_the_cause(tmp_path, text, message):
    (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(IsofaceError, match=message):
        load_pack(str(tmp_path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_calibration_is_passed_through(tmp_path, encoding):
    content = {"name": "Zoë", "models": {"detector": "classic", "landmarks": "classic"}}
    (tmp_path / "manifest.json").write_text(json.dumps(content))
    assert read_pack(str(tmp_path)).calibration == {}
    content["calibration"] = {"crop": {"anything": [1, 2]}}
    (tmp_path / "manifest.json").write_text(json.dumps(content, ensure_ascii=False), encoding)
    pack = read_pack(str(tmp_path))
    assert (pack.name, pack.calibration) == ("Zoë", content["calibration"])


def test_unknown_pack_error_lists_the_choices():
    with pytest.raises(IsofaceError, match="standard or classic, or a directory"):
        load_pack("standart")
