"""A real console on a free loopback port, an HTTP client for it, and a fake camera."""

import itertools
import re
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path

import cv2
import httpx2

from isoface.io.web import Console, Door

MARKUP = "<img src=x onerror=alert(1)>"


def encode_jpeg(image):
    return cv2.imencode(".jpg", image)[1].tobytes()


def read_console_url(log_line):
    """Build the URL with its token from the startup line printed when stderr is not a terminal."""
    origin, token_file = re.search(r"at (\S+) and its token is in (\S+)", log_line).groups()
    return f"{origin}#token={Path(token_file).read_text().strip()}"


def make_api_client(url, **options):
    origin, token = url.split("/#token=")
    headers = {"Authorization": f"Bearer {token}"}
    return httpx2.Client(
        base_url=f"{origin}/api", headers=headers, trust_env=False, timeout=60, **options
    )


class ConsoleServer(ExitStack):
    def __init__(self, recognizer, address="0", token_file=None):
        super().__init__()
        self.recognizer, self._frame_indices = recognizer, itertools.count()
        self.listener = self.enter_context(Door(address, token_file=token_file))
        self.console = self.enter_context(Console(self.listener, recognizer, "a test"))
        self.api = self.enter_context(make_api_client(self.listener.url, verify=False))

    def publish_frame(self, frame, repeat_count=1):
        for _ in range(repeat_count):
            result = self.recognizer.process(frame, next(self._frame_indices) / 30)
            self.console.publish(result, frame)
        return result

    def get_while_publishing(self, path, frame):
        with ThreadPoolExecutor(1) as pool:
            response_future = pool.submit(self.api.get, path)
            while not wait([response_future], timeout=0.03).done:
                self.publish_frame(frame)
            return response_future.result().json()

    def get_person_ids(self):
        return {person.name: person.person_id for person in self.recognizer.people()}


class FakeCamera(ExitStack):
    """Calls `publish_frame` from a thread at 10 Hz. Assign `frames` to change the input."""

    def __init__(self, publish_frame, *frames):
        super().__init__()
        self.frames, stopped = frames, threading.Event()

        def run_capture_loop():
            for index in itertools.count():
                if stopped.wait(0.1):
                    return
                if frames := self.frames:
                    publish_frame(frames[index % len(frames)])

        capture_future = self.enter_context(ThreadPoolExecutor(1)).submit(run_capture_loop)
        self.callback(capture_future.result)
        self.callback(stopped.set)
