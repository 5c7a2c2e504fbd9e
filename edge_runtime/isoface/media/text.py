"""Rasterizes text in any script that an installed font supports."""

import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from isoface.utils.array_types import ImageArray

SYSTEM_FONTS = (
    "DejaVuSans.ttf",
    "NotoSansCJK-Regular.ttc",
    "FreeSerif.ttf",
    "Arial Unicode.ttf",
    "arial.ttf",
)
MISSING_GLYPH = "\U0010fffd"  # a private-use code point, which renders as a font's fallback glyph

TextRenderer = Callable[[str], ImageArray]


@lru_cache(maxsize=256)
def render_text(text: str, size: int) -> ImageArray:
    """Return a (1.4 * size, width) uint8 alpha mask. Missing glyphs are drawn as code points."""
    text = " ".join(text.split())
    renderer = min(
        _create_renderers(size), key=lambda renderer: len(_find_missing_glyphs(renderer, text))
    )
    if missing := _find_missing_glyphs(renderer, text):  # also replace the combining marks
        missing |= {c for c in text if unicodedata.category(c).startswith("M")}
    return renderer("".join(f"<{ord(c):04X}>" if c in missing else c for c in text))


def _find_missing_glyphs(renderer: TextRenderer, text: str) -> set[str]:
    return {
        c
        for c in set(text)
        if not c.isascii() and np.array_equal(renderer(c), renderer(MISSING_GLYPH))
    }


@lru_cache(maxsize=8)
def _create_renderers(size: int) -> list[TextRenderer]:
    renderers: list[TextRenderer] = [
        partial(_render_with_pillow, font, size) for font in _load_fonts(size)
    ]
    if hasattr(cv2, "FontFace"):  # OpenCV 5 has accents and Cyrillic; 4 has only ASCII
        renderers.append(partial(_render_with_opencv, cv2.FontFace("sans"), size))
    return renderers


def _load_fonts(size: int) -> Iterator[ImageFont.FreeTypeFont | ImageFont.ImageFont]:
    for name in SYSTEM_FONTS:
        with suppress(OSError):
            yield ImageFont.truetype(name, size)
    yield ImageFont.load_default(size)


def _render_with_pillow(
    font: ImageFont.FreeTypeFont | ImageFont.ImageFont, size: int, text: str
) -> ImageArray:
    alpha = Image.new("L", (int(font.getlength(text)) + 2, round(1.4 * size)))
    ImageDraw.Draw(alpha).text((0, round(1.05 * size)), text, 255, font, anchor="ls")
    return np.asarray(alpha)


def _render_with_opencv(font: "cv2.FontFace", size: int, text: str) -> ImageArray:
    width = cv2.getTextSize((0, 0), text, (0, 0), font, size)[2]
    alpha = np.zeros((round(1.4 * size), width + 2), np.uint8)
    cv2.putText(alpha, text, (0, round(1.05 * size)), (255,), font, size)
    return alpha
