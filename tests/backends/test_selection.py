"""Back end selection, its log and error messages, and the `doctor` report."""

import json
import logging
import re
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from isoface import IsofaceError, Recognizer
from isoface.backends import choose_backend
from isoface.backends.cuda import PROVIDER
from isoface.backends.tensorrt.library import find_distribution
from isoface.cli import main
from support.frames import get_names, process_frames


def has_fp16_weights(graph):
    return any(w.data_type == onnx.TensorProto.FLOAT16 for w in onnx.load(graph).graph.initializer)


@pytest.fixture
def fake_cuda(fake_gpu, monkeypatch):
    """An onnxruntime that lists CUDA and computes on the CPU. Returns the injected fault set."""
    faults = set()

    class Session(onnxruntime.InferenceSession):
        def __init__(self, graph, options, providers, **_):
            self.is_on_gpu = providers[0][0] == PROVIDER and "no cudnn" not in faults
            self.is_fallback_enabled, self.input_shapes = True, set()
            self.is_fp16 = "fp16" in faults and has_fp16_weights(graph)
            super().__init__(graph, options, providers=["CPUExecutionProvider"])

        def get_providers(self):
            return [PROVIDER] * self.is_on_gpu + ["CPUExecutionProvider"]

        def disable_fallback(self):
            self.is_fallback_enabled = False

        def run(self, *arguments):
            self.input_shapes.add(arguments[1]["image"].shape)
            assert not self.is_on_gpu or len(self.input_shapes) == 1, (
                "a new shape stalls the session"
            )
            outputs = super().run(*arguments)
            if self.is_on_gpu and self.is_fp16:
                return [1.1 * output for output in outputs]
            if self.is_on_gpu and "no kernels" in faults and not self.is_fallback_enabled:
                raise RuntimeError("no kernel image is available for execution on the device")
            if self.is_on_gpu and faults & {"nan", "wrong"}:
                return [output * (np.nan if "nan" in faults else 0.5) for output in outputs]
            return outputs

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [PROVIDER])
    return faults


def test_auto_without_a_driver_loads_no_fake_gpu_library(fake_gpu, monkeypatch, caplog):
    monkeypatch.setattr("isoface.backends.selection.has_driver", lambda: False)
    with caplog.at_level(logging.INFO):
        assert choose_backend("auto", 1).name == "cpu"
    assert caplog.messages == ["Back end: cpu"]
    assert "tensorrt" not in sys.modules
    assert not fake_gpu.rules.call_counts


def test_auto_prefers_fake_tensorrt(fake_cuda):
    with Recognizer() as recognizer:
        assert recognizer.backend == "tensorrt"


def test_auto_falls_back_from_fake_tensorrt_to_cuda_to_cpu_and_logs_cause(
    fake_gpu, fake_cuda, pack, caplog
):
    fake_gpu.set_options(fault="no device")
    backend = choose_backend("auto", 1)
    backend.open(pack, "detector")
    assert backend.name == "cuda"
    fake_cuda.add("no kernels")
    backend.open(pack, "landmarks")
    assert backend.name == "cuda+cpu"
    assert "no CUDA-capable device" in caplog.text
    assert "no kernel image" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fault": "no device"}, "finds no GPU"),
        ({"fault": "no context"}, "out of memory"),
        ({"tensorrt": "8.6.2"}, "too old"),
    ],
)
def test_unusable_fake_tensorrt_raises(fake_gpu, settings, message):
    fake_gpu.set_options(**settings)
    with pytest.raises(IsofaceError, match=message):
        Recognizer(backend="tensorrt")


@pytest.mark.parametrize(
    ("installed", "expected"),
    [
        (["tensorrt.py", "tensorrt_rtx.py"], "TensorRT"),
        (["tensorrt/README", "tensorrt_rtx.py"], "TensorRT for RTX"),
        (["tensorrt/README"], None),
    ],
)
def test_rtx_library_is_used_only_where_tensorrt_is_absent(
    installed, expected, tmp_path, monkeypatch
):
    for name in installed:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(tmp_path)])
        for name in ("tensorrt", "tensorrt_rtx"):
            patch.delitem(sys.modules, name, raising=False)
        distribution = find_distribution()
    assert (distribution and distribution.title) == expected


@pytest.mark.parametrize(("name", "message"), [("tensorrt", "pycuda"), ("cuda", "onnxruntime-gpu")])
def test_missing_dependency_of_fake_backend_raises(fake_gpu, monkeypatch, name, message):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pycuda.driver", None)
        with pytest.raises(IsofaceError, match=message):
            Recognizer(backend=name)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no cudnn", "cannot start CUDA"),
        ("no kernels", "no kernel image"),
        ("nan", "NaN"),
        ("wrong", "50.0% off float32"),
    ],
)
def test_listed_but_unusable_fake_cuda_raises(fake_cuda, fault, message):
    fake_cuda.add(fault)
    with pytest.raises(IsofaceError, match=message):
        Recognizer(backend="cuda")


def test_fake_cuda_runs_any_batch_size(fake_cuda, pack, assert_matches_cpu):
    runner = choose_backend("cuda", 1).open(pack, "landmarks")
    for batch_size in (0, 1, 3, 40):
        assert_matches_cpu(runner, (batch_size, 192, 192, 3))


def test_fake_cuda_falls_back_to_fp32_when_fp16_disagrees(fake_cuda, pack, caplog):
    backend = choose_backend("cuda", 1)
    assert backend.open(pack, "landmarks").variant.precision == "fp16"
    fake_cuda.add("fp16")
    assert backend.open(pack, "landmarks").variant.precision == "fp32"
    assert "The landmarks runs in fp32, because fp16 failed" in caplog.text


def test_fake_cuda_identifies_in_video_without_opening_a_session(
    fake_cuda, astronaut, carphone, monkeypatch
):
    with Recognizer(backend="cuda") as recognizer:
        monkeypatch.delattr(onnxruntime, "InferenceSession")
        recognizer.enroll("Passenger", carphone[0])
        frames = [np.hstack([frame, astronaut[:288:2, 50:400:2]]) for frame in carphone[30:45]]
        assert get_names(process_frames(recognizer, frames))[-1] == ["Passenger", None]


def run_doctor(capsys, backend):
    exit_code = main(["doctor", "--backend", backend, "--json"])
    return exit_code, {
        row["name"]: row for row in map(json.loads, capsys.readouterr().out.splitlines())
    }


def test_doctor_compares_and_times_fake_tensorrt(fake_gpu, pack, capsys):
    _, rows = run_doctor(capsys, "tensorrt")
    assert "Fake Orin" in rows["gpu"]["detail"]
    assert "TensorRT 10.3.0" in rows["gpu"]["detail"]
    assert rows["backend"]["detail"].startswith("tensorrt ran")
    for role in pack.models:
        assert re.search(r"in fp16 \(cpu: [\d.]+ ms\), 0\.\d\d% off float32", rows[role]["detail"])


def test_doctor_reports_every_model_with_wrong_fake_cuda_outputs(fake_cuda, pack, capsys):
    fake_cuda.add("wrong")
    exit_code, rows = run_doctor(capsys, "cuda")
    assert exit_code == 1
    assert not any(rows[name]["ok"] for name in [*pack.models, "backend"])
    assert rows["gallery"]["ok"]
