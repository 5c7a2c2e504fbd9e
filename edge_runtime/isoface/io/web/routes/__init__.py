"""The API routes. Their docstrings become the OpenAPI descriptions."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Query, Request

from isoface.service import RecognizerService

RUN_DESCRIPTION = "The `run` that the track id came from. Track ids are reused after a restart."


def json_responses(model: object) -> dict[int | str, dict[str, Any]]:
    return {200: {"model": model}}


def file_responses(media_type: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {"schema": {"type": "string", "format": "binary"}}}}}


async def _get_service(request: Request) -> RecognizerService:
    service: RecognizerService = request.app.state.service
    return service


ServiceDependency = Annotated[RecognizerService, Depends(_get_service)]


async def _get_service_for_run(
    service: ServiceDependency,
    run: Annotated[str | None, Query(description=RUN_DESCRIPTION)] = None,
) -> RecognizerService:
    if run not in (None, service.event_log.run_id):
        raise HTTPException(409, "The server has restarted since that run; select the face again.")
    return service


SameRunDependency = Annotated[RecognizerService, Depends(_get_service_for_run)]
