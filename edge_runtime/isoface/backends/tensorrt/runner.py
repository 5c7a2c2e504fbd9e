"""A thread-safe Runner for an engine that the GPU thread owns."""

import weakref
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from isoface.backends.batching import NamedArrays, get_shape_profile, run_within_profile
from isoface.backends.errors import CLOSED_MESSAGE
from isoface.backends.precision import GraphVariant
from isoface.backends.tensorrt.execution import Execution
from isoface.backends.tensorrt.gpu_thread import get_gpu_thread
from isoface.backends.validation import make_test_images
from isoface.errors import IsofaceError


class TensorRtRunner:
    def __init__(self, plan: bytes, variant: GraphVariant) -> None:
        self._thread = thread = get_gpu_thread()
        self._key = key = object()
        self._profile = profile = get_shape_profile(variant.spec)
        self.variant, self.warmup_shapes = variant, list(dict.fromkeys(profile))
        self._finalizer = weakref.finalize(self, thread.free_resource_async, key)
        self._finalizer.atexit = False  # the GPU thread frees its remaining resources at exit
        thread.run_sync(lambda: thread.resources.update({key: Execution(plan, profile.max)}))
        try:
            # Warmup: CUDA loads each kernel on its first launch, which would delay a frame.
            for shape in self.warmup_shapes:
                self.run({"image": make_test_images(shape)})
        except IsofaceError:
            self.close()
            raise

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> NamedArrays:
        return run_within_profile(self._profile, self._run_batch, inputs)

    def _run_batch(self, inputs: NamedArrays) -> NamedArrays:
        resources, key = self._thread.resources, self._key

        def run_if_open() -> NamedArrays | None:
            # Checked in the GPU thread, because another thread may call `close` at any time.
            return resources[key].run_inference(inputs["image"]) if key in resources else None

        if (outputs := self._thread.run_sync(run_if_open)) is None:
            raise IsofaceError(CLOSED_MESSAGE)
        return outputs

    def close(self) -> None:
        if self._finalizer.detach():
            self._thread.free_resource(self._key)
