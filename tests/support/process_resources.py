"""Resource usage of the current process."""

import gc
import os
import resource
from pathlib import Path
from typing import NamedTuple


class ResourceUsage(NamedTuple):
    resident_mb: float
    object_count: int
    file_count: int
    thread_count: int


def measure_resource_usage():
    gc.collect()
    page_count = int(Path("/proc/self/statm").read_text().split()[1])
    file_count, thread_count = (len(os.listdir(f"/proc/self/{kind}")) for kind in ("fd", "task"))  # noqa: PTH208
    resident_mb = round(page_count * resource.getpagesize() / 1e6, 1)
    return ResourceUsage(resident_mb, len(gc.get_objects()), file_count, thread_count)
