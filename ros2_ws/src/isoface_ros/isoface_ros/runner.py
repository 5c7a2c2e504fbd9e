"""Runs one node as a process."""

import signal
import sys
import threading
from collections.abc import Callable

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from isoface import IsofaceError


def run_node(make_node: Callable[[], Node]) -> None:
    """Spins until SIGINT or SIGTERM. An IsofaceError is logged, and the exit status is 1."""
    # rclpy's own handler closes the context immediately, which prevents publishing final messages.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        _spin_until_signal(make_node())
    except IsofaceError as error:
        get_logger("isoface").fatal(str(error))
        sys.exit(1)
    except KeyboardInterrupt:  # while the node was starting
        pass
    finally:
        rclpy.shutdown()


def _spin_until_signal(node: Node) -> None:
    stop_event = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_event.set())
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not stop_event.is_set():
            executor.spin_once(timeout_sec=0.2)
    finally:
        # `ros2 launch` repeats the terminal's SIGINT, possibly after Python removed its handlers.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        node.destroy_node()
