"""Gallery routes. People are addressed by `person_id`, so that no name appears in a URL."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query
from pydantic import Field, StrictBool
from starlette.responses import Response

from isoface import messages
from isoface.gallery.validation import normalize_text
from isoface.io.web.routes import ServiceDependency, file_responses, json_responses
from isoface.messages.serialization import Message, serialize, serialize_person
from isoface.service import DropLearned, ExportPerson, Forget, Merge, Rename
from isoface.types import Person
from isoface.utils.validation import ValidatedModel

GLB_MEDIA_TYPE, ZIP_MEDIA_TYPE = "model/gltf-binary", "application/zip"

router = APIRouter(prefix="/people", tags=["people"])


class RenameBody(ValidatedModel):
    name: str


class MergeBody(ValidatedModel):
    into: str = Field(description="The id of the record to keep.")
    force: StrictBool = Field(default=False, description="Skip the face and the expiry check.")
    ignore_expiry: StrictBool = Field(default=False, description="Skip only the expiry check.")


def _find_person(service: ServiceDependency, person_id: str) -> Person:
    for person in service.recognizer.people():
        if person.person_id == person_id:
            return person
    raise HTTPException(404, "No enrolled person has that id; reload the list of people.")


PersonDependency = Annotated[Person, Depends(_find_person)]


@router.get("", responses=json_responses(messages.People))
def list_people(
    service: ServiceDependency,
    search: Annotated[str, Query(description="A case-insensitive substring of the name.")] = "",
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int | None, Query(ge=0)] = None,
) -> Message:
    """The most recently enrolled first."""
    substring, all_people = normalize_text(search).casefold(), service.recognizer.people()
    matches = [person for person in reversed(all_people) if substring in person.name.casefold()]
    people = [*map(serialize_person, matches[offset:][:limit])]
    return serialize(messages.People, total=len(matches), people=people)


@router.get("/{person_id}", responses=json_responses(messages.Person))
def get_person(person: PersonDependency) -> Message:
    """One person's metadata, without biometric data."""
    return serialize_person(person)


@router.patch("/{person_id}", responses=json_responses(messages.Done))
def rename_person(
    service: ServiceDependency, person: PersonDependency, body: RenameBody
) -> Message:
    """Rename the person. The new name must be unused."""
    return service.dispatcher.execute_request(Rename(name=person.name, new_name=body.name))


@router.delete("/{person_id}", responses=json_responses(messages.Done))
def forget_person(service: ServiceDependency, person: PersonDependency) -> Message:
    """Erase the person from the gallery, the tracks and the events."""
    return service.dispatcher.execute_request(Forget(name=person.name))


@router.delete("/{person_id}/learned", responses=json_responses(messages.Done))
def drop_learned(service: ServiceDependency, person: PersonDependency) -> Message:
    """Delete the adaptation data from live frames, and keep the enrollment."""
    return service.dispatcher.execute_request(DropLearned(name=person.name))


@router.post("/{person_id}/merge", responses=json_responses(messages.Person))
def merge_people(service: ServiceDependency, person: PersonDependency, body: MergeBody) -> Message:
    """Merge this record into the record `into`, which must be of the same person."""
    fields: Message = dict(body) | {
        "name": person.name,
        "into": _find_person(service, body.into).name,
    }
    return service.dispatcher.execute_request(Merge(**fields))


@router.get("/{person_id}/head", response_class=Response, responses=file_responses(GLB_MEDIA_TYPE))
def get_head_model(service: ServiceDependency, person: PersonDependency) -> Response:
    """The textured 3D head, as binary glTF."""
    return Response(service.recognizer.head(person.name), media_type=GLB_MEDIA_TYPE)


@router.get(
    "/{person_id}/export", response_class=Response, responses=file_responses(ZIP_MEDIA_TYPE)
)
def export_person(service: ServiceDependency, person: PersonDependency) -> Response:
    """All stored data of the person: a zip of JSON, PNG and glTF."""
    headers = {"Content-Disposition": f'attachment; filename="{person.person_id}.zip"'}
    archive = ExportPerson(name=person.name).run(service.recognizer)
    return Response(archive, headers=headers, media_type=ZIP_MEDIA_TYPE)
