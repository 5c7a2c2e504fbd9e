"""Back end errors and their hints."""

from isoface.errors import IsofaceError

DIAGNOSE_HINT = "report the output of 'isoface doctor', and set ISOFACE_BACKEND=cpu as a workaround"
INSTALL_HINT = "install it as docs/jetson.md describes, or set ISOFACE_BACKEND=cpu"
CLOSED_MESSAGE = "This model has been closed: open it again before running it."


class BackendError(IsofaceError):
    """A back end is unavailable or has failed. `cause` is the message without its `hint`."""

    def __init__(self, cause: str, hint: str = DIAGNOSE_HINT) -> None:
        super().__init__(f"{cause}: {hint}.")
        self.cause, self.hint = cause, hint


def format_one_line(error: object) -> str:
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__
