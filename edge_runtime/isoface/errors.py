"""The exception types of isoface."""

from collections.abc import Iterator
from contextlib import contextmanager


class IsofaceError(Exception):
    """An error that the user can fix. The message is one sentence with the cause and the fix."""


class ModelsUnavailableError(IsofaceError):
    """A pack's files are not on this machine and cannot be downloaded."""


class InvalidSampleError(IsofaceError):
    """An image or a track is unusable. A caller may skip it, and continue with the others."""


class DuplicateFaceError(IsofaceError):
    """A face matches a person who is enrolled under another name. `force` overrides it."""


# OpenCV, onnxruntime and libheif identify a failed allocation only in the error message.
_OUT_OF_MEMORY_MARKERS = ("insufficient memory", "bad_alloc", "failed to allocate", "memory alloc")


@contextmanager
def report_out_of_memory() -> Iterator[None]:
    """Convert a failed allocation in any library to an IsofaceError."""
    try:
        yield
    except Exception as error:
        if not _is_out_of_memory(error):
            raise
        raise IsofaceError(
            "Out of memory; downscale the image, or raise this process's memory limit."
        ) from error


def _is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, IsofaceError):
        return False
    message = str(error).lower()
    return isinstance(error, MemoryError) or any(text in message for text in _OUT_OF_MEMORY_MARKERS)
