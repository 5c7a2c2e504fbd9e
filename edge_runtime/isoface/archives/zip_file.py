"""Zip files with a JSON manifest. Their content is untrusted and is never extracted to disk."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import IO, Annotated, Any, ClassVar, Generic, TypeVar

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from isoface.errors import IsofaceError
from isoface.gallery.codec import CorruptDataError
from isoface.gallery.validation import clean_consent, clean_name, convert_to_utc
from isoface.types import Person

FORMAT_VERSION = 1
MAX_MEMBER_BYTES = 64 * 2**20
MAX_COMPRESSION_RATIO = 20  # of an entire archive; PNG images and features barely compress
# What zipfile raises on malformed input; RuntimeError is for an encrypted member.
_ZIP_READ_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, KeyError),
    *(OSError, OverflowError, RuntimeError, ValueError),
)

UtcDatetime = Annotated[AwareDatetime, AfterValidator(convert_to_utc)]


class ArchiveModel(BaseModel):
    """Unknown fields are ignored, so that a format version can gain fields."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class PersonMetadata(ArchiveModel):
    """A person's identity, enrollment time, consent note and expiry."""

    person_id: str = Field(pattern=r"^[A-Za-z][A-Za-z0-9]{0,63}$")
    name: Annotated[str, AfterValidator(clean_name)]
    enrolled_at: UtcDatetime
    consent: Annotated[str | None, AfterValidator(clean_consent)]
    expires: UtcDatetime | None

    def to_person(self, sample_count: int, has_learned: bool) -> Person:
        fields = self.enrolled_at, self.consent, self.expires
        return Person(self.person_id, self.name, *fields, sample_count, has_learned)


class Manifest(ArchiveModel):
    member_name: ClassVar[str]  # the manifest's file name, which identifies the archive type
    export_command: ClassVar[str]  # the command that creates this archive type


ManifestT = TypeVar("ManifestT", bound=Manifest)


class ArchiveWriter(zipfile.ZipFile):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, "w")
        self._date_time = max(datetime.now().astimezone().timetuple()[:6], (1980, 1, 1, 0, 0, 0))

    def add_member(self, name: str, data: bytes) -> None:
        member = zipfile.ZipInfo(name, self._date_time)
        member.external_attr = 0o100600 << 16  # mode 0600 after extraction
        self.writestr(member, data)

    def add_manifest(self, manifest: Manifest) -> None:
        fields = {"version": FORMAT_VERSION, **manifest.model_dump(mode="json")}
        self.add_member(
            manifest.member_name, json.dumps(fields, ensure_ascii=False, indent=1).encode()
        )


class ArchiveReader(Generic[ManifestT]):
    """`label` names the archive in errors. The caller closes the file."""

    def __init__(self, file: IO[bytes], label: str, manifest_type: type[ManifestT]) -> None:
        self.label = label
        try:
            self._zip = zipfile.ZipFile(file)
            # Extracting an archive and zipping its directory again adds one path component.
            [manifest_path] = [
                n for n in self._zip.namelist() if n.rpartition("/")[2] == manifest_type.member_name
            ]
        except _ZIP_READ_ERRORS:
            raise IsofaceError(
                f"{label} was not made by '{manifest_type.export_command}', or is incomplete; "
                "check the file."
            ) from None
        uncompressed_bytes = sum(member.file_size for member in self._zip.infolist())
        if uncompressed_bytes > MAX_MEMBER_BYTES + MAX_COMPRESSION_RATIO * file.seek(
            0, os.SEEK_END
        ):
            raise IsofaceError(
                f"{label} would decompress to {uncompressed_bytes:,} bytes; check the file."
            )
        self._prefix = manifest_path.removesuffix(manifest_type.member_name)
        text = self.read_member(manifest_type.member_name)
        with self.translate_errors():
            fields: Any = json.loads(text)
            version = fields.get("version") if isinstance(fields, dict) else None
            if not isinstance(version, int) or version < 1:
                raise CorruptDataError(f"{manifest_type.member_name} has no version")
        if version > FORMAT_VERSION:
            raise IsofaceError(f"{label} has the newer format {version}; upgrade isoface.")
        with self.translate_errors(IsofaceError):
            self.manifest = manifest_type.model_validate(fields)

    def read_member(self, name: str, max_bytes: int = MAX_MEMBER_BYTES) -> bytes:
        with self.translate_errors():
            try:
                member = self._zip.getinfo(self._prefix + name)
            except KeyError:
                raise CorruptDataError(f"{name} is missing") from None
            if member.file_size > max_bytes:
                raise CorruptDataError(f"{name} is over the limit of {max_bytes:,} bytes")
            # Other methods decompress without a bound, regardless of the declared file_size.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise CorruptDataError(f"{name} is not stored or deflated")
            with self._zip.open(member) as file:
                return file.read(member.file_size + 1)

    @contextmanager
    def translate_errors(self, *extra_types: type[Exception]) -> Iterator[None]:
        """Convert the errors of corrupt content, and `extra_types`, to an IsofaceError."""
        error_types: tuple[type[Exception], ...] = (
            CorruptDataError,
            *_ZIP_READ_ERRORS,
            *extra_types,
        )
        try:
            yield
        except error_types as error:
            reason = str(error)
            if isinstance(error, ValidationError):
                first_error = error.errors()[0]
                reason = f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"
            reason = reason.partition(";")[0][:120] or "unexpected end of data"
            raise IsofaceError(f"{self.label} is corrupt ({reason}); use another copy.") from None
