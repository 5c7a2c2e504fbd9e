"""The results of one frame, as the publishers receive them."""

from typing import NamedTuple

from std_msgs.msg import Header

from isoface.types import Event, Face
from isoface.utils.array_types import ImageArray


class FrameOutput(NamedTuple):
    header: Header
    faces: dict[str, Face]  # by face id, nearest first
    events: list[tuple[str, Event]]  # (face id, event)
    image: ImageArray | None  # None when the camera or the node has stopped
