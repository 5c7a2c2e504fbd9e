"""Validates each request before its body is read, and adds security headers to each response."""

import secrets
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from isoface import messages
from isoface.io.web.listener import Door
from isoface.messages.serialization import serialize

STATIC_DIRECTORY = Path(__file__).with_name("static")
IMAGE_UPLOAD_PATH = "/api/enrollments/photos"
MAX_UPLOAD_BYTES, MAX_JSON_BYTES = 64 * 2**20, 64 * 2**10  # per request

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"  # the browser rejects parsing a string as markup
)
SECURITY_HEADERS = {
    "Content-Security-Policy": CONTENT_SECURITY_POLICY,
    "Cache-Control": "no-store",  # cached responses would persist after `forget`
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def make_error_response(status_code: int, error_text: str) -> JSONResponse:
    challenge = {"WWW-Authenticate": "Bearer"} if status_code == 401 else None
    return JSONResponse(serialize(messages.Error, error=error_text), status_code, challenge)


class SecurityMiddleware:
    """Only the static files, which contain no user data, are served without the token."""

    def __init__(self, app: ASGIApp, listener: Door) -> None:
        self._app, self._listener = app, listener
        self._public_paths = {"/", *(f"/{file.name}" for file in STATIC_DIRECTORY.iterdir())}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(event: Message) -> None:
            if event["type"] == "http.response.start":
                MutableHeaders(scope=event).update(SECURITY_HEADERS)
            await send(event)

        handler = self._check_request(scope["path"], Headers(scope=scope)) or self._app
        await handler(scope, receive, send_with_headers)

    def _check_request(self, path: str, headers: Headers) -> JSONResponse | None:
        listener, host = self._listener, headers.get("host", "")
        if not listener.accepts_host(host):
            return make_error_response(
                403, "The Host header is not allowed; use the address that the console printed."
            )
        if headers.get("origin") not in (None, f"{listener.scheme}://{host}"):
            return make_error_response(
                403, "Cross-origin requests are not allowed; open the console's own page."
            )
        scheme, _, token = headers.get("authorization", "").partition(" ")
        is_token_valid = secrets.compare_digest(token.strip().encode(), listener.token.encode())
        if path not in self._public_paths and not (is_token_valid and scheme.lower() == "bearer"):
            return make_error_response(
                401, "The token is missing or invalid; copy it from the printed address or file."
            )
        # The server reads at most Content-Length bytes, so checking that header is sufficient.
        if "transfer-encoding" in headers:
            return make_error_response(
                411, "Transfer-Encoding is not supported; send a Content-Length header."
            )
        max_bytes = MAX_UPLOAD_BYTES if path == IMAGE_UPLOAD_PATH else MAX_JSON_BYTES
        if (byte_count := int(headers.get("content-length", 0))) > max_bytes:
            return make_error_response(
                413,
                f"The body of {byte_count:,} bytes is over the limit of {max_bytes:,}; reduce it.",
            )
        return None
