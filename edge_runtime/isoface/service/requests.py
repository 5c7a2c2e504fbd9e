"""Typed requests, validated on construction and executed by `run`. Both raise IsofaceError."""

from __future__ import annotations

from datetime import datetime, timezone
from typing import TYPE_CHECKING, Annotated, ClassVar

from numpy import ndarray
from pydantic import (
    AfterValidator,
    Field,
    InstanceOf,
    StrictBool,
    StrictBytes,
    StrictInt,
    model_validator,
)

from isoface.gallery.validation import EnrollmentOptions, MetadataUpdate, clean_name
from isoface.types import EnrollReport, Expiry, Person
from isoface.utils.validation import ValidatedModel

if TYPE_CHECKING:
    from isoface.recognizer import Recognizer

MAX_IMAGES = 100

Name = Annotated[str, AfterValidator(clean_name)]


class Request(ValidatedModel):
    command: ClassVar[str]  # the message type on the wire


class Enroll(Request):
    """Validated on construction, so that invalid metadata fails before the capture starts."""

    name: Name
    consent: str | None = Field(default=None, description="Null or blank keeps a stored note.")
    expires: Expiry = Field(
        default=None, description='Null keeps a stored expiry, and "never" clears it.'
    )
    clear_consent: StrictBool = Field(default=False, description="Remove a stored note.")
    force: StrictBool = Field(default=False, description="Enroll even if another person matches.")

    @model_validator(mode="after")
    def _validate_metadata(self) -> Enroll:
        self.options.metadata.validate_at(datetime.now(timezone.utc))
        return self

    @property
    def options(self) -> EnrollmentOptions:
        metadata = MetadataUpdate(self.consent, self.expires, self.clear_consent)
        return EnrollmentOptions(metadata, self.force)


class EnrollTrack(Enroll):
    """Enroll from the data that a track has accumulated."""

    command = "enroll_track"
    track_id: StrictInt

    def run(self, recognizer: Recognizer) -> EnrollReport:
        return recognizer.enroll_track(**dict(self))


class EnrollImages(Enroll):
    """Encoded images or BGR arrays. Paths are rejected: a client must not read server files."""

    command = "enroll_images"
    images: list[StrictBytes | InstanceOf[ndarray]] = Field(max_length=MAX_IMAGES, repr=False)

    def run(self, recognizer: Recognizer) -> EnrollReport:
        return recognizer.enroll(**dict(self))


class EnrollLive(Enroll):
    """Guided enrollment. It spans many frames, so an `EnrollmentSession` executes it."""

    command = "enroll_live"
    track_id: StrictInt | None = None  # None selects the single foreground track
    seconds: float = Field(default=20.0, gt=0, allow_inf_nan=False)  # maximum capture duration


class Forget(Request):
    command = "forget"
    name: Name

    def run(self, recognizer: Recognizer) -> None:
        recognizer.forget(self.name)


class DropLearned(Request):
    command = "drop_learned"
    name: Name

    def run(self, recognizer: Recognizer) -> None:
        recognizer.drop_learned(self.name)


class Rename(Request):
    command = "rename"
    name: Name
    new_name: Name

    def run(self, recognizer: Recognizer) -> None:
        recognizer.rename(self.name, self.new_name)


class Merge(Request):
    """Add the samples of `name` to `into`, and erase `name`."""

    command = "merge"
    name: Name
    into: Name
    force: StrictBool = False  # skips the face check and the expiry check
    ignore_expiry: StrictBool = False  # skips only the expiry check

    def run(self, recognizer: Recognizer) -> Person:
        return recognizer.merge(
            self.name, self.into, force=self.force, ignore_expiry=self.ignore_expiry
        )


class ExportPerson(Request):
    """Returns a zip that contains face images, so transports expose it only as an opt-in."""

    command = "export"
    name: Name

    def run(self, recognizer: Recognizer) -> bytes:
        return recognizer.export_person(self.name)


class Recognize(Request):
    """With the setting `on_request`: match this track from the next frame on."""

    command = "recognize"
    track_id: StrictInt

    def run(self, recognizer: Recognizer) -> None:
        recognizer.recognize(self.track_id)


class ListPeople(Request):
    command = "people"

    def run(self, recognizer: Recognizer) -> list[Person]:
        return recognizer.people()
