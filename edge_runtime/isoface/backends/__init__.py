"""Inference back ends, which run a pack's graphs through the Runner protocol."""

from isoface.backends.protocol import Backend, Runner
from isoface.backends.selection import choose_backend

__all__ = ["Backend", "Runner", "choose_backend"]
