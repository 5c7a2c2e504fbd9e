"""The recognition and gallery management services, which wrap the commands of isoface.service."""

from collections.abc import Callable
from functools import partial
from typing import Any

from isoface_msgs import msg, srv
from rclpy.node import Node

from isoface import IsofaceError, service
from isoface.media.raw_frames import decode_image_message
from isoface.messages.serialization import serialize_person
from isoface.service.enrollment_session import find_single_foreground_track
from isoface.service.requests import MAX_IMAGES
from isoface.types import EnrollReport, Person
from isoface_ros.worker import Worker

ResponseFields = dict[str, Any]


def get_enroll_options(request: Any) -> dict[str, Any]:
    """The options common to all enrollment requests. An empty string retains the stored value."""
    metadata = {"consent": request.consent or None, "expires": request.expires or None}
    flags = {"clear_consent": request.clear_consent, "force": request.force}
    return {"name": request.name, **metadata, **flags}


def to_enrollment_fields(report: EnrollReport) -> ResponseFields:
    enrollment = msg.Enrollment(
        person=_to_person_message(report.person),
        accepted=report.accepted,
        refused=[f"{rejected.source}: {rejected.reason}" for rejected in report.refused],
        coverage=float(report.coverage),
        lookalike=report.lookalike or "",
    )
    return {"enrollment": enrollment}


def run_command(command: Callable[[], ResponseFields | None]) -> ResponseFields:
    try:
        return {"success": True, **(command() or {})}
    except IsofaceError as error:
        return {"success": False, "message": str(error)}


def _to_person_message(person: Person) -> msg.Person:
    fields = serialize_person(person)
    names = msg.Person.get_fields_and_field_types()
    return msg.Person(**{name: fields[name] for name in names if fields[name] is not None})


def _enroll_track(worker: Worker, request: srv.EnrollTrack.Request) -> ResponseFields:
    if request.track_id:
        command = service.EnrollTrack(track_id=request.track_id, **get_enroll_options(request))
        return to_enrollment_fields(command.run(worker.recognizer))
    session = service.EnrollmentSession(
        worker.recognizer, service.EnrollLive(**get_enroll_options(request))
    )
    session.update(worker.latest_result)
    return to_enrollment_fields(session.finish())


def _enroll_image(worker: Worker, request: srv.EnrollImage.Request) -> ResponseFields:
    # MAX_IMAGES + 1 images already make the command fail, so the rest are not decoded.
    images: list[Any] = [decode_image_message(image) for image in request.images[: MAX_IMAGES + 1]]
    images += [bytes(image.data) for image in request.compressed_images]
    return to_enrollment_fields(
        service.EnrollImages(images=images, **get_enroll_options(request)).run(worker.recognizer)
    )


def _forget_person(worker: Worker, request: srv.Forget.Request) -> None:
    service.Forget(name=request.name).run(worker.recognizer)


def _rename_person(worker: Worker, request: srv.Rename.Request) -> None:
    service.Rename(name=request.name, new_name=request.new_name).run(worker.recognizer)


def _merge_people(worker: Worker, request: srv.Merge.Request) -> ResponseFields:
    command = service.Merge(
        name=request.name,
        into=request.into,
        force=request.force,
        ignore_expiry=request.ignore_expiry,
    )
    return {"person": _to_person_message(command.run(worker.recognizer))}


def _recognize_track(worker: Worker, request: srv.Recognize.Request) -> ResponseFields:
    track_id = request.track_id or find_single_foreground_track(worker.latest_result.faces)
    if track_id is None:
        raise IsofaceError("Detected no single face; pass a track_id from the identities topic.")
    service.Recognize(track_id=track_id).run(worker.recognizer)
    return {"track_id": track_id}


def _list_people(worker: Worker, _: srv.ListPeople.Request) -> ResponseFields:
    return {
        "people": [
            _to_person_message(person) for person in service.ListPeople().run(worker.recognizer)
        ]
    }


SERVICES: dict[str, tuple[Any, Callable[[Worker, Any], ResponseFields | None]]] = {
    "enroll_track": (srv.EnrollTrack, _enroll_track),
    "enroll_image": (srv.EnrollImage, _enroll_image),
    "forget": (srv.Forget, _forget_person),
    "rename": (srv.Rename, _rename_person),
    "merge": (srv.Merge, _merge_people),
    "recognize": (srv.Recognize, _recognize_track),
    "list_people": (srv.ListPeople, _list_people),
}


def create_services(node: Node, get_worker: Callable[..., Worker]) -> None:
    """`get_worker` raises an IsofaceError while commands cannot be served.

    `recognize` reveals no more than a node without `on_request`, so it ignores `commands`.
    """

    def handle_request(
        handler: Callable[[Worker, Any], ResponseFields | None], request: Any, response: Any
    ) -> Any:
        def call_handler() -> ResponseFields | None:
            # Runs off the worker thread, so that the gallery lock cannot block frame processing.
            return handler(get_worker(accesses_gallery=handler is not _recognize_track), request)

        return type(response)(**run_command(call_handler))

    for name, (service_type, handler) in SERVICES.items():
        node.create_service(service_type, f"~/{name}", partial(handle_request, handler))
