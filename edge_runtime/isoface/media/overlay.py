"""Draws recognition results: boxes, names, head axes and each face's accumulated texture."""

from collections.abc import Sequence

import cv2
import numpy as np

from isoface.media.text import render_text
from isoface.types import Face
from isoface.utils.array_types import ImageArray

Color = tuple[int, int, int]  # BGR

# Distinguishable with red-green color blindness.
STATUS_COLORS: dict[str, Color] = {
    "known": (140, 220, 60),
    "unknown": (40, 170, 255),
    "pending": (200, 200, 200),
}
# In head coordinates: toward image-right, up, and out of the nose.
HEAD_AXES: list[tuple[tuple[int, int, int], Color]] = [
    ((1, 0, 0), (70, 70, 255)),
    ((0, -1, 0), (70, 255, 70)),
    ((0, 0, -1), (255, 140, 40)),
]
NOSE_TIP_INDEX = 4
MIN_LONG_SIDE = 640  # pixels; smaller frames are upscaled, so that labels are legible
UNOBSERVED_GRAY = 40


def annotate_frame(frame: ImageArray, faces: Sequence[Face], *, insets: bool = True) -> ImageArray:
    """Return an annotated BGR copy of `frame`, whose longer side is at least MIN_LONG_SIDE."""
    scale = max(1.0, MIN_LONG_SIDE / max(frame.shape[:2]))
    canvas = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    font_size = max(canvas.shape[:2]) // 48
    if insets:
        _draw_insets(canvas, faces, font_size)
    for face in reversed(faces):  # the nearest face is drawn last
        _draw_face(canvas, face, scale, font_size)
    return canvas


def draw_label(
    canvas: ImageArray, text: str, corner: tuple[int, int], font_size: int, fill: Color
) -> None:
    """Draw dark `text` on a `fill` box with its bottom left at `corner`, clamped to `canvas`."""
    text_alpha = np.pad(render_text(text, font_size), ((0, 0), (font_size // 4, font_size // 4)))
    text_alpha = text_alpha[: canvas.shape[0], : canvas.shape[1], None]
    height, width = text_alpha.shape[:2]
    left = min(max(corner[0], 0), canvas.shape[1] - width)
    top = min(max(corner[1] - height, 0), canvas.shape[0] - height)
    canvas[top : top + height, left : left + width] = (1 - text_alpha / 255) * fill


def _format_label(face: Face) -> str:
    label = face.name or face.status
    return label if face.track_id is None else f"#{face.track_id} {label}"


def _draw_face(canvas: ImageArray, face: Face, scale: float, font_size: int) -> None:
    x0, y0, x1, y1 = (round(value * scale) for value in face.box)
    color, thickness = STATUS_COLORS[face.status], max(font_size // 8, 2)
    cv2.rectangle(canvas, (x0, y0), (x1, y1), color, thickness)
    nose = face.landmarks[NOSE_TIP_INDEX, :2] * scale
    for direction, axis_color in HEAD_AXES:
        tip = nose + (face.rotation @ direction)[:2] * (y1 - y0) / 3
        start, end = np.rint([nose, tip]).astype(int).tolist()
        cv2.line(canvas, start, end, axis_color, thickness, cv2.LINE_AA)
    draw_label(canvas, _format_label(face), (x0 - thickness // 2, y0), font_size, color)


def _draw_insets(canvas: ImageArray, faces: Sequence[Face], font_size: int) -> None:
    """Draw the nearest faces' textures along the bottom edge, ordered by track_id for stability."""
    height, width = canvas.shape[:2]
    side = min(height, width) // 4
    if side < 2 * font_size:
        return
    visible_faces = sorted(faces[: width // (side + 4)], key=lambda face: face.track_id or 0)
    for index, face in enumerate(visible_faces):
        left, top = 4 + index * (side + 4), height - side - 4
        inset = canvas[top : top + side, left : left + side]
        inset[:] = _composite_texture(
            cv2.resize(face.texture, (side, side), interpolation=cv2.INTER_AREA)
        )
        color = STATUS_COLORS[face.status]
        cv2.rectangle(canvas, (left, top), (left + side - 1, top + side - 1), color, 1)
        label_region = canvas[:top, left : left + side]
        draw_label(label_region, _format_label(face), (0, top), font_size * 3 // 4, color)


def _composite_texture(texture: ImageArray) -> ImageArray:
    """Blend RGBA over gray into BGR; texels observed only at a grazing angle fade out."""
    opacity = np.minimum(texture[..., 3:] / 96, 1)
    blended: ImageArray = texture[..., 2::-1] * opacity + UNOBSERVED_GRAY * (1 - opacity)
    return blended.astype(np.uint8)
