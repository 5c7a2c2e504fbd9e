import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from isoface.errors import IsofaceError
from isoface.media.images import list_images, load_image, save_image

ORIENTATION_TAG = 0x0112


@pytest.fixture(scope="module")
def bgr(astronaut):
    return np.ascontiguousarray(astronaut[40:200, 160:288])


@pytest.fixture
def pil_image(bgr):
    return Image.fromarray(np.ascontiguousarray(bgr[..., ::-1]))


def compute_mean_error(actual, expected):
    assert (actual.shape, actual.dtype, actual.flags.c_contiguous) == (
        expected.shape,
        np.uint8,
        True,
    )
    return np.abs(actual.astype(int) - expected).mean()


def make_png_header(width, height):
    """A PNG with a size in its header and no pixel data."""

    def make_chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    size = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + make_chunk(b"IHDR" + size) + make_chunk(b"IDAT")


def test_loaded_channel_order_is_bgr(tmp_path):
    Image.new("RGB", (2, 2), "red").save(tmp_path / "red.png")
    assert load_image(tmp_path / "red.png")[0, 0].tolist() == [0, 0, 255]


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.JPG", "RGB"),
        ("a.jpg", "CMYK"),
        ("a.tif", "CMYK"),
        ("a.png", "RGBA"),
        ("a.webp", "RGB"),
        ("a.heic", "RGB"),
        ("a.bmp", "RGB"),
        ("a.gif", "RGB"),
        ("Zoë 李明 (1).png", "RGB"),
    ],
)
def test_color_formats_decode_to_same_image(name, mode, pil_image, bgr, tmp_path):
    pil_image.convert(mode).save(tmp_path / name)
    assert compute_mean_error(load_image(str(tmp_path / name)), bgr) < 5


def test_format_is_detected_from_content_not_suffix(pil_image, bgr, tmp_path):
    pil_image.save(tmp_path / "a.jpg", "PNG")
    assert compute_mean_error(load_image(tmp_path / "a.jpg"), bgr) == 0


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic", "tif"])
@pytest.mark.parametrize(
    ("orientation", "transpose"),
    [
        (2, Image.Transpose.FLIP_LEFT_RIGHT),
        (3, Image.Transpose.ROTATE_180),
        (4, Image.Transpose.FLIP_TOP_BOTTOM),
        (5, Image.Transpose.TRANSPOSE),
        (7, Image.Transpose.TRANSVERSE),
        (6, Image.Transpose.ROTATE_90),
        (8, Image.Transpose.ROTATE_270),
    ],
)
def test_exif_orientation_is_applied(suffix, orientation, transpose, pil_image, bgr, tmp_path):
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    pil_image.transpose(transpose).save(tmp_path / f"a.{suffix}", exif=exif.tobytes())
    assert compute_mean_error(load_image(tmp_path / f"a.{suffix}"), bgr) < 6


def test_orientation_is_applied_despite_malformed_exif_tag(pil_image, bgr, tmp_path):
    orientation_entry = struct.pack(">HHIHH", ORIENTATION_TAG, 3, 1, 6, 0)
    resolution_as_text = struct.pack(">HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x02" + orientation_entry + resolution_as_text + bytes(4)
    pil_image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif)
    assert compute_mean_error(load_image(tmp_path / "a.jpg"), bgr) < 6


@pytest.mark.parametrize(("suffix", "bits"), [("png", 8), ("png", 16), ("tif", 16), ("png", 12)])
def test_grayscale_levels_are_preserved_at_any_bit_depth(suffix, bits, pil_image, tmp_path):
    gray = np.asarray(pil_image.convert("L"))
    scaled = gray if bits == 8 else gray.astype(np.uint16) << (bits - 8)
    Image.fromarray(scaled).save(tmp_path / f"a.{suffix}")
    assert compute_mean_error(load_image(tmp_path / f"a.{suffix}"), np.dstack([gray] * 3)) == 0


