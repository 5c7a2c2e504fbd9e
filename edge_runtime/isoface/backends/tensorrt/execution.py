"""One engine with its stream and buffers. All of this runs in the GPU thread."""

import math
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isoface.backends.batching import NamedArrays, Shape
from isoface.backends.tensorrt.device import load_device
from isoface.backends.tensorrt.library import load_library


class Buffer(NamedTuple):
    pinned: NDArray[Any]  # flat, sized for the profile's max shape
    address: int  # of the device buffer of the same size

    def get_view(self, shape: Shape) -> NDArray[Any]:
        return self.pinned[: math.prod(shape)].reshape(shape)


class Execution:
    def __init__(self, plan: bytes, max_shape: Shape) -> None:
        self._library = library = load_library()
        self._driver = load_device().driver
        # TensorRT's objects are reference counted, and each references its parent.
        runtime = library.trt.Runtime(library.logger)
        engine = library.check_result(runtime.deserialize_cuda_engine(plan), "load an engine")
        self._context = library.check_result(
            engine.create_execution_context(), "create an execution context"
        )
        self._stream = self._driver.Stream()
        self._tensor_names = [
            engine.get_tensor_name(index) for index in range(engine.num_io_tensors)
        ]
        self._shapes: dict[str, Shape] = {}
        self._set_input_shape(max_shape)
        with ExitStack() as memory:
            self._buffers = {
                name: self._allocate_buffer(engine, name, memory) for name in self._tensor_names
            }
            self._memory = memory.pop_all()

    def _allocate_buffer(self, engine: Any, name: str, memory: ExitStack) -> Buffer:
        library, driver = self._library, self._driver
        dtype = np.dtype(library.trt.nptype(engine.get_tensor_dtype(name)))
        pinned = driver.pagelocked_empty(math.prod(self._shapes[name]), dtype)
        memory.callback(pinned.base.free)
        device = driver.mem_alloc(pinned.nbytes)
        memory.callback(device.free)
        library.check_result(self._context.set_tensor_address(name, int(device)), f"bind '{name}'")
        return Buffer(pinned, int(device))

    def _set_input_shape(self, shape: Shape) -> None:
        if shape != self._shapes.get("image"):
            self._shapes = {}
            self._library.check_result(
                self._context.set_input_shape("image", shape), f"set the input shape {shape}"
            )
            self._shapes = {n: tuple(self._context.get_tensor_shape(n)) for n in self._tensor_names}

    def run_inference(self, images: NDArray[Any]) -> NamedArrays:
        driver, stream = self._driver, self._stream
        self._set_input_shape(images.shape)
        views = {name: self._buffers[name].get_view(shape) for name, shape in self._shapes.items()}
        input_view = views.pop("image")
        input_view[...] = images
        try:
            driver.memcpy_htod_async(self._buffers["image"].address, input_view, stream)
            self._library.check_result(
                self._context.execute_async_v3(stream.handle), "run an engine"
            )
            for name, view in views.items():
                driver.memcpy_dtoh_async(view, self._buffers[name].address, stream)
        finally:
            stream.synchronize()  # the GPU may access the buffers until this returns
        return {name: view.copy() for name, view in views.items()}

    def close(self) -> None:
        del self._context, self._stream, self._buffers
        self._memory.close()
