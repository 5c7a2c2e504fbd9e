import atexit
import functools
import os
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from isoface.backends.onnx_runner import OnnxRunner
from isoface.backends.tensorrt import backend, engine_cache, gpu_thread
from isoface.backends.tensorrt.device import load_device
from isoface.backends.tensorrt.library import load_library
from isoface.models import load_pack

FAKE_MODULES = ("fake_rules", "pycuda", "pycuda.driver", "tensorrt")


@pytest.fixture(scope="session")
def pack():
    directory = os.environ.get("ISOFACE_MODELS")
    return load_pack("standard", Path(directory) if directory else None)


@pytest.fixture(scope="session")
def assert_matches_cpu():
    """Asserts that a GPU runner matches its graph's CPU outputs on random input of `shape`."""
    open_on_cpu = functools.cache(lambda graph: OnnxRunner(graph, 1))

    def assert_outputs_equal(runner, shape):
        inputs = {"image": np.random.default_rng(shape).integers(0, 256, shape, np.uint8)}
        actual = runner.run(inputs)
        expected = open_on_cpu(runner.variant.prepare_graph()).run(inputs)
        assert actual.keys() == expected.keys()
        for name in expected:
            assert actual[name].shape == expected[name].shape
            np.testing.assert_allclose(actual[name], expected[name], atol=1e-3)

    return assert_outputs_equal


def reset_gpu_state():
    if gpu_thread._get_cached_thread.cache_info().currsize:
        gpu_thread._get_cached_thread().stop()
    gpu_thread._get_cached_thread.cache_clear()
    load_library.cache_clear()
    load_device.cache_clear()


class FakeGpu:
    def __init__(self, monkeypatch):
        self.rules, self.driver = import_module("fake_rules"), import_module("pycuda.driver")
        self.builds = []
        self._monkeypatch = monkeypatch

    def set_options(self, **settings):
        for name, value in settings.items():
            self._monkeypatch.setenv(f"FAKE_GPU_{name.upper()}", value)

    def simulate_restart(self):
        """Reset the process-wide GPU state, and unload the fake TensorRT."""
        reset_gpu_state()
        sys.modules.pop("tensorrt", None)

    def set_cache_directory(self, directory):
        self._monkeypatch.setattr(engine_cache, "get_cache_directory", lambda: directory)
        self.engine_directory = directory / "engines"


@pytest.fixture(scope="session")
def _shared_cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def fake_gpu(monkeypatch, _shared_cache_directory):
    """Installs the fake libraries, and fails the test on an API rule violation or a leak."""
    reset_gpu_state()
    real_modules = {name: sys.modules.pop(name) for name in FAKE_MODULES if name in sys.modules}
    for directory in ("fake_engine", "fake_driver"):
        monkeypatch.syspath_prepend(Path(__file__).with_name(directory))
    monkeypatch.setattr("isoface.backends.selection.has_driver", lambda: True)
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    gpu, build_in_child = FakeGpu(monkeypatch), backend._build_in_child
    gpu.set_cache_directory(_shared_cache_directory)
    atexit.unregister(gpu.rules.abort_on_violations)

    def record_build(path, variant):
        gpu.builds.append(f"{variant.role} {variant.precision}")
        build_in_child(path, variant)

    monkeypatch.setattr(backend, "_build_in_child", record_build)
    yield gpu
    reset_gpu_state()
    for name in FAKE_MODULES:
        sys.modules.pop(name, None)
    sys.modules.update(real_modules)
    assert not gpu.rules.list_violations()
    assert not gpu.driver.memory
    assert not gpu.driver.pinned
