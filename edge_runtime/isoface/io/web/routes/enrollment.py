"""Enrollment routes: from a track, from uploaded images, or live with guidance."""

from typing import Annotated

from fastapi import APIRouter, Form, UploadFile
from pydantic import Field

from isoface import messages
from isoface.io.web.routes import SameRunDependency, ServiceDependency, json_responses
from isoface.messages.serialization import Message
from isoface.service import EnrollImages, EnrollLive, EnrollTrack
from isoface.service.dispatcher import CancelEnrollment, GetProgress
from isoface.utils.validation import ValidatedModel

router = APIRouter(prefix="/enrollments", tags=["enrollment"])


class PhotosForm(ValidatedModel):
    name: str
    photos: list[UploadFile]
    consent: str = Field(default="", description="Blank keeps a stored note.")
    expires: str = Field(default="", description='An ISO time, "never", or blank to keep.')
    clear_consent: bool = False
    force: bool = False


@router.post("/track", responses=json_responses(messages.Enrollment))
def enroll_track(service: SameRunDependency, request: EnrollTrack) -> Message:
    """Enroll from a track's accumulated data. An existing name is extended if the face matches."""
    return service.dispatcher.execute_request(request)


@router.post("/photos", responses=json_responses(messages.Enrollment))
def enroll_images(
    service: ServiceDependency, form: Annotated[PhotosForm, Form(media_type="multipart/form-data")]
) -> Message:
    """Up to 100 JPEG, PNG, WebP or HEIC files, 64 MiB in total. The first is "image 1"."""
    fields: Message = dict(form) | {"expires": form.expires or None}
    images = [upload.file.read() for upload in fields.pop("photos")]
    return service.dispatcher.execute_request(EnrollImages(images=images, **fields))


@router.post("/live", responses=json_responses(messages.Progress | messages.Enrollment))
def start_live_enrollment(service: SameRunDependency, request: EnrollLive) -> Message:
    """Start a guided enrollment, one at a time. If `track_id` is lost, nothing is stored."""
    return service.dispatcher.execute_request(request)


@router.post("/live/{ticket}", responses=json_responses(messages.Progress | messages.Enrollment))
def poll_live_enrollment(service: ServiceDependency, ticket: str) -> Message:
    """Poll at least every 10 s. The poll that finds the enrollment done stores the person."""
    return service.dispatcher.execute_request(GetProgress(ticket=ticket))


@router.delete("/live/{ticket}", responses=json_responses(messages.Done))
def cancel_live_enrollment(service: ServiceDependency, ticket: str) -> Message:
    """Cancel the enrollment without storing anything."""
    return service.dispatcher.execute_request(CancelEnrollment(ticket=ticket))
