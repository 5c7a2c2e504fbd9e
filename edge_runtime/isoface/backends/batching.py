"""GPU input shape profiles, and the splitting of batches that exceed them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isoface.backends.errors import BackendError
from isoface.errors import IsofaceError
from isoface.models import ModelSpec, Pack

NamedArrays = dict[str, NDArray[Any]]
Shape = tuple[int, ...]

MAX_BATCH_SIZE = 32
YUNET_SIZE_STEP = 32


class ShapeProfile(NamedTuple):
    """Shapes (N, H, W, 3) of a graph's "image" input. Kernels are selected for `opt`."""

    min: Shape
    opt: Shape
    max: Shape

    def accepts_images(self, images: NDArray[Any]) -> bool:
        """Whether `images` has a supported dtype and image shape, at any batch size."""
        dimensions = zip(self.min[1:], images.shape[1:], self.max[1:], strict=False)
        is_image_batch = images.dtype == np.uint8 and images.ndim == 4
        return is_image_batch and all(
            low <= size <= high and (size - low) % YUNET_SIZE_STEP == 0
            for low, size, high in dimensions
        )


def get_model_spec(pack: Pack, role: str) -> ModelSpec:
    if role not in pack.models:
        raise IsofaceError(f"The {pack.name} pack has no {role}: choose a pack that has one.")
    return pack.models[role]


def get_shape_profile(spec: ModelSpec) -> ShapeProfile:
    if spec.kind == "yunet":
        return ShapeProfile(
            (1, YUNET_SIZE_STEP, YUNET_SIZE_STEP, 3), (1, 384, 512, 3), (1, 1024, 1024, 3)
        )
    width, height = spec.input_size
    batch_sizes = (1, 1, 1) if spec.kind == "blazeface" else (1, 2, MAX_BATCH_SIZE)
    return ShapeProfile(*((batch_size, height, width, 3) for batch_size in batch_sizes))


def run_in_batches(
    run_batch: Callable[[NamedArrays], NamedArrays], inputs: Mapping[str, Any], max_batch_size: int
) -> NamedArrays:
    """Call `run_batch` on 1 to `max_batch_size` images at a time, and concatenate the outputs."""
    image_count = len(next(iter(inputs.values())))
    if image_count == 0:
        dummy_inputs = {name: np.zeros((1, *x.shape[1:]), x.dtype) for name, x in inputs.items()}
        return {name: output[:0] for name, output in run_batch(dummy_inputs).items()}
    if image_count <= max_batch_size:
        return run_batch(dict(inputs))
    batch_outputs = [
        run_batch({name: array[start : start + max_batch_size] for name, array in inputs.items()})
        for start in range(0, image_count, max_batch_size)
    ]
    return {
        name: np.concatenate([outputs[name] for outputs in batch_outputs])
        for name in batch_outputs[0]
    }


def run_within_profile(
    profile: ShapeProfile,
    run_batch: Callable[[NamedArrays], NamedArrays],
    inputs: Mapping[str, Any],
) -> NamedArrays:
    """Validate `inputs` against `profile`, run them in batches, and reject non-finite outputs."""
    if set(inputs) != {"image"} or not profile.accepts_images(inputs["image"]):
        actual = ", ".join(f"{name} as {x.dtype} {x.shape}" for name, x in inputs.items())
        raise IsofaceError(
            f"Invalid model input {actual}: pass 'image' as uint8, with an image shape from "
            f"{profile.min[1:]} to {profile.max[1:]} in steps of {YUNET_SIZE_STEP}."
        )
    outputs = run_in_batches(run_batch, inputs, profile.max[0])
    for name, output in outputs.items():
        if not np.isfinite(output).all():
            raise BackendError(
                f"The GPU returned NaN or infinity for '{name}'", "use a pack of higher precision"
            )
    return outputs
