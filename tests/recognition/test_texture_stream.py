"""The `texture` stream, with a fake network that only subtracts the per-channel mean."""

import json

import onnx
import pytest

from isoface import IsofaceError, Recognizer
from isoface.models.convert.graph import Graph, make_float_info
from isoface.utils.hashing import hash_content
from support.frames import compose_frame, get_names, process_frames


def write_pack(directory, panels, **overrides):
    width = 24 * len(panels)
    graph = Graph(opsets={"": 17})
    graph.inputs = [make_float_info("x", ["N", 3, 24, width])]
    centered = graph.add_node("Sub", "x", graph.add_node("GlobalAveragePool", "x"))
    graph.outputs = [make_float_info(graph.add_node("Flatten", centered), ["N", 3 * 24 * width])]
    onnx.save(graph.to_model(), directory / "maps.onnx")
    texture = {
        "kind": "embedder",
        "file": "maps.onnx",
        "sha256": hash_content(directory / "maps.onnx"),
        "licence": "MIT",
        "input_size": [width, 24],
        "layout": "NCHW",
        "colour_order": "BGR",
        "mean": 0,
        "std": 255,
        "panels": panels,
    }
    models = dict.fromkeys(("detector", "landmarks", "embedder"), "standard")
    calibration = {"texture_offset": -1.0, "texture_scale": 2.0}
    manifest = {"name": "maps", "models": models | {"texture": texture | overrides}}
    (directory / "manifest.json").write_text(json.dumps(manifest | {"calibration": calibration}))
    return directory


@pytest.mark.parametrize("panels", [["texture"], ["photo", "texture", "shape"]])
def test_texture_stream_alone_identifies_people(tmp_path, panels, eileen, grace):
    frame = compose_frame((eileen, 160, 240), (grace, 480, 240))
    with Recognizer(pack=write_pack(tmp_path, panels), streams="texture") as recognizer:
        recognizer.enroll("Eileen", [compose_frame((eileen, 320, 240))])
        assert get_names(process_frames(recognizer, [frame] * 6))[-1] == ["Eileen", None]
        assert {face.name for face in recognizer.identify(frame)} == {"Eileen", None}
        template = recognizer.template(eileen)
        texture_score = recognizer.compare(template, recognizer.template(grace))
        assert recognizer.compare(template, template) == pytest.approx(1, abs=0.15)
    with Recognizer(pack=tmp_path, streams="crop") as recognizer:
        assert recognizer.compare(*map(recognizer.template, (eileen, grace))) != texture_score


def test_existing_gallery_gains_stream_from_new_pack(tmp_path, eileen):
    gallery = tmp_path / "people.db"
    with Recognizer(gallery=gallery) as recognizer:
        recognizer.enroll("Eileen", [eileen])
    pack = write_pack(tmp_path, ["texture"])
    with Recognizer(gallery=gallery, pack=pack, streams="texture") as recognizer:
        assert recognizer.identify(eileen)[0].name == "Eileen"


def test_input_width_must_be_divisible_by_panel_count(tmp_path):
    with pytest.raises(IsofaceError, match="2 equal panels"):
        Recognizer(pack=write_pack(tmp_path, ["photo", "texture"], input_size=[47, 24]))
