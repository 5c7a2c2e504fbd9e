"""The GPU back ends on real hardware. Skipped only if the GPU or its libraries are absent.

With PYTHONPATH=tests/backends/fake_engine, the `tensorrt` cases run the real pycuda around the fake
engine, for a GPU that no available TensorRT supports.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from isoface import Recognizer
from isoface.backends import choose_backend
from isoface.backends.selection import list_gpu_candidates
from isoface.backends.validation import check_agreement

REQUIREMENTS = {"tensorrt": "TensorRT or TensorRT for RTX, and pycuda", "cuda": "onnxruntime-gpu"}


@pytest.fixture(params=REQUIREMENTS)
def backend_name(request):
    if request.param not in list_gpu_candidates():
        pytest.skip(f"needs an NVIDIA GPU and {REQUIREMENTS[request.param]}")
    return request.param


def test_real_gpu_runs_fp16_and_agrees_with_float32_at_every_shape(backend_name, pack):
    for role in pack.models:
        with closing(choose_backend(backend_name, 1).open(pack, role)) as runner:
            assert runner.variant.precision == "fp16"
            shapes = runner.warmup_shapes
            batches = [(batch_size, *shapes[0][1:]) for batch_size in (0, 3, 70)]
            assert check_agreement(runner, runner.variant.reference, shapes + batches) < 0.02


def test_real_gpu_identifies_cpu_enrolled_person_from_other_threads(
    backend_name, astronaut, hopper, tmp_path
):
    with Recognizer(backend="cpu", gallery=tmp_path / "people.db") as cpu:
        cpu.enroll("Eileen", astronaut)
    with (
        Recognizer(backend=backend_name, gallery=tmp_path / "people.db") as gpu,
        ThreadPoolExecutor(4) as pool,
    ):
        assert gpu.backend == backend_name
        results = pool.map(gpu.identify, [astronaut[:, ::-1], hopper] * 4)
        assert [faces[0].name for faces in results] == ["Eileen", None] * 4


@pytest.mark.parametrize("statement", ["r.close()", "pass"])
def test_real_gpu_process_exits_cleanly(backend_name, statement):
    program = (
        f"from isoface import Recognizer; r = Recognizer(backend={backend_name!r}); {statement}"
    )
    child = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    assert "PyCUDA" not in child.stderr
