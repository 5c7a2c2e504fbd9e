"""Integrity checks of stored data. Each check raises CorruptDataError on failure."""

import numpy as np

from isoface.gallery.codec import CorruptDataError, StoredPerson, decode_samples, unpack_arrays
from isoface.gallery.records import CROP_SIZE, VIEWS, SampleSet
from isoface.geometry.mesh import VERTEX_COUNT
from isoface.texture.uv_layout import MAP_SIZE

Shapes = dict[str, tuple[int, ...]]  # by array name

_FACE_EXTENT_RANGE_MM = (50, 500)  # minimum width and height, maximum absolute coordinate


def check_samples(samples: SampleSet) -> None:
    crops, texture, shape = samples.crops, samples.texture, samples.shape
    if texture.shape != (MAP_SIZE, MAP_SIZE, 4) or texture.dtype != np.uint8:
        raise CorruptDataError(f"the texture is not {MAP_SIZE} pixels square with 8-bit RGBA")
    if not crops or any(
        crop.image.shape != (CROP_SIZE, CROP_SIZE, 3) or crop.image.dtype != np.uint8
        for crop in crops
    ):
        raise CorruptDataError(f"a crop is not {CROP_SIZE} pixels square with 8-bit RGB")
    if not all(abs(c.yaw) <= 180 and abs(c.pitch) <= 180 and 0 <= c.quality <= 1 for c in crops):
        raise CorruptDataError("a crop's pose or quality is out of range")
    min_extent, max_extent = _FACE_EXTENT_RANGE_MM
    is_bounded = shape.shape == (VERTEX_COUNT, 3) and (np.abs(shape) <= max_extent).all()
    if not is_bounded or np.ptp(shape[:, :2], axis=0).min() < min_extent:
        raise CorruptDataError("the shape is not a face mesh in millimeters")


def verify_checksums(stored: StoredPerson) -> None:
    for reference in stored.references:
        for blob in reference:
            unpack_arrays(blob)


class IntegrityChecker:
    """Checks the people of one gallery. The first valid person sets the expected feature layout."""

    def __init__(self) -> None:
        self._layout: tuple[Shapes, Shapes] | None = None

    def check_person(self, stored: StoredPerson) -> None:
        enrolled, learned = stored.enrolled, stored.learned
        sample_sets = [
            decode_samples(reference.appearance, decode_images=False)
            for reference in stored.references
        ]
        for samples in sample_sets:
            check_samples(samples)
        if stored.person.samples != len(sample_sets[0].crops):
            raise CorruptDataError("samples does not equal the crop count")
        summary, detail = layout = (
            _read_checked_shapes(enrolled.summary),
            _read_checked_shapes(enrolled.detail),
        )
        if layout != (self._layout or layout) or not _is_valid_layout(summary, detail):
            raise CorruptDataError("the features do not match the gallery's models")
        if learned:
            _read_checked_shapes(learned.detail)
            if not _read_checked_shapes(learned.summary).items() <= summary.items():
                raise CorruptDataError("the learned features do not match the gallery's models")
        self._layout = layout


def _read_checked_shapes(blob: bytes) -> Shapes:
    arrays = unpack_arrays(blob)
    if not all(array.dtype == np.float32 and np.isfinite(array).all() for array in arrays.values()):
        raise CorruptDataError("a feature array is not finite float32")
    return {name: array.shape for name, array in arrays.items()}


def _is_valid_layout(summary: Shapes, detail: Shapes) -> bool:
    return (
        "crop" in summary
        and all(len(shape) == 1 for shape in summary.values())
        and detail.get("views") == (len(VIEWS), *summary["crop"])
        and detail.get("trust") == (1,)
    )
