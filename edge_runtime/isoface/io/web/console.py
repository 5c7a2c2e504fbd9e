"""Runs the HTTP server in a background thread, separate from the frame thread."""

from __future__ import annotations

import asyncio
import socket
import threading
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import uvicorn

from isoface.io.web.app import create_app
from isoface.io.web.listener import Door
from isoface.io.web.middleware import SecurityMiddleware
from isoface.io.web.preview import PreviewBroadcaster
from isoface.service import RecognizerService
from isoface.types import Result
from isoface.utils.array_types import ImageArray

if TYPE_CHECKING:
    from isoface.recognizer import Recognizer

SHUTDOWN_TIMEOUT_SECONDS = 1.0  # for responses in flight


class _Server(uvicorn.Server):
    """uvicorn's shutdown blocks forever on a client that stops reading, despite its own timeout."""

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(SHUTDOWN_TIMEOUT_SECONDS, self._abort_connections)
        await super().shutdown(sockets)

    def _abort_connections(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()


class Console(AbstractContextManager["Console"]):
    """Call `publish` from one thread. It never blocks on a client, and does no encoding.

    `source` is the camera's display name. To share one service with another transport, pass it as
    `recognizer`: it has its own `source`, and `publish` then reaches both transports.
    """

    def __init__(
        self, door: Door, recognizer: Recognizer | RecognizerService, source: str = ""
    ) -> None:
        self.service = (
            recognizer
            if isinstance(recognizer, RecognizerService)
            else RecognizerService(recognizer, source)
        )
        preview = PreviewBroadcaster()
        config = uvicorn.Config(
            SecurityMiddleware(create_app(self.service, preview), door),
            ssl_certfile=door.certificate,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            log_config=None,
            access_log=False,
        )
        config.load()  # on this thread, so that an error is raised to the caller
        self._server = _Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=[[door.socket]], name="isoface-web", daemon=True
        )
        self._thread.start()
        self.service.result_listeners.append(preview.publish_frame)

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join()

    def publish(self, result: Result, pixels: ImageArray) -> None:
        """`pixels` is the BGR frame of `result`. It is not copied, so do not modify it."""
        self.service.publish_result(result, pixels)
