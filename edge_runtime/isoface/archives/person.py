"""One person as a zip of JSON, PNG and glTF. It has no features, so any pack can import it."""

import io
import os
from dataclasses import asdict

import numpy as np
from pydantic import Field

from isoface.archives.files import open_archive
from isoface.archives.gltf import encode_head_glb
from isoface.archives.zip_file import (
    ArchiveModel,
    ArchiveReader,
    ArchiveWriter,
    Manifest,
    PersonMetadata,
)
from isoface.errors import IsofaceError
from isoface.gallery.codec import decode_png, encode_png
from isoface.gallery.integrity import check_samples
from isoface.gallery.records import Crop, PersonSamples, SampleSet
from isoface.geometry.mesh import VERTEX_COUNT
from isoface.recognition.reference import MAX_CROPS, merge_sample_sets

MAX_EXPORT_BYTES = 16 * 2**20  # the largest record is under 2 MiB
MAX_IMAGE_BYTES = 2**20


class CropMetadata(ArchiveModel):
    yaw: float
    pitch: float
    quality: float


class SampleSetMetadata(ArchiveModel):
    """The enrolled or learned samples. Their images are in the directory named after the field."""

    crops: list[CropMetadata] = Field(min_length=1, max_length=MAX_CROPS)
    shape: list[tuple[float, float, float]] = Field(max_length=VERTEX_COUNT)


class PersonManifest(Manifest):
    member_name = "person.json"
    export_command = "isoface gallery export"

    person: PersonMetadata
    enrolled: SampleSetMetadata
    learned: SampleSetMetadata | None = None


def export_head(person_samples: PersonSamples) -> bytes:
    """Return binary glTF of the enrolled and learned samples combined."""
    combined = merge_sample_sets(
        [samples for samples in (person_samples.enrolled, person_samples.learned) if samples]
    )
    return encode_head_glb(combined.texture, combined.shape)


def write_person(person_samples: PersonSamples) -> bytes:
    file, learned = io.BytesIO(), person_samples.learned
    with ArchiveWriter(file) as archive:
        archive.add_manifest(
            PersonManifest(
                person=PersonMetadata(**asdict(person_samples.person)),
                enrolled=_write_samples(archive, "enrolled", person_samples.enrolled),
                learned=_write_samples(archive, "learned", learned) if learned else None,
            )
        )
        archive.add_member("head.glb", export_head(person_samples))
    return file.getvalue()


def read_person(export: bytes | str | os.PathLike[str]) -> PersonSamples:
    """`export` is the zip file's bytes or its path."""
    label = "The export" if isinstance(export, bytes) else f"The file {export}"
    if not isinstance(export, bytes):
        with open_archive(export) as file:
            export = file.read(MAX_EXPORT_BYTES + 1)
    if len(export) > MAX_EXPORT_BYTES:
        raise IsofaceError(
            f"{label} exceeds the {MAX_EXPORT_BYTES >> 20} MiB limit of a person export; "
            "for a backup, use 'isoface gallery restore'."
        )
    archive = ArchiveReader(io.BytesIO(export), label, PersonManifest)
    manifest = archive.manifest
    enrolled = _read_samples(archive, "enrolled", manifest.enrolled)
    learned = _read_samples(archive, "learned", manifest.learned) if manifest.learned else None
    return PersonSamples(
        manifest.person.to_person(len(enrolled.crops), bool(learned)), enrolled, learned
    )


def _write_samples(archive: ArchiveWriter, directory: str, samples: SampleSet) -> SampleSetMetadata:
    archive.add_member(f"{directory}/texture.png", encode_png(samples.texture).tobytes())
    for index, crop in enumerate(samples.crops):
        archive.add_member(f"{directory}/crop{index}.png", encode_png(crop.image).tobytes())
    crops = [CropMetadata(yaw=c.yaw, pitch=c.pitch, quality=c.quality) for c in samples.crops]
    return SampleSetMetadata(crops=crops, shape=samples.shape.tolist())


def _read_samples(
    archive: ArchiveReader[PersonManifest], directory: str, metadata: SampleSetMetadata
) -> SampleSet:
    names = ["texture", *(f"crop{index}" for index in range(len(metadata.crops)))]
    files = [archive.read_member(f"{directory}/{name}.png", MAX_IMAGE_BYTES) for name in names]
    with archive.translate_errors(), np.errstate(over="ignore"):
        texture, *images = (decode_png(np.frombuffer(file, np.uint8)) for file in files)
        crops = tuple(
            Crop(image, pose.yaw, pose.pitch, pose.quality)
            for image, pose in zip(images, metadata.crops, strict=True)
        )
        samples = SampleSet(crops, texture, np.array(metadata.shape, np.float32))
        check_samples(samples)
    return samples
