"""The interfaces that every back end implements."""

from collections.abc import Mapping
from typing import Any, Protocol

from numpy.typing import NDArray

from isoface.models import Pack


class Runner(Protocol):
    """Thread-safe. A loaded model that maps named input arrays to named output arrays."""

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Run inference. The caller owns the returned arrays."""

    def close(self) -> None:
        """Free the model. Idempotent."""


class Backend(Protocol):
    @property
    def name(self) -> str:
        """The resolved back end name, such as "cpu"; never "auto"."""

    def open(self, pack: Pack, role: str) -> Runner:
        """Load `pack`'s model for `role`."""
