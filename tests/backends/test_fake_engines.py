"""Building, validating and caching engines, on the fake TensorRT."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import onnx
import pytest
from onnx import numpy_helper

from isoface import IsofaceError
from isoface.backends.precision import list_variants
from isoface.backends.tensorrt import TensorRtBackend, build_engines
from isoface.backends.tensorrt.engine_cache import get_engine_path
from isoface.models import load_pack


def open_landmarks_runner(pack):
    return TensorRtBackend().open(pack, "landmarks")


@pytest.fixture
def engine_path(fake_gpu, pack, tmp_path):
    """The landmarks engine file, in a private cache that the test may corrupt."""
    open_landmarks_runner(pack).close()
    (shared_path,) = fake_gpu.engine_directory.glob("landmarks-*.engine")
    fake_gpu.set_cache_directory(tmp_path)
    fake_gpu.engine_directory.mkdir()
    fake_gpu.builds.clear()
    return shutil.copyfile(shared_path, fake_gpu.engine_directory / shared_path.name)


def test_fake_prebuilt_engines_are_reused_after_restart(fake_gpu, pack, assert_matches_cpu):
    build_engines(pack)
    fake_gpu.simulate_restart()
    fake_gpu.builds.clear()
    runners = {role: TensorRtBackend().open(pack, role) for role in pack.models}
    assert fake_gpu.builds == []
    assert_matches_cpu(runners["embedder"], (21, 112, 112, 3))


def test_fake_concurrent_first_opens_build_once_and_log_it(fake_gpu, pack, tmp_path, caplog):
    fake_gpu.set_cache_directory(tmp_path)
    classic = load_pack("classic", pack.resolver.models_dir)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: TensorRtBackend().open(classic, "detector"), range(2)))
    assert fake_gpu.builds == ["detector fp32"]
    assert "Building the TensorRT engine of the detector" in caplog.text


@pytest.mark.parametrize(
    "settings",
    [{"tensorrt": "11.1.0"}, {"name": "Fake Thor"}, {"cores": "16"}, {"driver": "13020"}],
)
def test_fake_engine_path_depends_on_tensorrt_version_and_gpu(
    fake_gpu, pack, engine_path, settings
):
    def get_path():
        return get_engine_path(list_variants(pack, "landmarks")[0], TensorRtBackend().description)

    assert get_path() == engine_path
    fake_gpu.set_options(**settings)
    fake_gpu.simulate_restart()
    assert get_path() != engine_path


def test_fake_engine_path_depends_on_weights(fake_gpu, pack, engine_path, tmp_path):
    model = onnx.load(pack.graph("landmarks"))
    weights = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights) * 2, weights.name))
    onnx.save(model, graph := tmp_path / pack.graph("landmarks").name)
    modified_pack = SimpleNamespace(models=pack.models, graph=lambda _: graph)
    variant = list_variants(modified_pack, "landmarks")[0]
    assert get_engine_path(variant, TensorRtBackend().description) != engine_path


def test_fake_inaccurate_fp16_engine_falls_back_to_fp32_and_is_not_rebuilt(
    fake_gpu, pack, tmp_path, caplog
):
    fake_gpu.set_cache_directory(tmp_path)
    fake_gpu.set_options(fault="fp16")
    assert [open_landmarks_runner(pack).variant.precision for _ in range(2)] == ["fp32", "fp32"]
    assert fake_gpu.builds == ["landmarks fp16", "landmarks fp32"]
    assert re.search(r"runs in fp32, because fp16 failed.*10\.0% off float32", caplog.text)


@pytest.mark.parametrize("corrupt", [lambda _: b"", lambda data: data[:-1] + b"?"])
def test_fake_corrupt_engine_is_rebuilt(fake_gpu, pack, engine_path, assert_matches_cpu, corrupt):
    engine_path.write_bytes(corrupt(engine_path.read_bytes()))
    assert_matches_cpu(open_landmarks_runner(pack), (1, 192, 192, 3))
    assert fake_gpu.builds == ["landmarks fp16"]


def test_fake_engine_that_fails_to_deserialize_is_rebuilt(fake_gpu, pack, engine_path, caplog):
    fake_gpu.set_options(plans="a patched library with the same version number")
    open_landmarks_runner(pack)
    open_landmarks_runner(pack)
    assert fake_gpu.builds == ["landmarks fp16"]
    assert "version tag" in caplog.text


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan", "NaN"),
        ("first image only", "off float32"),
        ("no tactic", "Could not find any implementation"),
    ],
)
def test_fake_invalid_engine_raises_and_is_not_cached(fake_gpu, pack, tmp_path, fault, message):
    fake_gpu.set_cache_directory(tmp_path)
    fake_gpu.set_options(fault=fault)
    with pytest.raises(IsofaceError, match=f"engine of the landmarks .*{message}"):
        open_landmarks_runner(pack)
    assert {path.suffix for path in fake_gpu.engine_directory.iterdir()} <= {".lock"}
