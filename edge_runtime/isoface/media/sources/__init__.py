"""Frame sources: image files, videos, cameras, streams and ROS bags."""

from isoface.media.sources.base import DEFAULT_FPS, Frame, Source
from isoface.media.sources.factory import open_source

__all__ = ["DEFAULT_FPS", "Frame", "Source", "open_source"]
