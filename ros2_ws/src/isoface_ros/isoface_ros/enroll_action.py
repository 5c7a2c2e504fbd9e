"""Live enrollment as an action. Its state is modified only on the worker thread."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from isoface_msgs.action import EnrollLive
from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.node import Node
from rclpy.task import Future

from isoface import IsofaceError, service
from isoface.types import Result
from isoface_ros.services import (
    ResponseFields,
    get_enroll_options,
    run_command,
    to_enrollment_fields,
)
from isoface_ros.worker import Worker

CANCELED_MESSAGE = "Canceled; nothing was stored."


class ActiveGoal(NamedTuple):
    goal: ServerGoalHandle
    session: service.EnrollmentSession
    worker: Worker
    outcome_future: Future


def _store_enrollment(session_or_error: service.EnrollmentSession | str) -> ResponseFields:
    if isinstance(session_or_error, str):
        raise IsofaceError(session_or_error)
    return to_enrollment_fields(session_or_error.finish())


class EnrollActionServer:
    """`get_worker` raises an IsofaceError while the node is not processing frames."""

    def __init__(self, node: Node, get_worker: Callable[[], Worker]) -> None:
        self._node, self._get_worker = node, get_worker
        self._active_goal: ActiveGoal | None = None
        self._committed_goal: ServerGoalHandle | None = None
        self._last_feedback_key: tuple[Any, ...] = ()
        # Every goal is accepted, because a goal rejection cannot include an error message.
        self._server = ActionServer(
            node,
            EnrollLive,
            "~/enroll_live",
            self._execute_goal,
            cancel_callback=self._on_cancel_request,
        )

    def on_result(self, result: Result) -> None:
        if (active := self._active_goal) is None:
            return
        try:
            progress = active.session.update(result)
        except IsofaceError as error:
            self.abort_goal(str(error))
            return
        if progress.done:
            self._finish_goal(active.session)
        elif (feedback_key := (progress.hint, int(time.monotonic()))) != self._last_feedback_key:
            self._last_feedback_key = feedback_key  # on each hint change, and once per second
            feedback = EnrollLive.Feedback(
                hint=progress.hint,
                coverage=float(progress.coverage),
                track_id=progress.track_id or 0,
            )
            active.goal.publish_feedback(feedback)

    def abort_goal(self, reason: str) -> None:
        self._finish_goal(reason)

    def _finish_goal(self, session_or_error: service.EnrollmentSession | str) -> None:
        """Passes the session to store, or an error message, to the node's executor."""
        if active := self._active_goal:
            self._committed_goal = None if isinstance(session_or_error, str) else active.goal
            self._active_goal = None
            self._node.executor.create_task(active.outcome_future.set_result, session_or_error)

    def _start_session(
        self, goal: ServerGoalHandle, worker: Worker, outcome_future: Future
    ) -> None:
        if self._active_goal:
            raise IsofaceError("Another live enrollment is running; wait for it, or cancel it.")
        goal_request = goal.request
        timeout_field = {"seconds": goal_request.timeout} if goal_request.timeout else {}
        request = service.EnrollLive(
            track_id=goal_request.track_id or None,
            **get_enroll_options(goal_request),
            **timeout_field,
        )
        session = service.EnrollmentSession(worker.recognizer, request)
        self._active_goal = ActiveGoal(goal, session, worker, outcome_future)
        self._last_feedback_key = ()

    async def _execute_goal(self, goal: ServerGoalHandle) -> EnrollLive.Result:
        outcome_future = Future(executor=self._node.executor)

        def start_goal() -> None:
            if goal.is_cancel_requested:
                raise IsofaceError(CANCELED_MESSAGE)
            worker = self._get_worker()
            worker.run_job(self._start_session, goal, worker, outcome_future)

        fields = run_command(start_goal)
        if fields["success"]:
            # Stored off the worker thread, so that the gallery lock cannot block frame processing.
            fields = run_command(partial(_store_enrollment, await outcome_future))
        if goal.is_cancel_requested:
            goal.canceled()
        elif fields["success"]:
            goal.succeed()
        else:
            goal.abort()
        return EnrollLive.Result(**fields)

    def _on_cancel_request(self, goal: ServerGoalHandle) -> CancelResponse:
        def cancel_session() -> None:
            if self._active_goal and self._active_goal.goal is goal:
                self.abort_goal(CANCELED_MESSAGE)

        if active := self._active_goal:
            active.worker.run_job(cancel_session)
        return CancelResponse.REJECT if goal is self._committed_goal else CancelResponse.ACCEPT
