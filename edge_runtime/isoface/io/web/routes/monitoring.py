"""Monitoring routes: live results, events and health metrics."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import JSONResponse, Response

from isoface import messages
from isoface.io.web.preview import PreviewBroadcaster, PreviewFrame
from isoface.io.web.routes import SameRunDependency, ServiceDependency, json_responses
from isoface.messages.serialization import Message, serialize_result
from isoface.service import Recognize
from isoface.service.event_log import ReplayRequest

FRAME_TIMEOUT_SECONDS = 2.5
NO_FRAME_RESPONSE = {204: {"description": f"No frame arrived within {FRAME_TIMEOUT_SECONDS} s."}}

router = APIRouter(tags=["monitoring"])


async def _respond_with_next_frame(
    request: Request, serialize: Callable[[PreviewFrame], Message]
) -> Response:
    preview: PreviewBroadcaster = request.app.state.preview
    if frame := await preview.wait_for_frame(FRAME_TIMEOUT_SECONDS):
        return JSONResponse(await run_in_threadpool(serialize, frame))
    return Response(status_code=204)


@router.get("/result", responses=json_responses(messages.Result) | NO_FRAME_RESPONSE)
async def get_next_result(
    request: Request, landmarks: bool = False, texture: bool = False
) -> Response:
    """The faces of the next frame, as `isoface run --json` prints them."""
    return await _respond_with_next_frame(
        request, lambda frame: serialize_result(frame.result, landmarks=landmarks, texture=texture)
    )


@router.get("/view", responses=json_responses(messages.View) | NO_FRAME_RESPONSE)
async def get_next_view(
    request: Request, service: ServiceDependency, maps: bool = False
) -> Response:
    """The next frame's image and result, and with `maps` the texture maps."""
    return await _respond_with_next_frame(
        request, lambda frame: frame.serialize_view(service.event_log.run_id, include_maps=maps)
    )


@router.post("/tracks/{track_id}/recognize", responses=json_responses(messages.Done))
def recognize_track(service: SameRunDependency, track_id: int) -> Message:
    """With the setting `on_request`: identify this track. Later results include the name."""
    return service.dispatcher.execute_request(Recognize(track_id=track_id))


@router.get("/events", responses=json_responses(messages.Events))
def list_events(
    service: ServiceDependency,
    after: Annotated[int, Query(ge=0, description="The previous response's `last`.")] = 0,
    run: Annotated[str | None, Query(description="The previous response's `run`.")] = None,
    latest: Annotated[int | None, Query(ge=0, description="Only the newest N events.")] = None,
) -> Message:
    """Oldest first, with current names. The events of a deleted person have no name."""
    if latest is not None:
        last_received = after if run in (None, service.event_log.run_id) else 0
        run, after = None, max(last_received, service.event_log.last_sequence - latest)
    return service.event_log.replay_events(
        ReplayRequest(run=run, after=after), service.recognizer.people
    )


@router.get("/health", responses=json_responses(messages.Health))
def get_health(service: ServiceDependency) -> Message:
    """The camera state, the frame rate, the latency by stage and the back end."""
    return service.metrics.get_health()
