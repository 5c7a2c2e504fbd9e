"""Offline tools that measure isoface and fit its thresholds."""

import isoface  # noqa: F401  (it disables the dependencies' telemetry)
