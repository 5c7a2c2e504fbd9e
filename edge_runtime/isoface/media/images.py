"""Loads, validates and saves images: files in common formats, and arrays."""

import io
import os
import re
import warnings
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from pillow_heif import register_heif_opener

from isoface.errors import InvalidSampleError, IsofaceError, report_out_of_memory
from isoface.utils.array_types import FloatArray, ImageArray, ImageLike

register_heif_opener()

MAX_PIXELS = 120_000_000  # above a phone's 108 megapixels, and below Pillow's own hard limit
_STRIP_PIXELS = 2**20
IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpeg", ".jpg"}
    | {".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
# Bytes may come from a network, so only these Pillow decoders may parse them.
IN_MEMORY_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF")
EXIF_TRANSPOSES = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def load_image(image: ImageLike) -> ImageArray:
    """Return an upright, contiguous (H, W, 3) BGR uint8 array. Such an input is not copied."""
    if isinstance(image, np.ndarray):
        with report_out_of_memory():
            return _load_array(image)
    if isinstance(image, (str, os.PathLike)):
        return _load_file(Path(image), str(Path(image)))
    if isinstance(image, bytes):
        return _load_file(io.BytesIO(image), "<data>", IN_MEMORY_FORMATS)
    raise InvalidSampleError(
        f"An image must be a path or a BGR uint8 array, got {type(image).__name__}."
    )


def to_image_iterable(images: ImageLike | Iterable[ImageLike]) -> Iterable[ImageLike]:
    """Wrap a single image in a list; strings, bytes and arrays are themselves iterable.

    A generator is not consumed, because it may yield the same buffer repeatedly.
    """
    is_single_image = isinstance(images, str | bytes | os.PathLike) or not isinstance(
        images, Iterable
    )
    is_single_image = is_single_image or (isinstance(images, np.ndarray) and images.ndim < 4)
    iterable: Iterable[Any] = [images] if is_single_image else images  # type: ignore[assignment]
    return iterable


def save_image(path: Path, image: ImageArray) -> None:
    """Write an (H, W, 3) BGR `image` in the format specified by the suffix of `path`."""
    try:
        Image.fromarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).save(path)
    except (OSError, ValueError) as error:
        raise IsofaceError(f"Cannot write the image {path}: {_format_cause(error)}.") from None


def high_depth_gray_to_bgr(gray: FloatArray) -> ImageArray:
    """Sensors store 10 or 12 bits in 16, so white is the maximum of the bit depth in use."""
    gray = gray.astype(np.float32, copy=False)
    white_level = 2.0 ** np.ceil(np.log2(max(float(gray.max()), 1.0)))
    return cv2.cvtColor(cv2.convertScaleAbs(gray, alpha=256 / white_level), cv2.COLOR_GRAY2BGR)


def list_images(directory: str | os.PathLike[str]) -> list[Path]:
    """List the image files in `directory`, non-recursively, with frame2 before frame10."""
    return [
        path
        for path in list_visible_entries(directory)
        if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()
    ]


def list_visible_entries(directory: str | os.PathLike[str]) -> list[Path]:
    """List `directory` in natural order, without hidden entries such as .DS_Store and ._a.jpg."""
    try:
        paths = [path for path in Path(directory).iterdir() if not path.name.startswith(".")]
    except OSError as error:
        raise IsofaceError(f"Cannot read the directory {directory}: {error.strerror}.") from None
    return sorted(paths, key=_get_natural_sort_key)


def _get_natural_sort_key(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _load_array(array: ImageArray) -> ImageArray:
    if array.dtype != np.uint8:
        raise InvalidSampleError(f"An image array must be uint8 (0 to 255), got {array.dtype}.")
    channel_count = array.shape[2] if array.ndim == 3 else 1
    if array.ndim not in (2, 3) or channel_count not in (1, 3, 4) or array.size == 0:
        raise InvalidSampleError(
            f"An image array must have the shape (height, width, 3), got {array.shape}."
        )
    if array.size > MAX_PIXELS * channel_count:
        raise _create_size_error("The image array")
    array = np.ascontiguousarray(array)
    if channel_count == 3:
        return array
    # A camera's fourth channel is often padding, so it is dropped and not blended.
    return cv2.cvtColor(array, cv2.COLOR_GRAY2BGR if channel_count == 1 else cv2.COLOR_BGRA2BGR)


def _load_file(
    file: Path | io.BytesIO, display_name: str, formats: tuple[str, ...] | None = None
) -> ImageArray:
    try:
        with report_out_of_memory(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's soft size limit, and corrupt EXIF blocks
            with Image.open(file, formats=formats) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise _create_size_error(display_name)
                return _to_bgr(_apply_exif_orientation(image))
    except Image.DecompressionBombError:
        raise _create_size_error(display_name) from None
    except UnidentifiedImageError:
        raise InvalidSampleError(
            f"{display_name} is not an image; use a JPEG, PNG, WebP or HEIC file."
        ) from None
    except (OSError, ValueError, TypeError, SyntaxError, EOFError, RuntimeError) as error:
        raise InvalidSampleError(
            f"Cannot read the image {display_name}: {_format_cause(error)}."
        ) from None


def _apply_exif_orientation(image: Image.Image) -> Image.Image:
    """ImageOps.exif_transpose also rewrites the other tags, and fails on malformed ones."""
    image.load()  # for a TIFF, this applies the orientation and removes the tag
    transpose = EXIF_TRANSPOSES.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if transpose is None:
        return image
    with closing(image):  # frees the unrotated pixels
        return image.transpose(transpose)


def _to_bgr(image: Image.Image) -> ImageArray:
    if image.mode.startswith(("I", "F")):  # high-bit-depth gray, which Pillow would clip to white
        return high_depth_gray_to_bgr(np.nan_to_num(np.asarray(image, dtype=np.float32)))
    # Convert in strips, because np.asarray makes two more copies of a Pillow image.
    bgr = np.empty((image.height, image.width, 3), np.uint8)
    row_count = max(_STRIP_PIXELS // image.width, 1)
    for top in range(0, image.height, row_count):
        strip = image.crop((0, top, image.width, min(top + row_count, image.height)))
        cv2.cvtColor(np.asarray(_to_rgb(strip)), cv2.COLOR_RGB2BGR, bgr[top : top + row_count])
    return bgr


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:  # composite over white, as image viewers do
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _create_size_error(display_name: str) -> InvalidSampleError:
    return InvalidSampleError(
        f"{display_name} has more than {MAX_PIXELS // 10**6} megapixels; downscale it."
    )


def _format_cause(error: Exception) -> str:
    return " ".join(str(getattr(error, "strerror", None) or error).split()).rstrip(".")
