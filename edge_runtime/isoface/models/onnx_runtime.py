"""Imports onnxruntime, on ARM Linux only after a test import in a child process succeeds.

Releases 1.19 to 1.26 abort in native code when a CPU core is offline, as in a Jetson's low-power
modes. An abort raises no exception, so only a child process can detect it.
"""

import contextlib
import functools
import os
import platform
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from isoface.errors import IsofaceError
from isoface.models.cache import get_cache_directory, read_text_or_empty
from isoface.utils.child_process import ChildSignalError, call_in_child
from isoface.utils.hashing import hash_values

CPU_DIRECTORY = Path("/sys/devices/system/cpu")


@functools.cache
def import_onnxruntime(submodule: str | None = None) -> Any:
    check_onnxruntime()
    onnxruntime = import_module("onnxruntime")
    if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":  # the application may have imported it first
        onnxruntime.disable_telemetry_events()
    return import_module(f"onnxruntime.{submodule}") if submodule else onnxruntime


@functools.cache
def check_onnxruntime() -> None:
    """Raise IsofaceError if onnxruntime would abort this process. Success is cached on disk."""
    if sys.platform != "linux" or platform.machine() != "aarch64":
        return
    spec = find_spec("onnxruntime")
    if spec is None or spec.origin is None:
        return  # the import reports it
    online, present = (
        read_text_or_empty(CPU_DIRECTORY / name).strip() for name in ("online", "present")
    )
    key = hash_values(spec.origin, Path(spec.origin).stat().st_ctime_ns, online, platform.release())
    marker_file = get_cache_directory() / "probes" / f"onnxruntime-{key}"
    if marker_file.exists():
        return
    try:
        call_in_child(f"{__name__}:create_example_session")
    except ChildSignalError as error:
        raise IsofaceError(_describe_abort(error, online, present)) from error
    except IsofaceError:
        return  # an ordinary exception, which this process can raise itself
    with contextlib.suppress(OSError):  # a read-only cache only costs a probe at each startup
        marker_file.parent.mkdir(parents=True, exist_ok=True)
        marker_file.touch()


def _describe_abort(error: ChildSignalError, online: str, present: str) -> str:
    upgrade_hint = "install onnxruntime>=1.27 (on Python 3.10, onnxruntime==1.18.1)"
    if online == present:
        return f"onnxruntime crashes on this processor ({error}): {upgrade_hint}."
    return (
        f"onnxruntime crashes because only CPU cores {online} of {present} are online ({error}): "
        f"select a power mode with all cores online ('sudo nvpmodel -m MODE'), or {upgrade_hint}."
    )


def create_example_session() -> None:
    """The probe. Releases 1.21 to 1.26 abort on import, and 1.19 and 1.20 in the first session."""
    onnxruntime = import_module("onnxruntime")
    graph = import_module("onnxruntime.datasets").get_example("sigmoid.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # as in isoface's own sessions; the default sets affinities
    onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    os._exit(0)  # a destructor crash at exit must not fail the probe
