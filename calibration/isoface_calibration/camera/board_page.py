"""Render the board as a printable page at true scale."""

from io import BytesIO

from PIL import Image, ImageDraw, ImageFont

from isoface import IsofaceError
from isoface_calibration.camera.board import Board

A4_MM = 297, 210
MARGIN_MM = 17  # the corner detectors need a white border
PIXELS_PER_MM = 10
FORMATS = {".pdf": "PDF", ".png": "PNG"}


def render_board_page(board: Board, suffix: str) -> bytes:
    """Return a one-page file: A4 if the board fits, otherwise sized to the board."""
    if suffix.lower() not in FORMATS:
        raise IsofaceError(f"The --print file must end in .pdf or .png, got '{suffix}'.")
    square_pixels = round(board.square_mm * PIXELS_PER_MM)
    pixels_per_mm = square_pixels / board.square_mm  # integer square size keeps all squares equal
    pattern = Image.fromarray(board.render_image(square_pixels))
    paper_mm = A4_MM if board.columns >= board.rows else A4_MM[::-1]
    width, height = (
        round(max(mm * pixels_per_mm, pixels + 2 * MARGIN_MM * pixels_per_mm))
        for mm, pixels in zip(paper_mm, pattern.size, strict=True)
    )
    page = Image.new("L", (width, height), 255)
    left, top = (width - pattern.width) // 2, (height - pattern.height) // 2
    page.paste(pattern, (left, top))
    caption = f"Print at 100%: a {board}, each {board.square_mm:g} mm"
    if board.kind == "charuco":
        caption += f"; markers {board.marker_fraction * board.square_mm:g} mm, {board.dictionary}"
    caption_position = (left, top + pattern.height + 8 * pixels_per_mm)
    ImageDraw.Draw(page).text(
        caption_position, caption, 0, ImageFont.load_default(3 * pixels_per_mm)
    )
    file = BytesIO()
    # Use 1 bit per pixel, because Pillow JPEG-compresses grayscale images in a PDF.
    page = page.convert("1", dither=Image.Dither.NONE)
    page.save(file, FORMATS[suffix.lower()], dpi=(25.4 * pixels_per_mm,) * 2)
    return file.getvalue()
