"""The ZeroMQ server: publishes results and events, and handles commands in a thread."""

from __future__ import annotations

import logging
import threading
from contextlib import ExitStack

import zmq

from isoface import messages
from isoface.errors import IsofaceError
from isoface.io.zmq import codec
from isoface.io.zmq.sockets import POLL_MS, SocketFactory
from isoface.messages.serialization import Message, serialize, serialize_result
from isoface.service import RecognizerService
from isoface.service.event_log import MAX_RETAINED_EVENTS, ReplayRequest
from isoface.service.requests import MAX_IMAGES
from isoface.types import Result
from isoface.utils.array_types import ImageArray

log = logging.getLogger(__name__)

LINGER_MS = 500  # to flush the last events and replies on close


class Server(ExitStack):
    """Sends what `service` publishes until it is closed. It never blocks on a client."""

    def __init__(
        self,
        sockets: SocketFactory,
        service: RecognizerService,
        *,
        landmarks: bool = False,
        texture: bool = False,
    ) -> None:
        super().__init__()
        self._service, self._sockets = service, sockets
        self._landmarks, self._texture = landmarks, texture
        with ExitStack() as stack:
            enter = stack.enter_context
            self._results = enter(sockets.open_socket("results", zmq.PUB, {zmq.CONFLATE: 1}))
            self._events = enter(
                sockets.open_socket(
                    "events", zmq.PUB, {zmq.SNDHWM: MAX_RETAINED_EVENTS, zmq.LINGER: LINGER_MS}
                )
            )
            # A full queue blocks the client; no command is dropped.
            self._commands = enter(
                sockets.open_socket("commands", zmq.REP, {zmq.RCVHWM: 2, zmq.LINGER: LINGER_MS})
            )
            self.push(stack.pop_all())
        self._closed = threading.Event()
        command_thread = threading.Thread(target=self._run_command_loop, daemon=True)
        command_thread.start()
        self.callback(command_thread.join)
        self.callback(self._closed.set)
        service.result_listeners.append(self._send_result)
        self.callback(service.result_listeners.remove, self._send_result)
        service.event_listeners.append(self._send_event)
        self.callback(service.event_listeners.remove, self._send_event)

    def _send_result(self, result: Result, _image: ImageArray) -> None:
        message = serialize_result(result, landmarks=self._landmarks, texture=self._texture)
        self._results.send(codec.encode_message(message))

    def _send_event(self, message: Message) -> None:
        self._events.send(codec.encode_message(message))

    def _run_command_loop(self) -> None:
        while not self._closed.is_set():
            if self._commands.poll(POLL_MS):
                try:
                    reply = self._handle_request(
                        self._sockets.receive_parts("commands", codec.MAX_PARTS + 1)
                    )
                except zmq.Again:  # the message had no envelope, so a reply cannot be routed
                    continue
                except IsofaceError as error:
                    reply = serialize(messages.Error, error=str(error))
                except Exception:  # every request needs a reply, and the server must keep running
                    log.exception("A command failed.")
                    reply = serialize(
                        messages.Error, error="The command failed; see the server log."
                    )
                self._commands.send(codec.encode_message(reply))

    def _handle_request(self, parts: list[zmq.Frame]) -> Message:
        if len(parts) > codec.MAX_PARTS:
            raise IsofaceError(
                f"A command accepts up to {MAX_IMAGES} images and "
                f"{codec.MAX_MESSAGE_BYTES:,} bytes; send fewer or smaller images."
            )
        codec.check_size(len(parts[0]), codec.MAX_JSON_BYTES)
        codec.check_size(sum(map(len, parts)))
        request, *images = (part.bytes for part in parts)
        command, fields = codec.decode_message(request)
        if images:
            fields["images"] = images
        service = self._service
        if command == "events":
            return service.event_log.replay_events(
                ReplayRequest(**fields), service.recognizer.people
            )
        return service.dispatcher.handle_request(command, fields, allow_export=self._texture)
