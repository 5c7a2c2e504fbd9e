"""The lifecycle node. Configuring loads the models and the gallery; activating subscribes."""

import os
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import ChangeState
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from isoface import IsofaceError
from isoface_ros.access import is_domain_restricted
from isoface_ros.diagnostics import DiagnosticsCollector
from isoface_ros.enroll_action import EnrollActionServer
from isoface_ros.image_subscriber import ImageSubscriber
from isoface_ros.parameters import NodeParameters
from isoface_ros.runner import run_node
from isoface_ros.services import create_services
from isoface_ros.worker import Worker

SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE


class RecognizerNode(LifecycleNode):
    def __init__(self) -> None:
        super().__init__("isoface")
        self._node_parameters = NodeParameters(self)
        self._worker: Worker | None = None  # while configured
        self._subscriber: ImageSubscriber | None = None  # while active
        self._diagnostics = DiagnosticsCollector()
        self._outage_message: str | None = None
        self._diagnostics_publisher = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._enroll_action = EnrollActionServer(
            self, partial(self._get_command_worker, needs_frames=True)
        )
        create_services(self, self._get_command_worker)
        # A steady clock, because simulated time stops when bag playback does.
        self.create_timer(
            1.0, self._update_diagnostics, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(_reject_invalid_transition, service.callback)
        transitions = (self.trigger_configure, self.trigger_activate)
        if self._node_parameters.read_config()[0].autostart and any(
            trigger() != SUCCESS for trigger in transitions
        ):
            raise SystemExit(1)

    def on_configure(self, _: LifecycleState) -> TransitionCallbackReturn:
        try:
            self._worker = Worker(self, *self._node_parameters.read_config())
        except Exception as error:  # rclpy would swallow it
            is_expected = isinstance(error, IsofaceError)
            self.get_logger().error(str(error) if is_expected else traceback.format_exc())
            return FAILURE
        self._node_parameters.is_locked = True
        return SUCCESS

    def on_activate(self, _: LifecycleState) -> TransitionCallbackReturn:
        worker = self._worker
        assert worker is not None
        self._diagnostics, self._outage_message = DiagnosticsCollector(), None
        process_frame = partial(
            worker.process_frame,
            diagnostics=self._diagnostics,
            on_result=self._enroll_action.on_result,
        )
        self._subscriber = ImageSubscriber(
            self, worker.options, self._diagnostics, partial(worker.submit_job, process_frame)
        )
        recognizer = worker.recognizer
        self.get_logger().info(
            f"Subscribed to {self._subscriber.topic} with back end {recognizer.backend} "
            f"and gallery {recognizer.settings.gallery}. "
            f"ROS4HRI is {'on' if worker.has_hri else 'off'}."
        )
        return SUCCESS

    def on_deactivate(self, _: LifecycleState | None) -> TransitionCallbackReturn:
        if self._subscriber and self._worker:
            self._subscriber.close()
            self._worker.run_job(
                self._enroll_action.abort_goal, "The node was deactivated; nothing was stored."
            )
            self._worker.run_job(self._worker.publish_all_lost)
        self._subscriber = None
        return SUCCESS

    def on_cleanup(self, state: LifecycleState | None) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        if self._worker:
            self._worker.close()
        self._worker, self._node_parameters.is_locked = None, False
        return SUCCESS

    on_shutdown = on_error = on_cleanup

    def destroy_node(self) -> None:
        self.on_cleanup(None)
        super().destroy_node()

    def _get_command_worker(
        self, needs_frames: bool = False, accesses_gallery: bool = True
    ) -> Worker:
        if self._worker is None or (needs_frames and self._subscriber is None):
            raise IsofaceError("The node is not active; configure and activate it first.")
        allows_commands = self._worker.options.commands
        if accesses_gallery and allows_commands is None and not is_domain_restricted(os.environ):
            raise IsofaceError(
                "Commands are disabled, because other machines on the ROS domain could send "
                "them; confine discovery to this machine, enforce SROS 2, or set commands:=true."
            )
        if accesses_gallery and allows_commands is False:
            raise IsofaceError("Commands are disabled; start the node with commands:=true.")
        return self._worker

    def _update_diagnostics(self) -> None:
        """Detects a camera timeout, and publishes the diagnostics."""
        worker, subscriber, diagnostics = self._worker, self._subscriber, self._diagnostics
        if worker is None or subscriber is None:
            return
        previous_outage, self._outage_message = self._outage_message, None
        if (
            time.monotonic() - diagnostics.last_processed_time
            > worker.options.camera_timeout + subscriber.period_seconds
        ):
            self._outage_message = subscriber.diagnose_outage()
            if diagnostics.last_error:
                self._outage_message = (
                    f"No usable frames on {subscriber.topic}. {diagnostics.last_error}"
                )
            worker.submit_job(self._enroll_action.abort_goal, self._outage_message)
            if previous_outage is None:
                worker.submit_job(worker.publish_all_lost)
            if previous_outage != self._outage_message and not diagnostics.last_error:
                self.get_logger().warning(self._outage_message)
        if worker.console:
            worker.console.service.metrics.source_error = self._outage_message
        recognizer = worker.recognizer
        node_info = {
            "image_topic": subscriber.topic,
            "backend": recognizer.backend,
            "pack": recognizer.pack.name,
            "calibrated": bool(subscriber.camera or recognizer.settings.camera_info),
            "ros4hri": worker.has_hri,
        }
        report = DiagnosticArray(
            status=[
                diagnostics.build_status(
                    self.get_fully_qualified_name(), self._outage_message, node_info
                )
            ]
        )
        report.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics_publisher.publish(report)


def _reject_invalid_transition(
    change_state: Callable[[Any, Any], Any],
    request: ChangeState.Request,
    response: ChangeState.Response,
) -> Any:
    """rclpy terminates the process on a transition that is invalid in the current state."""
    try:
        return change_state(request, response)
    except RuntimeError:
        return ChangeState.Response(success=False)


def main() -> None:
    run_node(RecognizerNode)