def test_transparency_is_composited_over_white(tmp_path):
    Image.new("RGBA", (2, 2), (9, 9, 9, 0)).save(tmp_path / "alpha.png")
    Image.new("LA", (2, 2), (9, 0)).save(tmp_path / "gray.png")
    Image.new("P", (2, 2)).save(tmp_path / "palette.png", transparency=0)
    assert [load_image(path).min() for path in list_images(tmp_path)] == [255] * 3


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic", "tif"])
@pytest.mark.parametrize("retained_fraction", [0, 0.01, 0.5])
def test_truncated_file_error_includes_filename(suffix, retained_fraction, pil_image, tmp_path):
    path = tmp_path / f"truncated.{suffix}"
    pil_image.save(path)
    path.write_bytes(path.read_bytes()[: int(retained_fraction * path.stat().st_size)])
    with pytest.raises(IsofaceError, match=f"truncated.{suffix}"):
        load_image(path)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    image_format=st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP"]),
    corrupt_bytes=st.dictionaries(st.integers(0, 150), st.integers(0, 255), max_size=4),
)
def test_corrupt_file_decodes_or_raises_isoface_error(
    image_format, corrupt_bytes, bgr, tmp_path_factory
):
    path = tmp_path_factory.getbasetemp() / "corrupt"
    Image.fromarray(bgr[:32, :32]).save(path, image_format)
    content = bytearray(path.read_bytes())
    for offset, value in corrupt_bytes.items():
        content[offset % len(content)] = value
    path.write_bytes(content)
    try:
        is_valid = load_image(path).shape[2] == 3
    except IsofaceError as error:
        is_valid = str(path) in str(error)
    assert is_valid


@pytest.mark.parametrize("name", ["absent.jpg", "."])
def test_non_file_error_includes_path(name, tmp_path):
    with pytest.raises(IsofaceError, match=tmp_path.name):
        load_image(tmp_path / name)


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_oversized_image_is_rejected_from_header(side, tmp_path):
    (tmp_path / "huge.png").write_bytes(make_png_header(side, side))
    with pytest.raises(IsofaceError, match=r"huge\.png has more than 120 megapixels"):
        load_image(tmp_path / "huge.png")


def test_108_megapixels_load_without_a_warning(tmp_path, recwarn):
    Image.new("L", (12_000, 9_000)).save(tmp_path / "large.jpg")
    assert load_image(tmp_path / "large.jpg").shape == (9_000, 12_000, 3)
    assert not recwarn


def test_contiguous_bgr_array_is_not_copied(bgr):
    assert load_image(bgr) is bgr


def test_strided_gray_and_bgra_arrays_convert_to_contiguous_bgr(bgr):
    gray = bgr[..., 1]
    assert compute_mean_error(load_image(bgr[::2, ::-1]), bgr[::2, ::-1]) == 0
    assert compute_mean_error(load_image(gray), np.dstack([gray] * 3)) == 0
    assert compute_mean_error(load_image(gray[..., None]), np.dstack([gray] * 3)) == 0
    assert compute_mean_error(load_image(np.dstack([bgr, 0 * gray])), bgr) == 0


@pytest.mark.parametrize(
    ("image", "expected_error"),
    [
        (np.zeros((8, 8, 3)), "float64"),
        (np.zeros((3, 8, 8), np.uint8), "shape"),
        (np.zeros((1, 8, 8, 3), np.uint8), "shape"),
        (np.zeros((0, 8, 3), np.uint8), "shape"),
        (np.zeros(8, np.uint8), "shape"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000, 3)), "megapixels"),
        (None, "NoneType"),
    ],
)
def test_invalid_array_is_rejected_with_cause(image, expected_error):
    with pytest.raises(IsofaceError, match=expected_error):
        load_image(image)


def test_save_and_load_round_trip(bgr, tmp_path):
    save_image(tmp_path / "é.png", bgr)
    assert compute_mean_error(load_image(tmp_path / "é.png"), bgr) == 0


def test_list_images_sorts_in_natural_order(tmp_path):
    for name in ["f10.jpg", "F2.JPG", "f1.heic", "9.png", ".DS_Store", "._f1.jpg", "notes.txt"]:
        (tmp_path / name).touch()
    (tmp_path / "album.jpg").mkdir()
    assert [path.name for path in list_images(tmp_path)] == [
        "9.png",
        "f1.heic",
        "F2.JPG",
        "f10.jpg",
    ]
