"""Frame counters and latencies, reported as a DiagnosticStatus."""

import time
from statistics import fmean
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

MAX_DROPPED_FRACTION = 0.5  # above it, the status level is WARN


class DiagnosticsCollector:
    """Each counter is written by one thread only."""

    def __init__(self) -> None:
        self.received_count = self.dropped_count = self.processed_count = 0
        self.failed_count = self.face_count = 0
        self.last_processed_time = self._last_report_time = time.monotonic()
        self._latencies_ms: list[float] = []
        self._reported_dropped_count = 0
        self.last_error: str | None = None  # of the latest failed frame since the last report

    def record_frame(self, receive_time: float, face_count: int) -> None:
        self.last_processed_time = time.monotonic()
        self._latencies_ms.append(1000 * (self.last_processed_time - receive_time))
        self.processed_count += 1
        self.face_count = face_count

    def record_failed_frame(self, error: str) -> None:
        self.failed_count += 1
        self.last_error = error

    def build_status(
        self, name: str, outage_message: str | None, node_info: dict[str, Any]
    ) -> DiagnosticStatus:
        """Rate and latency are since the last report, and the counts since activation."""
        now, dropped_count = time.monotonic(), self.dropped_count - self._reported_dropped_count
        latencies_ms, self._latencies_ms = self._latencies_ms, []
        level, message = DiagnosticStatus.OK, "Running."
        if outage_message or self.last_error:
            level = DiagnosticStatus.ERROR if outage_message else DiagnosticStatus.WARN
            message = outage_message or f"Skipped a frame. {self.last_error}"
        elif dropped_count > MAX_DROPPED_FRACTION * (dropped_count + len(latencies_ms)):
            level = DiagnosticStatus.WARN
            message = "Most frames are dropped; set processing_rate, or raise min_face."
        values = node_info | {
            "rate_hz": round(len(latencies_ms) / (now - self._last_report_time), 1),
            "latency_mean_ms": round(fmean(latencies_ms or [0.0]), 2),
            "latency_max_ms": round(max(latencies_ms, default=0.0), 2),
            "frames_received": self.received_count,
            "frames_processed": self.processed_count,
            "frames_dropped": self.dropped_count,
            "frames_bad": self.failed_count,
            "faces": 0 if outage_message else self.face_count,
        }
        self._last_report_time, self.last_error = now, None
        self._reported_dropped_count += dropped_count
        return DiagnosticStatus(
            name=name,
            hardware_id=str(node_info["image_topic"]),
            level=level,
            message=message,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
