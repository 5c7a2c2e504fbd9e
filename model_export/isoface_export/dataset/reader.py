"""Reading a complete data set."""

from collections.abc import Iterable
from pathlib import Path

from isoface.errors import IsofaceError
from isoface.utils.array_types import ImageArray
from isoface_export.dataset.files import Geometry, read_geometry, read_image
from isoface_export.dataset.index import INDEX_FILE, KINDS, DatasetIndex, ImageEntry, MapEntry


class Dataset:
    """Holds no open file, so worker processes can share it."""

    def __init__(self, directory: Path) -> None:
        try:
            index = DatasetIndex.model_validate_json((directory / INDEX_FILE).read_bytes())
        except (OSError, ValueError):
            raise IsofaceError(
                f"{directory} is not a complete data set; run 'isoface dataset DIR {directory}'."
            ) from None
        self.directory, self.index, self.photos = directory, index, index.photos
        self.people = sorted({entry.person for entry in index.photos})
        self.kinds = "".join(sorted({entry.kind for entry in index.maps}))

    def maps(self, kinds: Iterable[str] = "A") -> list[MapEntry]:
        """The maps of `kinds`, ordered by kind and then by `lead`."""
        requested = set(kinds)
        if missing := sorted(requested - set(self.kinds)):
            raise IsofaceError(
                f"{self.directory} has no maps of kind {missing[0]}; "
                f"'isoface dataset --kinds' builds any of {''.join(KINDS)}."
            )
        return [entry for entry in self.index.maps if entry.kind in requested]

    def texture(self, entry: MapEntry | ImageEntry) -> ImageArray:
        """(224, 224, 4) BGRA; kind A for an `ImageEntry`. Colors are undefined where alpha is 0."""
        return read_image(
            self.directory / entry.get_path(entry.kind if isinstance(entry, MapEntry) else "A")
        )

    def crop(self, photo: ImageEntry) -> ImageArray:
        """(112, 112, 3) BGR, with the runtime's alignment."""
        return read_image(self.directory / photo.get_path("crops"))

    def geometry(self, photo: ImageEntry) -> Geometry:
        return read_geometry(self.directory / photo.get_path("fits", ".npz"))
