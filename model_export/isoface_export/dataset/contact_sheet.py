"""The contact sheet: a sample of images in descending order of rating, with all of their maps."""

import cv2
import numpy as np

from isoface.media.text import render_text
from isoface.utils.array_types import ImageArray
from isoface_export.dataset.reader import Dataset

SHEET_FILE = "sheet.png"
TILE_SIZE, CAPTION_HEIGHT, FONT_SIZE = 112, 18, 11  # pixels
MAX_COLUMNS, MAX_ROWS = 3, 8
FULL_ALPHA = 64  # texels with a lower alpha are drawn darker


def render_contact_sheet(dataset: Dataset) -> ImageArray:
    image_entries, by_kind = dataset.photos, {kind: dataset.maps(kind) for kind in dataset.kinds}
    ranked = sorted(range(len(image_entries)), key=lambda index: -image_entries[index].rating)
    strip_count = min(len(image_entries), MAX_COLUMNS * MAX_ROWS)
    strips = []
    for rank in np.linspace(0, len(image_entries) - 1, strip_count).round().astype(int):
        entry = image_entries[ranked[rank]]
        maps = [
            _render_tile(dataset.texture(entries[ranked[rank]])) for entries in by_kind.values()
        ]
        text = f"crop, {', '.join(by_kind)}  |  {entry.rating:.2f}  |  {entry.person}"
        strips.append(_add_caption(np.hstack([dataset.crop(entry), *maps]), text))
    column_count = -(-strip_count // MAX_ROWS)
    row_count = -(-strip_count // column_count)
    strips += [np.zeros_like(strips[0])] * (row_count * column_count - strip_count)
    return np.hstack(
        [np.vstack(strips[i : i + row_count]) for i in range(0, len(strips), row_count)]
    )


def _render_tile(texture: ImageArray) -> ImageArray:
    tile = cv2.resize(texture, (TILE_SIZE, TILE_SIZE), interpolation=cv2.INTER_AREA)
    return np.asarray(tile[..., :3] * (tile[..., 3:] / FULL_ALPHA).clip(max=1), np.uint8)


def _add_caption(strip: ImageArray, text: str) -> ImageArray:
    padded = cv2.copyMakeBorder(
        strip, CAPTION_HEIGHT, 0, 0, CAPTION_HEIGHT // 2, cv2.BORDER_CONSTANT
    )
    text_mask = render_text(text, FONT_SIZE)[: CAPTION_HEIGHT - 2, : strip.shape[1]]
    padded[2 : 2 + len(text_mask), : text_mask.shape[1]] = text_mask[..., None]
    return padded
