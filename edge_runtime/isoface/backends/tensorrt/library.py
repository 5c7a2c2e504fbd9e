"""Loads NVIDIA's TensorRT, or TensorRT for RTX as a fallback. Loading needs no GPU."""

import functools
import logging
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from isoface.backends.errors import INSTALL_HINT, BackendError, format_one_line

log = logging.getLogger(__name__)


class Distribution(NamedTuple):
    module_name: str
    title: str
    min_version: tuple[int, int]


# In order of preference. Both have the same Python API, but independent version numbers.
DISTRIBUTIONS = (
    Distribution("tensorrt", "TensorRT", (10, 3)),
    Distribution("tensorrt_rtx", "TensorRT for RTX", (1, 7)),
)


def find_distribution() -> Distribution | None:
    """The preferred installed distribution. Does not import it."""
    for distribution in DISTRIBUTIONS:
        spec = find_spec(distribution.module_name)
        if spec and spec.origin:  # a plain directory is a namespace package, with no origin
            return distribution
    return None


def import_dependency(module_name: str) -> Any:
    try:
        return import_module(module_name)
    except (ImportError, OSError) as error:
        cause = f"The tensorrt back end cannot load {module_name} ({format_one_line(error)})"
        raise BackendError(cause, INSTALL_HINT) from error


class TensorRtLibrary:
    def __init__(self, distribution: Distribution) -> None:
        self.trt = import_dependency(distribution.module_name)
        self.description = f"{distribution.title} {self.trt.__version__}"
        if tuple(map(int, self.trt.__version__.split(".")[:2])) < distribution.min_version:
            raise BackendError(
                f"{self.description} is too old",
                "upgrade to {}.{} or later".format(*distribution.min_version),
            )
        self._errors: list[str] = []
        self.logger = self._create_logger()  # TensorRT retains the first logger that it receives

    def _create_logger(self) -> Any:
        base, errors = self.trt.ILogger, self._errors

        class Logger(base):  # type: ignore[misc, valid-type]
            def log(self, severity: Any, message: str) -> None:
                log.debug("TensorRT: %s", message)
                if int(severity) <= int(base.Severity.ERROR):
                    errors.append(format_one_line(message))

        return Logger()

    def take_errors(self) -> str:
        """The first errors logged since the last call."""
        errors = "; ".join(self._errors[:3]) or "no error was logged"
        self._errors.clear()
        return errors

    def check_result(self, result: Any, action: str) -> Any:
        """TensorRT fails by returning False or None, and reports the cause only to its logger."""
        errors = self.take_errors()
        if result is None or result is False:
            raise BackendError(f"{self.description} cannot {action} ({errors})")
        return result


@functools.cache
def load_library() -> TensorRtLibrary:
    if (distribution := find_distribution()) is None:
        raise BackendError("The tensorrt back end needs tensorrt or tensorrt_rtx", INSTALL_HINT)
    return TensorRtLibrary(distribution)
