import array
import io

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from isoface import IsofaceError
from isoface.media import images
from isoface.media.raw_frames import PIXEL_FORMATS, decode_compressed, decode_raw

# The same orange in BGR and in limited-range BT.601 YUV.
B, G, R = 30, 120, 220
Y, U, V = 136, 74, 178
ENCODED_ROWS = {  # of a 4×4 image
    "bgr8": [[B, G, R] * 4] * 4,
    "8UC3": [[B, G, R] * 4] * 4,
    "rgb8": [[R, G, B] * 4] * 4,
    "bgra8": [[B, G, R, 0] * 4] * 4,
    "rgba8": [[R, G, B, 0] * 4] * 4,
    "yuyv": [[Y, U, Y, V] * 2] * 4,
    "yuv422_yuy2": [[Y, U, Y, V] * 2] * 4,
    "uyvy": [[U, Y, V, Y] * 2] * 4,
    "yuv422": [[U, Y, V, Y] * 2] * 4,
    "nv12": [[Y] * 4] * 4 + [[U, V] * 2] * 2,
    "nv21": [[Y] * 4] * 4 + [[V, U] * 2] * 2,
    "bayer_rggb8": [[R, G] * 2, [G, B] * 2] * 2,
    "bayer_bggr8": [[B, G] * 2, [G, R] * 2] * 2,
    "bayer_gbrg8": [[G, B] * 2, [R, G] * 2] * 2,
    "bayer_grbg8": [[G, R] * 2, [B, G] * 2] * 2,
}


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize("encoding", ENCODED_ROWS)
def test_all_encodings_decode_to_same_color(encoding, padding):
    rows = np.pad(np.uint8(ENCODED_ROWS[encoding]), ((0, 0), (0, padding)), constant_values=255)
    image = decode_raw(array.array("B", rows.tobytes()), 4, 4, encoding, rows.shape[1])
    assert image.flags.c_contiguous
    np.testing.assert_allclose(image.astype(int), np.tile([B, G, R], (4, 4, 1)), atol=2)


@pytest.mark.parametrize(
    ("encoding", "dtype", "scale"),
    [("mono8", "u1", 1), ("8UC1", "u1", 1), ("mono16", "<u2", 256), ("mono16", ">u2", 16)],
)
def test_grayscale_decodes_at_any_bit_depth_and_byte_order(encoding, dtype, scale):
    gray = np.array([[0, 10, 99], [128, 200, 255]])
    data = b"".join(row.tobytes() + b"\xff" for row in (gray * scale).astype(dtype))
    image = decode_raw(data, 3, 2, encoding, len(data) // 2, dtype[0] == ">")
    np.testing.assert_array_equal(image, np.dstack([gray] * 3))


def test_unpadded_bgr_is_not_copied(astronaut):
    assert np.shares_memory(decode_raw(astronaut.data, 512, 512, "bgr8"), astronaut)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.sampled_from([*PIXEL_FORMATS, "32FC1"]), *[st.integers(-1, 6)] * 3, st.integers(-1, 24))
def test_any_header_decodes_or_raises_isoface_error(encoding, width, height, row_count, step):
    try:
        image = decode_raw(bytes(abs(row_count * step)), width, height, encoding, step)
    except IsofaceError:
        return
    assert (image.shape, image.dtype) == ((height, width, 3), np.uint8)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_decode_compressed_matches_load_image(suffix, hopper, tmp_path, monkeypatch):
    images.save_image(path := tmp_path / f"a{suffix}", hopper)
    data = memoryview(path.read_bytes())
    np.testing.assert_array_equal(decode_compressed(data), images.load_image(path))
    with pytest.raises(IsofaceError, match="Cannot read"):
        decode_compressed(data[: len(data) // 2])
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    with pytest.raises(IsofaceError, match="megapixels"):
        decode_compressed(data)


def test_unsupported_formats_reach_no_decoder(hopper):
    Image.fromarray(hopper).save(postscript := io.BytesIO(), "EPS")
    for data in [b"", b"text", postscript.getvalue(), cv2.imencode(".bmp", hopper)[1]]:
        with pytest.raises(IsofaceError, match="not an image"):
            decode_compressed(data)
