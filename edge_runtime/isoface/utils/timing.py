"""Accumulates processing time per pipeline stage."""

from collections import defaultdict
from collections.abc import Mapping
from time import perf_counter


class StageTimer:
    def __init__(self) -> None:
        self.stage_seconds: defaultdict[str, float] = defaultdict(float)
        self._stage_start = perf_counter()

    def start(self) -> None:
        self._stage_start = perf_counter()

    def record_stage(self, stage: str) -> None:
        """Add the time since the last `start` or `record_stage` call to `stage`."""
        now = perf_counter()
        self.stage_seconds[stage] += now - self._stage_start
        self._stage_start = now


def compute_ms_per_frame(
    before: Mapping[str, float], after: Mapping[str, float], frame_count: int
) -> dict[str, float]:
    """The mean by key, from two readings of cumulative seconds. Empty if `frame_count` is 0."""
    if not frame_count:
        return {}
    return {
        key: 1000 * (seconds - before.get(key, 0.0)) / frame_count for key, seconds in after.items()
    }
