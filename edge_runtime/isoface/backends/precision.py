"""GPU precision selection: FP16 for the standard pack's models, otherwise the pack's precision."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from isoface.backends.batching import get_model_spec
from isoface.backends.validation import ReferenceGraph
from isoface.errors import IsofaceError
from isoface.models import ModelSpec, Pack
from isoface.models.graph_cache import get_or_build_graph
from isoface.models.manifest import Precision, read_built_in_manifest

log = logging.getLogger(__name__)

T = TypeVar("T")

# Increment when isoface.backends.graph_optimization.fp16 changes its output.
FP16_CONVERSION_VERSION = 1


@dataclass(frozen=True)
class GraphVariant:
    """A pack's unmodified model, or with `is_converted` its automatic FP16 conversion."""

    pack: Pack
    role: str
    is_converted: bool = False

    @property
    def spec(self) -> ModelSpec:
        return get_model_spec(self.pack, self.role)

    @property
    def precision(self) -> Precision:
        if self.is_converted:
            return "fp16"
        return self.spec.exported.precision if self.spec.exported else "fp32"

    @property
    def reference(self) -> ReferenceGraph:
        return ReferenceGraph(self.pack.graph(self.role), self.spec.kind, self.is_converted)

    def prepare_graph(self) -> Path:
        """The ONNX file to run. A conversion runs on first use, and is cached."""
        if not self.is_converted:
            return self.pack.graph(self.role)
        return get_or_build_graph(
            self.spec.file,
            (FP16_CONVERSION_VERSION, self.pack.get_graph_key(self.role)),
            "isoface.backends.graph_optimization.fp16:write_fp16",
            lambda: (self.pack.graph(self.role), self.spec.model_dump_json()),
            "Converting to FP16:",
        )


def list_variants(pack: Pack, role: str) -> list[GraphVariant]:
    """In order of preference. Only models whose FP16 accuracy has been measured are converted."""
    original = GraphVariant(pack, role)
    validated_checksums = {
        spec.sha256 for spec in read_built_in_manifest("standard").models.values()
    }
    if original.spec.sha256 in validated_checksums:
        return [GraphVariant(pack, role, is_converted=True), original]
    return [original]


def open_first_valid(
    variants: Sequence[GraphVariant], open_variant: Callable[[GraphVariant], T]
) -> T:
    """The result for the first variant that opens. If none does, the last error is raised."""
    preferred, *fallbacks = variants
    try:
        return open_variant(preferred)
    except IsofaceError as error:
        if not fallbacks:
            raise
        runner = open_first_valid(fallbacks, open_variant)
        log.warning(
            "The %s runs in %s, because %s failed. %s",
            preferred.role,
            fallbacks[0].precision,
            preferred.precision,
            getattr(error, "cause", error),
        )
        return runner
