"""Diagnostics for bug reports: the GPU, and each model's latency and deviation on a back end."""

import timeit
from contextlib import closing
from pathlib import Path

import numpy as np

from isoface.backends import cuda
from isoface.backends.batching import Shape, get_shape_profile
from isoface.backends.cpu import CpuBackend
from isoface.backends.errors import BackendError
from isoface.backends.protocol import Backend, Runner
from isoface.backends.selection import has_driver
from isoface.backends.tensorrt.device import load_device
from isoface.backends.tensorrt.library import load_library
from isoface.backends.tensorrt.runner import TensorRtRunner
from isoface.backends.validation import check_agreement, make_test_images
from isoface.models import Pack
from isoface.models.cache import read_text_or_empty

TIMED_RUN_COUNT = 15
_BOARD_FILES = ("/proc/device-tree/model", "/etc/nv_tegra_release")


def describe_gpu(backend_name: str) -> str:
    """The board, its Jetson Linux release, and the status of each GPU back end."""
    details = [
        read_text_or_empty(Path(file)).partition("\n")[0].strip("# \0") for file in _BOARD_FILES
    ]
    if backend_name == "tensorrt" or has_driver():
        for load in (load_device, load_library):
            try:
                details.append(load().description)
            except BackendError as error:
                details.append(error.cause)
        details.append(f"onnxruntime has {'a' if cuda.is_installed() else 'no'} CUDA provider")
    else:
        details.append("no NVIDIA driver")
    return "; ".join(filter(None, details))


def diagnose_model(backend: Backend, pack: Pack, role: str, thread_count: int) -> str:
    """Open a model, building its engine if needed, time it, and compare a GPU with the CPU."""
    shape = get_shape_profile(pack.models[role]).opt
    batch_size, height, width, _ = shape
    with closing(backend.open(pack, role)) as runner:
        timing = f"{_measure_median_ms(runner, shape):.2f} ms for {batch_size} of {width}×{height}"
        if not isinstance(runner, cuda.CudaRunner | TensorRtRunner):
            return timing
        deviation = check_agreement(runner, runner.variant.reference, runner.warmup_shapes)
    with closing(CpuBackend(thread_count).open(pack, role)) as cpu_runner:
        return (
            f"{timing} in {runner.variant.precision} "
            f"(cpu: {_measure_median_ms(cpu_runner, shape):.2f} ms), "
            f"{deviation:.2%} off float32"
        )


def _measure_median_ms(runner: Runner, shape: Shape) -> float:
    inputs = {"image": make_test_images(shape)}
    if not all(np.isfinite(output).all() for output in runner.run(inputs).values()):
        raise BackendError("The model returns NaN", "check it against its entry in the manifest")
    return 1000 * float(
        np.median(timeit.repeat(lambda: runner.run(inputs), number=1, repeat=TIMED_RUN_COUNT))
    )
