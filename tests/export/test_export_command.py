"""End-to-end tests of `isoface export`."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from isoface import IsofaceError, Recognizer
from isoface.backends.cpu import CpuFeatures, prepare_optimized_graph, select_graph_passes
from isoface.backends.tensorrt import library
from isoface.cli import main
from isoface.media.images import save_image
from isoface.models import load_pack
from isoface.models.pack_writer import create_pack_directory
from isoface_export.export import exporter, validation
from isoface_export.export.precision import int8

ARCFACE_OPTIONS = ("--colour-order", "rgb", "--mean", "127.5", "--std", "127.5")
X86 = CpuFeatures(has_int8_kernels=True, has_int8_dot_product=True)


def run_export(*arguments):
    return main(["export", *map(str, arguments)])


@pytest.fixture(scope="module")
def standard_pack():
    directory = os.environ.get("ISOFACE_MODELS")
    return load_pack("standard", Path(directory) if directory else None)


@pytest.fixture(scope="module")
def exported_packs(tmp_path_factory):
    root = tmp_path_factory.mktemp("packs")
    assert run_export("standard", root / "fp32") == 0
    (root / "fp32/LICENSE.txt").write_text("terms")
    assert run_export(root / "fp32", root / "fp16", "--precision", "fp16") == 0
    return root


@pytest.fixture
def make_embedder(tmp_path, make_network):
    def write_model(shape=("N", 3, 16, 16), **changes):
        onnx.save(make_network(input_shape=shape, **changes), tmp_path / "my net é.onnx")
        return tmp_path / "my net é.onnx"

    return write_model


@pytest.fixture
def export_error(capsys, tmp_path):
    """Runs an export that must fail and leave no files, and returns the last line of stderr."""

    def run_failing_export(source, *options):
        before = set(tmp_path.rglob("*"))
        assert run_export(source, tmp_path / "out", *options) == 1
        assert set(tmp_path.rglob("*")) == before
        return capsys.readouterr().err.splitlines()[-1]

    return run_failing_export


def test_export_preserves_model_id_licenses_and_calibration(exported_packs, standard_pack):
    pack = load_pack(str(exported_packs / "fp16"))
    assert (pack.name, pack.embedder_id) == ("standard-fp16", standard_pack.embedder_id)
    assert pack.calibration == standard_pack.calibration
    assert (exported_packs / "fp16/LICENSE.txt").read_text() == "terms"
    for role, spec in pack.models.items():
        assert spec.licence == standard_pack.models[role].licence
        assert spec.exported.source.startswith(standard_pack.models[role].file)
        assert [entry.version for entry in onnx.load(pack.graph(role)).opset_import] == [17]
        assert pack.get_graph_key(role) != load_pack(str(exported_packs / "fp32")).get_graph_key(
            role
        )


def test_cpu_backend_preserves_exported_precision(exported_packs):
    fp16, fp32 = (load_pack(str(exported_packs / name)) for name in ("fp16", "fp32"))
    for role in fp16.models:
        assert prepare_optimized_graph(fp16, role, X86) == exported_packs / f"fp16/{role}.onnx"
    assert not any("quantize" in name for name in select_graph_passes(fp32.models["embedder"], X86))


def test_gallery_works_offline_at_other_precision_without_reembedding(
    exported_packs, tmp_path, monkeypatch, astronaut, hopper
):
    gallery = tmp_path / "people.db"
    with Recognizer(gallery=gallery) as recognizer:
        recognizer.enroll("Eileen", astronaut)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
    monkeypatch.setattr("isoface.recognizer.embed_samples", lambda *_: pytest.fail("embedded"))
    no_models = tmp_path / "none"
    with Recognizer(
        gallery=gallery, pack=str(exported_packs / "fp16"), models=no_models
    ) as recognizer:
        assert recognizer.identify(astronaut[:300, ::-1])[0].name == "Eileen"
        assert recognizer.identify(hopper)[0].status == "unknown"


def test_corrupt_or_edited_export_is_rejected(exported_packs, tmp_path):
    directory = shutil.copytree(exported_packs / "fp16", tmp_path / "copy")
    (directory / "landmarks.onnx").write_text("truncated")
    with pytest.raises(IsofaceError, match="copy the whole pack again"):
        load_pack(str(directory))
    manifest = directory / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"RGB"', '"BGR"'))
    with pytest.raises(IsofaceError, match="fixed when it was exported"):
        load_pack(str(directory))


def test_custom_embedder_exports_to_int8_from_nested_images(
    make_embedder, tmp_path, astronaut, hopper, capsys, monkeypatch
):
    monkeypatch.setattr(int8, "SENSITIVITY_IMAGE_COUNT", 3)
    monkeypatch.setattr(int8, "VALIDATION_IMAGE_COUNT", 12)
    for index in range(18):
        (directory := tmp_path / f"images/{index % 3}/é").mkdir(parents=True, exist_ok=True)
        image = (astronaut[:260, 100:360], hopper[:440:2, ::2])[index % 2]
        save_image(directory / f"{index}.JPG", image[index:, index:])
    (directory / "broken.jpg").write_text("invalid")
    options = ("--precision", "int8", "--images", tmp_path / "images", "--licence", "CC0", "--json")
    model = make_embedder()
    assert run_export(model, tmp_path / "int8", *ARCFACE_OPTIONS, *options) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["photos"] == 18
    assert all(entry["converted_layers"] > entry["layers"] / 3 for entry in report["models"])
    assert run_export(model, tmp_path / "fp32", *ARCFACE_OPTIONS) == 0
    model.unlink()

    pack = load_pack(str(tmp_path / "int8"))
    assert (pack.name, pack.models["embedder"].licence) == ("my net é-int8", "CC0")
    assert all(
        int8.count_int8_layers(onnx.load(prepare_optimized_graph(pack, role, X86)))
        for role in pack.models
    )
    with Recognizer(pack=str(tmp_path / "int8")) as a, Recognizer(pack=str(tmp_path / "fp32")) as b:
        assert a.compare(a.template(hopper), b.template(hopper)) > 0.9


def test_normalization_options_are_built_into_graph(make_embedder, tmp_path, images, make_network):
    options = ("--colour-order", "BGR", "--mean", "128,128,128", "--std", "128")
    assert (
        run_export(
            make_embedder(("N", 3, "H", "W")), tmp_path / "out", *options, "--input-size", "16x16"
        )
        == 0
    )
    wrapped = onnx.load(tmp_path / "out/embedder.onnx")
    deviations = validation.ReferenceOutputs("embedder", make_network(), images).measure_deviations(
        wrapped
    )
    assert [deviation.value for deviation in deviations] == pytest.approx([0, 0], abs=1e-5)


def test_deviation_above_tolerance_is_rejected(make_embedder, export_error, monkeypatch):
    monkeypatch.setitem(validation.TOLERANCES, "direction", 1e-6)
    assert "embedder deviates from float32" in export_error(
        make_embedder(), *ARCFACE_OPTIONS, "--precision", "fp16"
    )


def test_invalid_embedder_arguments_are_reported(make_embedder, export_error, tmp_path):
    assert "--colour-order, --mean and --std" in export_error(make_embedder())
    assert "std is 0" in export_error(make_embedder(), *ARCFACE_OPTIONS, "--std", "0")
    assert "pass --input-size" in export_error(make_embedder(("N", 3, "H", "W")), *ARCFACE_OPTIONS)
    assert "one color image" in export_error(make_embedder(("N", 1, 16, 16)), *ARCFACE_OPTIONS)
    assert "is not a file" in export_error(tmp_path / "absent.onnx", *ARCFACE_OPTIONS)
    make_embedder().write_text("a web page")
    assert "not an ONNX model" in export_error(tmp_path / "my net é.onnx", *ARCFACE_OPTIONS)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_embedder_with_nan_outputs_is_reported_as_non_finite(
    make_embedder, export_error, tmp_path_factory, monkeypatch, precision
):
    # A cached graph would skip the conversion, which must not wrap this model in a Scan.
    cache_directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("isoface.models.graph_cache.get_cache_directory", lambda: cache_directory)
    options = (*ARCFACE_OPTIONS, "--precision", precision)
    assert "non-finite values" in export_error(make_embedder(last_op="Log"), *options)


def test_invalid_pack_arguments_are_reported(export_error, exported_packs, tmp_path):
    save_image(tmp_path / "blank.png", np.zeros((64, 64, 3), np.uint8))
    assert "--images" in export_error("classic", "--precision", "int8")
    assert "a face in 0" in export_error("classic", "--precision", "int8", "--images", tmp_path)
    assert "--images must be a directory" in export_error(
        "classic", "--images", tmp_path / "blank.png"
    )
    assert "edit its manifest" in export_error("classic", "--mean", "0")
    assert "float32 original" in export_error(exported_packs / "fp16")


@pytest.fixture
def no_tensorrt(monkeypatch):
    monkeypatch.setattr(library, "DISTRIBUTIONS", ())
    library.load_library.cache_clear()


def test_engine_option_fails_early_without_tensorrt(export_error, no_tensorrt):
    assert "needs tensorrt or tensorrt_rtx" in export_error("classic", "--engine")


def test_export_without_tensorrt_warns_once_that_graphs_are_unchecked(
    no_tensorrt, tmp_path, caplog
):
    assert run_export("classic", tmp_path / "out") == 0
    assert caplog.text.count("not checked against TensorRT") == 1


def test_engine_option_passes_exported_pack_to_builder(tmp_path, monkeypatch):
    built = []
    monkeypatch.setattr("isoface_export.cli.export.choose_backend", lambda *_: None)
    monkeypatch.setattr("isoface.backends.tensorrt.build_engines", built.append)
    assert run_export("classic", tmp_path / "out", "--precision", "fp16", "--engine") == 0
    assert [pack.graph("detector") for pack in built] == [tmp_path / "out/detector.onnx"]


def test_export_never_overwrites_and_cleans_up_on_interrupt(tmp_path, standard_pack, monkeypatch):
    def write_concurrently():
        with create_pack_directory(tmp_path / "out", standard_pack):
            (tmp_path / "out").mkdir()
            (tmp_path / "out/notes").write_text("user data")

    with pytest.raises(IsofaceError, match="Cannot write"):
        write_concurrently()
    assert run_export("classic", tmp_path / "out") == 1

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(exporter, "write_manifest", raise_interrupt)
    assert run_export("classic", tmp_path / "other") == 130
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["notes", "out"]


def test_models_fetch_populates_graph_cache(tmp_path, monkeypatch, caplog):
    assert main(["models", "fetch", "classic", "--to", str(tmp_path / "files")]) == 0
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
    caplog.clear()
    assert main(["models", "fetch", "classic", "--models", str(tmp_path / "files")]) == 0
    steps = [r.message for r in caplog.records if r.name == "isoface.models.graph_cache"]
    assert len(set(steps)) == len(steps) >= 2
    monkeypatch.setattr(
        "isoface.models.graph_cache.call_in_child", lambda *_: pytest.fail("prepared")
    )
    Recognizer(pack="classic", models=tmp_path / "files").close()
