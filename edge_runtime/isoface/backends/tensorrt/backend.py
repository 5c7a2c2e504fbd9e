"""Opens a pack's model on TensorRT, and builds its engine on a cache miss."""

import logging
from contextlib import closing
from pathlib import Path

from pydantic import TypeAdapter

from isoface.backends.batching import get_shape_profile
from isoface.backends.errors import BackendError
from isoface.backends.precision import GraphVariant, list_variants, open_first_valid
from isoface.backends.protocol import Runner
from isoface.backends.tensorrt.builder import build_plan
from isoface.backends.tensorrt.device import load_device
from isoface.backends.tensorrt.engine_cache import get_engine_path, read_plan, write_plan
from isoface.backends.tensorrt.gpu_thread import get_gpu_thread
from isoface.backends.tensorrt.library import load_library
from isoface.backends.tensorrt.runner import TensorRtRunner
from isoface.backends.validation import check_agreement
from isoface.models import Pack
from isoface.utils.atomic_files import lock_path, write_atomically
from isoface.utils.child_process import ChildError, call_in_child

log = logging.getLogger(__name__)


class TensorRtBackend:
    name = "tensorrt"

    def __init__(self) -> None:
        self.description = f"{load_library().description}, {load_device().description}"
        get_gpu_thread()

    def open(self, pack: Pack, role: str) -> Runner:
        # Try a cached fallback first, or every startup would repeat the failed FP16 build.
        variants = sorted(
            list_variants(pack, role),
            key=lambda variant: not get_engine_path(variant, self.description).exists(),
        )
        return open_first_valid(variants, self._open_variant)

    def _open_variant(self, variant: GraphVariant) -> Runner:
        path = get_engine_path(variant, self.description)
        if cached_plan := read_plan(path):
            try:
                return TensorRtRunner(cached_plan, variant)
            except BackendError as error:
                log.warning("The cached engine of the %s failed. %s.", variant.role, error.cause)
        with lock_path(path):
            if read_plan(path) in (None, cached_plan):  # else another process has just built it
                _build_in_child(path, variant)
            plan = read_plan(path)
        if plan is None:
            raise BackendError(f"{path} is corrupt right after it was written", "check the disk")
        return TensorRtRunner(plan, variant)


def _build_in_child(path: Path, variant: GraphVariant) -> None:
    """Build in a child process, which releases the builder's memory and does not block Ctrl-C."""
    role = variant.role
    # Warning level, so that a program without logging configuration also explains the delay.
    log.warning(
        "Building the TensorRT engine of the %s in %s. This is done once, and can take minutes.",
        role,
        variant.precision,
    )
    variant_json = TypeAdapter(GraphVariant).dump_json(variant).decode()
    with write_atomically(path) as temp_path:
        try:
            call_in_child(f"{__name__}:write_engine", temp_path, variant_json)
        except ChildError as error:
            raise BackendError(f"Cannot build the engine of the {role} ({error})") from error


def write_engine(output_path: str, variant_json: str) -> None:
    """Build a plan, and write it to `output_path` if it passes `check_agreement`."""
    variant = TypeAdapter(GraphVariant).validate_json(variant_json)
    graph, profile = variant.prepare_graph(), get_shape_profile(variant.spec)
    try:
        plan = get_gpu_thread().run_sync(lambda: build_plan(load_library(), graph, profile))
        with closing(TensorRtRunner(plan, variant)) as runner:
            check_agreement(runner, variant.reference, profile)
    except BackendError as error:
        raise RuntimeError(error.cause) from error  # the parent process adds the hint
    write_plan(Path(output_path), plan)


def build_engines(pack: Pack) -> None:
    """Build, validate and cache the engine of each model in `pack`, for this machine's GPU."""
    backend = TensorRtBackend()
    for role in pack.models:
        backend.open(pack, role).close()
