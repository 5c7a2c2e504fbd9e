"""Offline tools that build what the runtime loads."""

import isoface  # noqa: F401  (it disables the dependencies' telemetry)
