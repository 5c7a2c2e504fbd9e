"""Checks operator support with TensorRT's parser, if a TensorRT library is installed."""

import logging
from pathlib import Path

from isoface.backends.errors import BackendError
from isoface.backends.tensorrt.builder import UnsupportedGraphError, parse_graph
from isoface.backends.tensorrt.library import load_library
from isoface.errors import IsofaceError

log = logging.getLogger(__name__)


class TensorRtChecker:
    """Without a usable library, it logs one warning and accepts every graph."""

    def __init__(self) -> None:
        self._is_available = True

    def check_graph(self, graph: Path, label: str) -> None:
        if not self._is_available:
            return
        try:
            parse_graph(load_library(), graph)
        except UnsupportedGraphError as error:
            raise IsofaceError(
                f"{label} is not supported: {error.cause}; save the model without that operator, "
                "or run it on the CPU from a pack that is not exported."
            ) from error
        except BackendError as error:
            self._is_available = False
            log.warning(
                "%s, so the graphs are not checked against TensorRT. "
                "'pip install tensorrt-rtx-cu13' enables the check, and needs no GPU.",
                error.cause,
            )
