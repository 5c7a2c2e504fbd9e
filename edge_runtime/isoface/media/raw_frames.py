"""Decodes raw and compressed frame buffers. Encodings have their ROS names."""

from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from isoface.errors import IsofaceError
from isoface.media.images import MAX_PIXELS, high_depth_gray_to_bgr, load_image
from isoface.utils.array_types import ImageArray

# Any contiguous buffer is valid, such as rclpy's array.array; Python 3.10 has no Buffer type.
Buffer: TypeAlias = bytes | bytearray | memoryview | NDArray[Any]


class PixelFormat(NamedTuple):
    bytes_per_pixel: int
    conversion: int | None = None  # the cv2.cvtColor code that converts to BGR
    chroma_block: tuple[int, int] = (1, 1)  # (width, height) in pixels of one chroma sample


BGR, MONO16 = PixelFormat(3), PixelFormat(2)
NV12 = PixelFormat(1, cv2.COLOR_YUV2BGR_NV12, (2, 2))
NV21 = PixelFormat(1, cv2.COLOR_YUV2BGR_NV21, (2, 2))
PIXEL_FORMATS = {
    name: pixel_format
    for names, pixel_format in {
        "bgr8 8uc3": BGR,
        "rgb8": PixelFormat(3, cv2.COLOR_RGB2BGR),
        "bgra8 8uc4": PixelFormat(4, cv2.COLOR_BGRA2BGR),
        "rgba8": PixelFormat(4, cv2.COLOR_RGBA2BGR),
        "mono8 8uc1": PixelFormat(1, cv2.COLOR_GRAY2BGR),
        "mono16 16uc1": MONO16,
        "yuyv yuv422_yuy2": PixelFormat(2, cv2.COLOR_YUV2BGR_YUYV, (2, 1)),
        "uyvy yuv422": PixelFormat(2, cv2.COLOR_YUV2BGR_UYVY, (2, 1)),
        "nv12": NV12,
        "nv21": NV21,
        # OpenCV names a Bayer pattern by the second and third pixels of its second row.
        "bayer_rggb8": PixelFormat(1, cv2.COLOR_BayerBG2BGR),
        "bayer_bggr8": PixelFormat(1, cv2.COLOR_BayerRG2BGR),
        "bayer_gbrg8": PixelFormat(1, cv2.COLOR_BayerGR2BGR),
        "bayer_grbg8": PixelFormat(1, cv2.COLOR_BayerGB2BGR),
    }.items()
    for name in names.split()
}


def decode_raw(
    data: Buffer,
    width: int,
    height: int,
    encoding: str,
    step: int | None = None,
    big_endian: bool = False,
) -> ImageArray:
    """Return a contiguous (height, width, 3) BGR image. Unpadded bgr8 is a view of `data`.

    `step` is the row stride in bytes; None or 0 means that rows have no padding.
    """
    if (pixel_format := PIXEL_FORMATS.get(encoding.lower())) is None:
        raise IsofaceError(
            f"The encoding {encoding[:40]!r} is unknown; use {', '.join(PIXEL_FORMATS)}."
        )
    description = f"A {width}×{height} {encoding} frame"
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise IsofaceError(f"{description} is out of range; send 1 to {MAX_PIXELS:,} pixels.")
    if width % pixel_format.chroma_block[0] or height % pixel_format.chroma_block[1]:
        raise IsofaceError(f"{description} is invalid for chroma subsampling; send an even size.")
    # In NV12 and NV21, the chroma plane follows the luma plane.
    row_count = height * 3 // 2 if pixel_format in (NV12, NV21) else height
    row_bytes = width * pixel_format.bytes_per_pixel
    step, buffer = step or row_bytes, np.frombuffer(data, np.uint8)
    if step < row_bytes or buffer.size != row_count * step:
        raise IsofaceError(
            f"{description} must be {row_count} rows of at least {row_bytes} bytes, got "
            f"{buffer.size} bytes with a step of {step}; "
            "check the sender's size, step and encoding."
        )
    image = buffer.reshape(row_count, step)[:, :row_bytes].reshape(
        row_count, width, pixel_format.bytes_per_pixel
    )
    if pixel_format == MONO16:
        return high_depth_gray_to_bgr(
            np.ascontiguousarray(image).view(">u2" if big_endian else "<u2")
        )
    if pixel_format.conversion is None:
        return np.ascontiguousarray(image)
    return cv2.cvtColor(image, pixel_format.conversion)


def decode_compressed(data: Buffer) -> ImageArray:
    """Decode an in-memory JPEG or PNG to (H, W, 3) BGR, exactly as `load_image` decodes a file."""
    return load_image(bytes(data))


def decode_image_message(message: Any) -> ImageArray:
    """Decode a sensor_msgs Image or CompressedImage, from rclpy or from a bag, to BGR."""
    if hasattr(message, "format"):  # only CompressedImage has this field
        return decode_compressed(message.data)
    return decode_raw(
        message.data,
        message.width,
        message.height,
        message.encoding,
        message.step,
        bool(message.is_bigendian),
    )
