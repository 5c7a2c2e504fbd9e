"""Dispatches JSON requests to a Recognizer, for any request-reply transport."""

from __future__ import annotations

import secrets
import threading
import time
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from isoface import messages
from isoface.errors import IsofaceError
from isoface.messages.serialization import (
    Message,
    make_message,
    serialize,
    serialize_enrollment,
    serialize_person,
)
from isoface.service import requests
from isoface.service.enrollment_session import EnrollmentSession, Progress
from isoface.types import Result

if TYPE_CHECKING:
    from isoface.recognizer import Recognizer

SESSION_TIMEOUT_SECONDS = 10.0  # a live enrollment expires after this long without a poll or frame


class GetProgress(requests.Request):
    command = "enroll_progress"
    ticket: str


class CancelEnrollment(requests.Request):
    command = "enroll_cancel"
    ticket: str


REQUEST_TYPES = {
    request_type.command: request_type
    for request_type in (
        requests.ListPeople,
        requests.EnrollTrack,
        requests.EnrollImages,
        requests.EnrollLive,
        GetProgress,
        CancelEnrollment,
        requests.Recognize,
        requests.Rename,
        requests.Merge,
        requests.ExportPerson,
        requests.DropLearned,
        requests.Forget,
    )
}


@dataclass
class SessionState:
    """An enrollment session, with the monotonic times of its last client poll and last frame."""

    session_id: str
    session: EnrollmentSession
    progress: Progress | IsofaceError
    last_poll_time: float
    last_frame_time: float


class CommandDispatcher:
    """One thread may call `on_result` while others call `handle_request` or `execute_request`.

    A live enrollment is committed by the poll that finds it done, so the frame thread never does
    that work and a disconnected client commits nothing.
    """

    def __init__(
        self, recognizer: Recognizer, monotonic_time: Callable[[], float] = time.monotonic
    ) -> None:
        self._recognizer = recognizer
        self._monotonic_time = monotonic_time
        self._session_state: SessionState | None = None
        self._committed_session_id: str | None = None  # the most recent commit
        self._lock = threading.Lock()

    def on_result(self, result: Result) -> None:
        with self._lock:
            state = self._get_active_session()
            if state and isinstance(state.progress, Progress) and not state.progress.done:
                state.last_frame_time = self._monotonic_time()
                try:
                    state.progress = state.session.update(result)
                except IsofaceError as error:
                    state.progress = error

    def handle_request(
        self, command: str, fields: Message, *, allow_export: bool = False
    ) -> Message:
        """An export contains face images, so each transport must opt in with `allow_export`."""
        if command not in REQUEST_TYPES:
            raise IsofaceError(
                f"Unknown command {command[:40]!r}; use one of {', '.join(REQUEST_TYPES)}."
            )
        request = REQUEST_TYPES[command](**fields)
        if isinstance(request, requests.ExportPerson) and not allow_export:
            raise IsofaceError(
                "Export of face images is disabled; start the server with --texture, "
                "or run 'isoface gallery export' on its host."
            )
        return self.execute_request(request)

    def execute_request(self, request: requests.Request) -> Message:
        """For a request whose type the caller has chosen, not the client."""
        match request:
            case requests.ListPeople():
                people = request.run(self._recognizer)
                return make_message("people", people=[*map(serialize_person, people)])
            case requests.EnrollTrack() | requests.EnrollImages():
                return serialize_enrollment(request.run(self._recognizer))
            case requests.EnrollLive():
                return self._poll_session(self._start_session(request))
            case GetProgress():
                return self._poll_session(request.ticket)
            case CancelEnrollment():
                with self._lock:
                    if request.ticket == self._committed_session_id:
                        raise IsofaceError(
                            "The enrollment is already being stored and cannot be canceled; "
                            "forget the person instead."
                        )
                    if self._session_state and self._session_state.session_id == request.ticket:
                        self._session_state = None
            case requests.Merge():
                return serialize_person(request.run(self._recognizer))
            case requests.ExportPerson():
                return make_message("export", zip=b64encode(request.run(self._recognizer)).decode())
            case (
                requests.Recognize()
                | requests.Rename()
                | requests.DropLearned()
                | requests.Forget()
            ):
                request.run(self._recognizer)
        return serialize(messages.Done)

    def _get_active_session(self) -> SessionState | None:
        state = self._session_state
        if state and self._monotonic_time() - state.last_poll_time > SESSION_TIMEOUT_SECONDS:
            self._session_state = None
        return self._session_state

    def _start_session(self, request: requests.EnrollLive) -> str:
        session, now = EnrollmentSession(self._recognizer, request), self._monotonic_time()
        with self._lock:
            if self._get_active_session():
                raise IsofaceError("Another enrollment is in progress; wait for it or cancel it.")
            initial_progress = Progress(request.track_id, "face the camera", 0.0, done=False)
            self._session_state = SessionState(
                secrets.token_hex(8), session, initial_progress, now, now
            )
            return self._session_state.session_id

    def _poll_session(self, session_id: str) -> Message:
        with self._lock:
            if (state := self._get_active_session()) is None or state.session_id != session_id:
                raise IsofaceError(
                    "The enrollment session has ended; start a new one and poll it at least every "
                    f"{SESSION_TIMEOUT_SECONDS:.0f} s."
                )
            state.last_poll_time, progress = self._monotonic_time(), state.progress
            has_recent_frame = (
                state.last_poll_time - state.last_frame_time <= SESSION_TIMEOUT_SECONDS
            )
            if isinstance(progress, Progress) and not progress.done and has_recent_frame:
                return serialize(messages.Progress, progress, ticket=session_id)
            self._session_state = None
            if isinstance(progress, IsofaceError):
                raise progress
            if not progress.done:
                raise IsofaceError(
                    f"No frames arrived for {SESSION_TIMEOUT_SECONDS:.0f} s, so the enrollment was "
                    "canceled; check the camera."
                )
            self._committed_session_id = session_id
        return serialize_enrollment(state.session.finish())
