"""The browser console and its HTTP API. Requires the `web` extra."""

from isoface.errors import IsofaceError

try:
    from isoface.io.web.console import Console
    from isoface.io.web.listener import Door
except ModuleNotFoundError as error:
    raise IsofaceError(
        f"The web console needs {error.name}; install the extra: pip install 'isoface[web]'."
    ) from None

__all__ = ["Console", "Door"]
