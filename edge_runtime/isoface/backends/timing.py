"""Measures the time that runners spend in inference."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from isoface.backends.batching import NamedArrays
from isoface.backends.protocol import Runner


@dataclass
class TimedRunner:
    runner: Runner
    total_seconds: float = 0.0  # wall time, including copies to and from a GPU

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> NamedArrays:
        start = time.perf_counter()
        outputs = self.runner.run(inputs)
        self.total_seconds += time.perf_counter() - start
        return outputs

    def close(self) -> None:
        self.runner.close()
