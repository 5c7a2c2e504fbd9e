"""Running engines, on the fake TensorRT. `fake_gpu` checks threads, call order and leaks."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from isoface import IsofaceError, Recognizer
from isoface.backends import choose_backend
from isoface.backends.tensorrt.gpu_thread import get_gpu_thread
from isoface.backends.validation import make_test_images

FACES = make_test_images((2, 192, 192, 3))


@pytest.fixture
def landmarks_runner(fake_gpu, pack):
    return choose_backend("tensorrt", 1).open(pack, "landmarks")


def test_fake_detector_accepts_every_size_without_allocating(fake_gpu, pack, assert_matches_cpu):
    runner = choose_backend("tensorrt", 1).open(pack, "detector")
    allocation_count = fake_gpu.rules.call_counts["DeviceAllocation"]
    sizes = 32 * np.random.default_rng(0).integers(1, 20, (6, 2))
    for height, width in [(32, 32), (1024, 1024), (32, 1024), *sizes.tolist()]:
        assert_matches_cpu(runner, (1, height, width, 3))
    assert_matches_cpu(runner, (3, 64, 96, 3))
    assert fake_gpu.rules.call_counts["DeviceAllocation"] == allocation_count


@pytest.mark.parametrize(
    ("batch_size", "inference_count"), [(0, 1), (1, 1), (32, 1), (33, 2), (100, 4)]
)
def test_fake_batch_is_split_only_above_profile_max(
    fake_gpu, landmarks_runner, assert_matches_cpu, batch_size, inference_count
):
    initial_count = fake_gpu.rules.call_counts["execute"]
    assert_matches_cpu(landmarks_runner, (batch_size, 192, 192, 3))
    assert fake_gpu.rules.call_counts["execute"] - initial_count == inference_count


def test_fake_outputs_stay_valid_after_later_runs_and_close(landmarks_runner):
    first = landmarks_runner.run({"image": FACES})["points"]
    snapshot = first.copy()
    reversed_points = landmarks_runner.run({"image": FACES[::-1]})["points"]
    landmarks_runner.close()
    landmarks_runner.close()
    np.testing.assert_array_equal(first, snapshot)
    np.testing.assert_allclose(reversed_points, snapshot[::-1], atol=1e-3)
    with pytest.raises(IsofaceError, match="closed"):
        landmarks_runner.run({"image": FACES})


@pytest.mark.parametrize(
    "inputs",
    [
        {"image": np.zeros((1, 1056, 32, 3), np.uint8)},
        {"image": np.zeros((1, 48, 32, 3), np.uint8)},
        {"image": np.zeros((1, 32, 32, 1), np.uint8)},
        {"image": np.zeros((32, 32, 3), np.uint8)},
        {"image": np.zeros((1, 32, 32, 3), np.float32)},
        {"input": np.zeros((1, 32, 32, 3), np.uint8)},
    ],
)
def test_fake_runner_rejects_invalid_inputs(fake_gpu, pack, inputs):
    with pytest.raises(IsofaceError, match="Invalid model input"):
        choose_backend("tensorrt", 1).open(pack, "detector").run(inputs)


def test_fake_runner_is_thread_safe(landmarks_runner, assert_matches_cpu):
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda n: assert_matches_cpu(landmarks_runner, (n % 5, 192, 192, 3)), range(12)
            )
        )
        pool.submit(landmarks_runner.close).result()


def test_fake_close_from_other_thread_during_run_raises_closed_error(landmarks_runner, monkeypatch):
    gpu_thread = get_gpu_thread()
    run_sync = gpu_thread.run_sync

    def run_after_close(function):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(landmarks_runner.close).result()
        return run_sync(function)

    monkeypatch.setattr(gpu_thread, "run_sync", run_after_close)
    with pytest.raises(IsofaceError, match=r"^This model has been closed"):
        landmarks_runner.run({"image": FACES})


@pytest.mark.parametrize(("fault", "message"), [("nan", "NaN"), ("enqueue", "launch failure")])
def test_fake_failed_run_raises_and_next_run_succeeds(
    fake_gpu, landmarks_runner, assert_matches_cpu, fault, message
):
    fake_gpu.set_options(fault=fault)
    with pytest.raises(IsofaceError, match=message):
        landmarks_runner.run({"image": FACES})
    fake_gpu.set_options(fault="")
    assert_matches_cpu(landmarks_runner, (3, 192, 192, 3))


def test_fake_garbage_collected_runner_is_freed_in_gpu_thread(fake_gpu, pack):
    runner = choose_backend("tensorrt", 1).open(pack, "landmarks")
    assert fake_gpu.driver.memory
    del runner
    gc.collect()
    assert get_gpu_thread().run_sync(lambda: +fake_gpu.rules.live_objects) == {}


def test_fake_out_of_memory_raises_without_leaking(fake_gpu, pack, landmarks_runner):
    landmarks_runner.close()
    fake_gpu.set_options(fault="out of memory")
    with pytest.raises(IsofaceError, match="out of memory"):
        choose_backend("tensorrt", 1).open(pack, "landmarks")


def test_fake_run_after_gpu_thread_stop_raises_without_hanging(landmarks_runner):
    get_gpu_thread().stop()
    with pytest.raises(IsofaceError, match="is exiting"):
        landmarks_runner.run({"image": FACES})
    landmarks_runner.close()


def test_fake_recognizer_is_usable_from_other_threads(fake_gpu, astronaut, hopper):
    with ThreadPoolExecutor(1) as constructor_pool:
        recognizer = constructor_pool.submit(Recognizer, backend="tensorrt").result()
    with recognizer, ThreadPoolExecutor(2) as pool:
        assert recognizer.backend == "tensorrt"
        pool.submit(recognizer.enroll, "Eileen", astronaut).result()
        known, unknown = pool.map(recognizer.identify, [astronaut[:, ::-1], hopper])
        assert (known[0].name, unknown[0].status) == ("Eileen", "unknown")
        assert recognizer.process(astronaut, 0).faces
    assert not fake_gpu.driver.memory


PROGRAM = """
import sys, threading
from pathlib import Path
from isoface.backends.precision import list_variants
from isoface.backends.validation import make_test_images
from isoface.backends.tensorrt.engine_cache import read_plan
from isoface.backends.tensorrt.runner import TensorRtRunner
from isoface.models import load_pack

