"""The public facade, which the CLI, ROS and every other interface adapt."""

import math
import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from isoface.archives.person import export_head, read_person, write_person
from isoface.errors import InvalidSampleError, IsofaceError, report_out_of_memory
from isoface.gallery import Gallery, clean_name
from isoface.gallery.validation import EnrollmentOptions, MetadataUpdate
from isoface.geometry.camera import Camera
from isoface.media.images import load_image, to_image_iterable
from isoface.pipeline.camera_resolver import CameraResolver
from isoface.pipeline.enrollment import Enroller
from isoface.pipeline.model_bundle import ModelBundle
from isoface.pipeline.person_merge import PersonMerger
from isoface.pipeline.still import StillPipeline, Template
from isoface.pipeline.track_snapshot import TrackSnapshot, is_same_subject
from isoface.pipeline.video import VideoPipeline
from isoface.recognition.reference import embed_samples
from isoface.settings import Settings
from isoface.types import EnrollReport, Event, Expiry, Face, Guidance, Person, Result, Verdict
from isoface.utils.array_types import ImageLike
from isoface.utils.periodic_task import PeriodicTask

IDLE_SYNC_SECONDS = 1.0


class Recognizer:
    """Recognizes people in video and in still images. It is thread-safe.

    Keyword arguments are fields of `Settings`, and override `settings`, variables and the file.
    A gallery of another pack is converted, unless `reembed` is false or another process uses it.
    An image is a path, the bytes of an image file, or a BGR uint8 array.
    """

    def __init__(
        self, settings: Settings | None = None, *, reembed: bool = True, **overrides: Any
    ) -> None:
        if not isinstance(settings, Settings | None):
            raise IsofaceError('Pass settings by keyword, as in Recognizer(gallery="people.db").')
        if settings is None or overrides:
            settings = Settings.load(**(settings.model_dump() if settings else {}) | overrides)
        self.settings = settings
        self._camera_resolver = CameraResolver(settings)
        self._enrollment_lock = threading.Lock()  # so that a duplicate check sees the previous one
        self._has_new_frame = self._is_closed = False
        with ExitStack() as resources:
            self._models = models = ModelBundle(settings, resources)
            embed = partial(embed_samples, models.embedder) if reembed else None
            gallery = resources.enter_context(Gallery(settings.gallery, models.model_id, embed))
            self._resources = resources.pop_all()
        self.pack, self.model_id = models.pack, models.model_id
        self.backend, self.streams = models.backend.name, models.matcher.streams
        self._gallery = gallery
        self._video = VideoPipeline(models, gallery, settings)
        self._stills = StillPipeline(models, gallery, settings)
        self._enroller = Enroller(models, gallery, self._stills, settings)
        self._merger = PersonMerger(models, gallery, settings.false_naming_rate)
        self._idle_task = PeriodicTask(self._sync_if_idle, IDLE_SYNC_SECONDS, "isoface-expiry")

    def __enter__(self) -> "Recognizer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._is_closed = True
        self._idle_task.stop()
        self._video.reset_tracks()
        self._resources.close()

    @contextmanager
    def _require_open(self) -> Iterator[None]:
        if self._is_closed:
            raise IsofaceError("This Recognizer has been closed; create a new one.")
        with report_out_of_memory():
            yield

    def _sync_if_idle(self) -> None:
        """Frames trigger the erasure of expired people. This does so while none arrive."""
        has_new_frame, self._has_new_frame = self._has_new_frame, False
        if not has_new_frame:
            with suppress(IsofaceError):  # the application's next call reports it
                self._video.sync_gallery()

    def process(
        self, frame: ImageLike, timestamp: float | None = None, camera: Camera | None = None
    ) -> Result:
        """Process the next frame of a video, captured at `timestamp` seconds (by default, now).

        `camera` overrides the settings `camera_info` and `field_of_view`.
        """
        timestamp = time.monotonic() if timestamp is None else _validate_timestamp(timestamp)
        with self._require_open():
            image, self._has_new_frame = load_image(frame), True
            camera = self._camera_resolver.resolve_camera(image, camera)
            return self._video.process_frame(image, timestamp, camera)

    def recognize(self, track_id: int | None) -> None:
        """With the setting `on_request`: match this track, from the next frame until it is lost."""
        with self._require_open():
            if not self._video.request_identification(track_id):
                raise _create_missing_track_error(track_id)

    def reset(self) -> list[Event]:
        """Remove all tracks. Returns their `lost` events."""
        with self._require_open():
            # The events must not name a person who was erased or expired since the last frame.
            with suppress(IsofaceError):  # a gallery error must not prevent the reset
                self._video.sync_gallery()
            return self._video.reset_tracks()

    def flush(self) -> None:
        """Wait for the gallery writes that frames have queued."""
        with self._require_open():
            self._gallery.flush()

    @property
    def stage_seconds(self) -> Mapping[str, float]:
        """The cumulative time of `process`, by stage."""
        return self._video.get_stage_seconds()

    @property
    def inference_seconds(self) -> Mapping[str, float]:
        """The cumulative time of all calls inside the networks, by role."""
        return {role: runner.total_seconds for role, runner in self._models.runners.items()}

    def identify(self, image: ImageLike, camera: Camera | None = None) -> list[Face]:
        """Every face in a still image, nearest first. It changes no track and no gallery."""
        with self._require_open():
            array = load_image(image)
            camera = self._camera_resolver.resolve_camera(array, camera)
            return self._stills.identify_faces(array, camera)

    def template(self, image: ImageLike) -> Template:
        """The main face of a still image, for `compare`."""
        with self._require_open():
            if main_face := self._stills.find_main_observation(load_image(image)):
                return self._stills.create_template(main_face[0])
        source = "the image" if isinstance(image, np.ndarray | bytes) else image
        raise InvalidSampleError(f"No face was found in {source}; use a clear image of the face.")

    def compare(self, one: Template, other: Template) -> float:
        """The similarity: about 0.1 for two people, and up to about 1 for one."""
        if not (isinstance(one, Template) and isinstance(other, Template)):
            raise IsofaceError("compare takes two results of template; for two images, use verify.")
        with self._require_open():
            return self._stills.compare_templates(one, other)

    def verify(self, one: ImageLike, other: ImageLike) -> Verdict:
        """Whether two still images show one person, at an FMR of `false_naming_rate`."""
        with self._require_open():
            return self._stills.verify_templates(self.template(one), self.template(other))

    def enroll(
        self,
        name: str,
        images: ImageLike | Iterable[ImageLike],
        *,
        consent: str | None = None,
        expires: Expiry = None,
        clear_consent: bool = False,
        force: bool = False,
    ) -> EnrollReport:
        """Store a person, or add samples to them. The report lists the rejected images.

        None retains a stored consent note or expiry; `clear_consent` and `expires="never"` remove
        them. A face that matches another person is rejected, unless `force` is true.
        """
        with self._require_open():
            name = clean_name(name)
            samples, rejected = self._enroller.read_samples(to_image_iterable(images))
            if not (samples or rejected):
                raise IsofaceError(f"Cannot enroll {name} from no images; pass at least one.")
            options = EnrollmentOptions(MetadataUpdate(consent, expires, clear_consent), force)
            with self._enrollment_lock:
                return self._enroller.store_samples(name, samples, rejected, options)

    def guidance(self, track_id: int) -> Guidance:
        """The enrollment progress of a track, and the next instruction to the person."""
        return self.snapshot_track(track_id).guidance

    def enroll_track(
        self,
        name: str,
        track_id: int | None,
        *,
        consent: str | None = None,
        expires: Expiry = None,
        clear_consent: bool = False,
        force: bool = False,
    ) -> EnrollReport:
        """As `enroll`, from the samples that a track has accumulated."""
        options = EnrollmentOptions(MetadataUpdate(consent, expires, clear_consent), force)
        return self.enroll_snapshot(clean_name(name), self.snapshot_track(track_id), options)

    def snapshot_track(self, track_id: int | None) -> TrackSnapshot:
        if (snapshot := self.find_snapshot(track_id)) is None:
            raise _create_missing_track_error(track_id)
        return snapshot

    def find_snapshot(self, track_id: int | None) -> TrackSnapshot | None:
        """None if the track has ended."""
        with self._require_open():
            return self._video.find_snapshot(track_id)

    def is_same_subject(self, earlier: TrackSnapshot, later: TrackSnapshot) -> bool:
        return is_same_subject(self._models.calibration, earlier, later)

    def enroll_snapshot(
        self, name: str, snapshot: TrackSnapshot, options: EnrollmentOptions
    ) -> EnrollReport:
        with self._require_open(), self._enrollment_lock:
            if issue := snapshot.quality_issue:
                raise InvalidSampleError(
                    f"Cannot enroll {name}: the face is {issue.value}; {snapshot.guidance.hint}."
                )
            report = self._enroller.store_samples(name, [snapshot.sample], [], options)
        self._video.request_identification(snapshot.track_id)
        return report

    def people(self) -> list[Person]:
        with self._require_open():
            return self._gallery.list_people()

    def rename(self, old: str, new: str) -> None:
        with self._require_open():
            self._gallery.rename_person(old, new)

    def merge(
        self, name: str, into: str, *, force: bool = False, ignore_expiry: bool = False
    ) -> Person:
        """Add the samples of `name` to `into`, and erase `name`. `into` retains its id and expiry.

        The faces must verify as one person, and the samples must not outlast their own expiry.
        `ignore_expiry` skips the second check, and `force` both.
        """
        with self._require_open():
            person = self._merger.merge_people(name, into, force, ignore_expiry)
            self._video.sync_gallery()
            return person

    def export_person(self, name: str) -> bytes:
        """A zip of all stored data of a person, as JSON, PNG and glTF."""
        with self._require_open():
            return write_person(self._gallery.read_samples(name))

    def import_person(
        self,
        export: bytes | str | os.PathLike[str],
        name: str | None = None,
        *,
        merge: bool = False,
        force: bool = False,
        ignore_expiry: bool = False,
    ) -> EnrollReport:
        """Import the result of `export_person`, from any pack, under its own name or `name`.

        An existing name is rejected, unless `merge` adds to that person as the method does.
        A face that matches another person is rejected, unless `force` is true.
        """
        with self._require_open(), self._enrollment_lock:
            return self._merger.import_person(
                read_person(export), name, merge, force, ignore_expiry
            )

    def head(self, name: str) -> bytes:
        """A person's textured head as binary glTF: meters, y up, facing +z."""
        with self._require_open():
            return export_head(self._gallery.read_samples(name))

    def drop_learned(self, name: str) -> None:
        """Erase what adaptation has added to a person, and retain the enrolled reference."""
        with self._require_open():
            self._gallery.drop_learned(name)

    def forget(self, name: str) -> None:
        """Erase a person from the gallery and from every track."""
        with self._require_open():
            self._gallery.forget_person(name)
            self._video.sync_gallery()


def _validate_timestamp(timestamp: object) -> float:
    if not isinstance(timestamp, Real) or not math.isfinite(timestamp):
        raise IsofaceError(f"timestamp must be a finite number of seconds, got {timestamp!r}.")
    return float(timestamp)


def _create_missing_track_error(track_id: object) -> IsofaceError:
    return IsofaceError(f"There is no track {track_id}; use a track_id from the latest frame.")
