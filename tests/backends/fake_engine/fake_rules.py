"""State shared by the fakes of TensorRT and pycuda: API rule checks and their violations.

Environment variables configure the fakes, also in child processes: FAKE_GPU_FAULT, FAKE_GPU_NAME,
FAKE_GPU_CORES, FAKE_GPU_DRIVER, FAKE_GPU_TENSORRT, and FAKE_GPU_PLANS (a plan's version tag).
"""

import atexit
import os
import sys
import threading
from collections import Counter

violations = []  # a destructor cannot raise, and the back end may swallow an exception
current_contexts = {}  # thread id to the context that it has pushed
live_objects = Counter()
call_counts = Counter()


def get_setting(name, default=""):
    return os.environ.get(f"FAKE_GPU_{name}", default)


def is_fault_injected(name):
    return get_setting("FAULT") == name


def assert_rule(condition, rule):
    if not condition:
        violations.append(rule)
        raise AssertionError(rule)


def has_context():
    return sys.modules["pycuda.driver"].Context.get_current() is not None


class ThreadBound:
    """Must be created, used and freed in one thread, while a context is current in it."""

    def __new__(cls, *_):
        assert_rule(has_context(), f"{cls.__name__} created without a context")
        self = super().__new__(cls)
        self._thread_id = threading.get_ident()
        live_objects[cls.__name__] += 1
        call_counts[cls.__name__] += 1
        return self

    def _is_in_owner_thread(self):
        return self._thread_id == threading.get_ident() and has_context()

    def __getattribute__(self, name):
        if not name.startswith("_"):
            assert_rule(self._is_in_owner_thread(), f"{name} used in the wrong thread")
        return super().__getattribute__(name)

    def __del__(self):
        live_objects[type(self).__name__] -= 1
        if not self._is_in_owner_thread():
            violations.append(f"{type(self).__name__} freed in the wrong thread")


def list_violations():
    return [
        *violations,
        *(f"{name} was never freed" for name in +live_objects),
        *["context left"] * len(current_contexts),
    ]


@atexit.register
def abort_on_violations():
    if list_violations():
        print(*list_violations(), sep="\n", file=sys.stderr, flush=True)
        os._exit(134)
