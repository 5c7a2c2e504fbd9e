"""Image loading that records a corrupt file as an error and does not abort the run."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from isoface.errors import InvalidSampleError
from isoface.media.images import load_image
from isoface.utils.array_types import ImageArray

Item = TypeVar("Item")


class ImageReader:
    def __init__(self) -> None:
        self.errors: list[str] = []

    def read_image(self, path: Path) -> ImageArray | None:
        try:
            return load_image(path)
        except InvalidSampleError as error:
            self.errors.append(str(error))
            return None


def show_progress(items: Collection[Item], label: str) -> Iterable[Item]:
    """Show a progress bar if stderr is a terminal."""
    progress_bar: Iterable[Item] = tqdm(items, desc=label, disable=None, leave=False)
    return progress_bar
