"""A pack that is ready to run: its manifest, and a portable ONNX graph for each role."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isoface.models.graph_cache import get_or_build_graph
from isoface.models.manifest import Manifest, ModelSpec, find_manifest
from isoface.models.resolver import SourceResolver
from isoface.utils.hashing import hash_content, hash_values

CLASSIC_VERSION = 2  # increment when isoface.recognition.hog changes its embeddings
CLASSIC_NUISANCE_PATH = Path(__file__).parent / "packs" / "classic.npz"
_CONVERSION_VERSION = 2  # increment when isoface.models.convert changes its output


def _compute_classic_id() -> str:
    return f"classic-{hash_values(CLASSIC_VERSION, hash_content(CLASSIC_NUISANCE_PATH))}"


@dataclass(frozen=True)
class Pack:
    manifest: Manifest
    resolver: SourceResolver

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def models(self) -> Mapping[str, ModelSpec]:
        return self.manifest.models

    @property
    def calibration(self) -> Mapping[str, Any]:
        return self.manifest.calibration

    @property
    def embedder_id(self) -> str:
        """Equal for two packs if and only if their embeddings are comparable."""
        spec = self.models.get("embedder")
        crop_embedder_id = _compute_classic_id() if spec is None else hash_values(spec.fingerprint)
        texture_spec = self.models.get("texture")
        return (
            crop_embedder_id
            if texture_spec is None
            else hash_values(crop_embedder_id, texture_spec.fingerprint)
        )

    def get_graph_key(self, role: str) -> str:
        """The cache key of `graph(role)`, which back ends include in their own cache keys."""
        spec = self.models[role]
        return (
            spec.sha256[:16]
            if spec.exported
            else hash_values(_CONVERSION_VERSION, spec.fingerprint)
        )

    def graph(self, role: str) -> Path:
        """The role's portable graph, whose one input is "image": uint8 (N, H, W, 3) BGR.

        It computes in float32 unless it was exported otherwise. Its outputs are always float32.
        """
        spec = self.models[role]
        if spec.exported:
            return self.resolver.get_verified_path(spec)
        return get_or_build_graph(
            spec.file,
            self.get_graph_key(role),
            "isoface.models.convert.portable:write_portable",
            lambda: (self.resolver.get_verified_path(spec), spec.model_dump_json()),
        )


def load_pack(name_or_directory: str, models_dir: Path | None = None) -> Pack:
    """Load a built-in pack or a pack directory, downloading and converting it on first use.

    With `models_dir`, a directory of the source files, no network is used.
    """
    manifest, pack_directory = find_manifest(name_or_directory)
    pack = Pack(manifest, SourceResolver(pack_directory, models_dir))
    for role, spec in pack.models.items():
        if pack.resolver.get_local_path(spec):
            # Verify the user's file, because a cached graph would hide a modification.
            pack.resolver.get_verified_path(spec)
        pack.graph(role)
    return pack
