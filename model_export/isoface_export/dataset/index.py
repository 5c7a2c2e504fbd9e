"""The schema of dataset.json, and the paths of its entries. Field names are stored keys."""

from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from isoface.geometry.pose import ViewAngles

INDEX_FILE = "dataset.json"
Kind = Literal["A", "B", "C", "D"]  # plain, alpha merge of four, Poisson blend of two, corrected
KINDS: tuple[Kind, ...] = get_args(Kind)
ID_PATTERN = "[0-9a-f]{16}"


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class FileEntry(Entry):
    id: str = Field(pattern=f"^{ID_PATTERN}$")  # a hash of all inputs of the entry's files
    person: str

    def get_path(self, directory: str, suffix: str = ".png") -> Path:
        """Relative to the data set. Paths use `id`, since a person's name may not be portable."""
        return Path(directory, self.id[:2], self.id + suffix)


class ImageEntry(FileEntry):
    source: str  # path of the source image
    rating: float = 0.0  # the paper's R of the plain map, 0 to 1
    trust: float = 0.0  # merge weight: increases with `rating`, decreases toward profile
    yaw: float = 0.0  # degrees
    pitch: float = 0.0

    @property
    def view(self) -> ViewAngles:
        return ViewAngles(self.yaw, self.pitch)


class MapSource(Entry):
    photo: int = Field(ge=0)  # an index into `DatasetIndex.photos`
    mirrored: bool = False


class MapEntry(FileEntry):
    kind: Kind
    sources: tuple[MapSource, ...] = Field(min_length=1)  # the first is `lead`, never mirrored

    @property
    def lead(self) -> int:
        """The index of the primary source image. Each image is the lead of one map per kind."""
        return self.sources[0].photo


class SkippedEntry(Entry):
    source: str
    reason: str


class DatasetIndex(Entry):
    version: Literal[1] = 1
    pack: str  # the pack whose detector and landmark model were used
    photos: tuple[ImageEntry, ...]
    maps: tuple[MapEntry, ...]
    skipped: tuple[SkippedEntry, ...]
