"""Real-time face recognition for robots that meet people."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from isoface.errors import IsofaceError

if TYPE_CHECKING:
    from isoface.geometry.camera import Camera
    from isoface.pipeline.still import Template
    from isoface.recognizer import Recognizer
    from isoface.settings import Settings
    from isoface.types import EnrollReport, Event, Face, Guidance, Person, Result, Verdict

# Both libraries read these when they are imported, and child processes inherit them.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__all__ = [
    "Camera",
    "EnrollReport",
    "Event",
    "Face",
    "Guidance",
    "IsofaceError",
    "Person",
    "Recognizer",
    "Result",
    "Settings",
    "Template",
    "Verdict",
]
_MODULES = {
    "Camera": "geometry.camera",
    "Recognizer": "recognizer",
    "Settings": "settings",
    "Template": "pipeline.still",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that `isoface --help` loads neither OpenCV nor onnxruntime."""
    if name not in __all__:
        raise AttributeError(f"module 'isoface' has no attribute {name!r}")
    return getattr(import_module(f"isoface.{_MODULES.get(name, 'types')}"), name)
