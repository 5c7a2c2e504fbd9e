"""Builds the FastAPI app: routes, static files and the mapping of exceptions to responses."""

from importlib import metadata

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartParser
from starlette.responses import Response
from starlette.staticfiles import StaticFiles

from isoface import messages
from isoface.errors import DuplicateFaceError, IsofaceError
from isoface.io.web.middleware import MAX_UPLOAD_BYTES, STATIC_DIRECTORY, make_error_response
from isoface.io.web.preview import PreviewBroadcaster
from isoface.io.web.routes import enrollment, monitoring, people
from isoface.service import RecognizerService

MultiPartParser.spool_max_size = MAX_UPLOAD_BYTES  # keeps uploads out of temporary files


def create_app(service: RecognizerService, preview: PreviewBroadcaster) -> FastAPI:
    app = FastAPI(
        title="isoface",
        summary="Live face recognition results and gallery management.",
        version=metadata.version("isoface"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # these two pages load scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        # HTTPBearer is for OpenAPI only: SecurityMiddleware checks the token before a body is read.
        dependencies=[Depends(HTTPBearer(auto_error=False)), Depends(_reject_unknown_query)],
        responses={"4XX": {"model": messages.Error, "description": "Rejected; nothing changed."}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service, app.state.preview = service, preview
    for routes in (monitoring, enrollment, people):
        app.include_router(routes.router, prefix="/api")
    app.mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True))
    for exception_type in (IsofaceError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(exception_type, _handle_exception)
    return app


async def _reject_unknown_query(request: Request) -> None:
    """A mutating request must not succeed while one of its parameters is ignored."""
    if request.method != "GET" and (unknown := request.query_params.keys() - {"run"}):
        raise IsofaceError(f"Unknown query parameter {min(unknown)[:40]!r}; remove it.")


def _handle_exception(_: Request, error: Exception) -> Response:
    match error:
        case DuplicateFaceError():
            return make_error_response(422, str(error))
        case IsofaceError():
            return make_error_response(400, str(error))
        case RequestValidationError():
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"]))[:60]
            return make_error_response(
                400, f"{location!r} is invalid ({first_error['msg']}); see /api/openapi.json."
            )
        case HTTPException(detail=detail):
            error_text = (
                detail if "; " in detail else f"{detail.rstrip('.')}; see /api/openapi.json."
            )
            return make_error_response(error.status_code, error_text)
    # uvicorn logs the exception.
    return make_error_response(500, "The request failed; see the server log.")
