"""Runs a function in a child process, so that its imports and memory are released on exit."""

import os
import subprocess
import sys

from isoface.errors import IsofaceError

_PROGRAM = """
import pkgutil, sys
try:
    pkgutil.resolve_name(sys.argv[1])(*sys.argv[2:])
except Exception as error:
    print("\\n" + (" ".join(str(error).split()) or type(error).__name__), file=sys.stderr)
    sys.exit(1)
"""


class ChildError(IsofaceError):
    """The child process failed. The message is only the cause: the caller appends the fix."""


class ChildSignalError(ChildError):
    """A signal terminated the child process, for example after an abort in native code."""


def call_in_child(function: str, *arguments: str | os.PathLike[str]) -> None:
    """Call `function`, in the form "module:function", with `arguments` as strings."""
    # Copying sys.path also prevents the working directory from shadowing a module.
    program = f"import sys; sys.path[:] = {list(map(str, sys.path))!a}{_PROGRAM}"
    child = subprocess.run(
        [sys.executable, "-c", program, function, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if child.returncode == 1:
        raise ChildError(child.stderr.strip().rpartition("\n")[2].rstrip("."))
    if child.returncode < 0:
        raise ChildSignalError(f"the child process was terminated by signal {-child.returncode}")
    if child.returncode != 0:
        raise ChildError(f"the child process exited with status {child.returncode}")