variant = list_variants(load_pack("standard"), "landmarks")[0]
runner = TensorRtRunner(read_plan(Path(sys.argv[1])), variant)
images = make_test_images((1, 192, 192, 3))  # a daemon thread inside OpenCV would abort at exit
def run_forever():
    try:
        while True:
            runner.run({"image": images})
    except Exception:
        pass
"""


@pytest.mark.parametrize(
    ("exit_statement", "exit_code"),
    [
        ("runner.close()", 0),
        ("pass", 0),
        ("threading.Thread(target=run_forever, daemon=True).start(); sys.exit(3)", 3),
    ],
)
def test_fake_process_exits_cleanly(fake_gpu, landmarks_runner, exit_statement, exit_code):
    (engine_path,) = fake_gpu.engine_directory.glob("landmarks-*.engine")
    child = subprocess.run(
        [sys.executable, "-c", PROGRAM + exit_statement, engine_path],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (child.returncode, child.stderr) == (exit_code, "")


def test_fake_detects_api_violations(fake_gpu, landmarks_runner):
    """The other tests rely on the fakes to detect these violations."""
    driver, thread = fake_gpu.driver, get_gpu_thread()
    (execution,) = thread.resources.values()
    with pytest.raises(AssertionError):
        execution._stream.synchronize()
    with pytest.raises(AssertionError):
        driver.mem_alloc(8)
    with pytest.raises(IsofaceError):
        thread.run_sync(lambda: driver.memcpy_htod_async(256, np.zeros(4), execution._stream))
    with pytest.raises(IsofaceError):
        thread.run_sync(lambda: execution._context.execute_async_v3(0))
    assert fake_gpu.rules.violations == [
        "synchronize used in the wrong thread",
        "DeviceAllocation created without a context",
        "a buffer that is not pinned",
        "the default stream was used",
    ]
    fake_gpu.rules.violations.clear()
