"""The schema and parser of a pack's manifest."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
    field_validator,
    model_validator,
)

from isoface.errors import IsofaceError
from isoface.utils.hashing import hash_values
from isoface.utils.user_paths import expand_home

Precision = Literal["fp32", "fp16", "int8"]
Panel = Literal["photo", "texture", "shape"]

BUILT_IN_PACKS = ("standard", "classic")
MANIFEST_NAME = "manifest.json"
YUNET_STRIDES = (8, 16, 32)  # pixels per cell at each output level
KINDS_BY_ROLE = {
    "detector": ("yunet", "blazeface"),
    "landmarks": ("facemesh",),
    "embedder": ("embedder",),
    "texture": ("embedder",),
}
_SEQUENCE_FORMATS = {
    "input_size": "[width, height]",
    "mean": "one number or three",
    "std": "one number or three",
}


def _broadcast_to_channels(value: object) -> object:
    return (value,) * 3 if isinstance(value, int | float) else value


_PixelValue = Annotated[FiniteFloat, Field(strict=True)]
_Std = Annotated[_PixelValue, Field(gt=0)]
_SideLength = Annotated[int, Field(gt=0, le=4096)]
_Sha256 = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$"), AfterValidator(str.lower)]


class _ManifestModel(BaseModel):
    # Reject misspelled keys: a wrong color order lowers accuracy and raises no error.
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class WheelMember(_ManifestModel):
    """One file inside a wheel that pip can download."""

    requirement: str
    member: str


class ExportInfo(_ManifestModel):
    """Marks a file as an exported graph. The entry's input keys describe its source model."""

    precision: Precision
    source: str  # the source model's file name, for attribution
    source_sha256: _Sha256
    model_id: str


class ModelSpec(_ManifestModel):
    """One model file and the input it expects: (pixel - mean) / std, with pixels from 0 to 255."""

    kind: Literal["yunet", "blazeface", "facemesh", "embedder"]
    file: Annotated[str, Field(min_length=1)]
    sha256: _Sha256
    licence: str
    # (width, height). YuNet also accepts any multiples of 32.
    input_size: tuple[_SideLength, _SideLength]
    layout: Literal["NCHW", "NHWC"]
    colour_order: Literal["RGB", "BGR"]
    mean: Annotated[
        tuple[_PixelValue, _PixelValue, _PixelValue], BeforeValidator(_broadcast_to_channels)
    ]
    std: Annotated[tuple[_Std, _Std, _Std], BeforeValidator(_broadcast_to_channels)]
    # A texture network's inputs, concatenated horizontally; None means the texture only.
    panels: Annotated[tuple[Panel, ...], Field(min_length=1)] | None = None
    hub: str | None = None  # the Hugging Face repository that contains `file`
    wheel: WheelMember | None = None
    exported: ExportInfo | None = None

    @field_validator("file")
    @classmethod
    def _validate_relative_path(cls, file: str) -> str:
        if Path(file).is_absolute() or ".." in Path(file).parts:
            raise ValueError(f"the file {file!r} must be a path inside the pack's directory")
        return file

    @model_validator(mode="after")
    def _validate_panel_width(self) -> "ModelSpec":
        if self.panels and self.input_size[0] % len(self.panels):
            raise ValueError(f"the input's width must divide into {len(self.panels)} equal panels")
        return self

    @model_validator(mode="after")
    def _validate_export_id(self) -> "ModelSpec":
        if self.exported and self.exported.model_id != hash_values(self.fingerprint):
            raise ValueError(
                f"the input of {self.file} was fixed when it was exported, "
                "so revert its entry, or export the source model again"
            )
        return self

    @property
    def source_sha256(self) -> str:
        """The checksum of the trained model, which is the same for exports at every precision."""
        return self.exported.source_sha256 if self.exported else self.sha256

    @property
    def fingerprint(self) -> str:
        """The fields that determine the model's outputs, excluding its path and precision."""
        preprocessing = (self.input_size, self.layout, self.colour_order, self.mean, self.std)
        return json.dumps([self.kind, self.source_sha256, *preprocessing, *(self.panels or ())])


class Manifest(_ManifestModel):
    """A pack's manifest. In the file, a model entry may be a built-in pack's name instead."""

    name: Annotated[str, Field(min_length=1)]
    description: str = ""
    models: dict[str, ModelSpec]
    calibration: dict[str, Any] = {}

    @field_validator("models", mode="before")
    @classmethod
    def _resolve_pack_references(cls, models: object) -> object:
        if not isinstance(models, dict):
            return models
        for role in models:
            if role not in KINDS_BY_ROLE:
                raise ValueError(f"{role!r} is not one of the roles {', '.join(KINDS_BY_ROLE)}")
        return {
            role: _get_built_in_spec(entry, role) if isinstance(entry, str) else entry
            for role, entry in models.items()
        }

    @model_validator(mode="after")
    def _validate_roles(self) -> "Manifest":
        for role in ("detector", "landmarks"):
            if role not in self.models:
                raise ValueError(f'models has no {role}, such as "{role}": "standard"')
        for role, spec in self.models.items():
            if spec.kind not in KINDS_BY_ROLE[role]:
                raise ValueError(f"the {role}'s kind must be {' or '.join(KINDS_BY_ROLE[role])}")
            if spec.panels and role != "texture":
                raise ValueError(f"the {role} takes no panels; only a texture network does")
        return self


def _get_built_in_spec(pack_name: str, role: str) -> ModelSpec:
    if pack_name not in BUILT_IN_PACKS:
        raise ValueError(
            f"{role} names {pack_name!r}, but the built-in packs are {', '.join(BUILT_IN_PACKS)}"
        )
    models = read_built_in_manifest(pack_name).models
    if role not in models:
        raise ValueError(f"the {pack_name} pack has no {role} to reference")
    return models[role]


def read_built_in_manifest(name: str) -> Manifest:
    return read_manifest(Path(__file__).with_name("packs") / f"{name}.json")


def find_manifest(name_or_directory: str) -> tuple[Manifest, Path | None]:
    """A pack's manifest and its directory, which is None for a built-in pack."""
    if name_or_directory in BUILT_IN_PACKS:
        return read_built_in_manifest(name_or_directory), None
    directory = expand_home(name_or_directory)
    if not (directory / MANIFEST_NAME).is_file():
        raise IsofaceError(
            f"Unknown pack {name_or_directory!r}: choose {' or '.join(BUILT_IN_PACKS)}, "
            f"or a directory that contains a {MANIFEST_NAME}."
        )
    return read_manifest(directory / MANIFEST_NAME), directory.resolve()


def read_manifest(path: Path) -> Manifest:
    try:
        return Manifest.model_validate(
            json.loads(path.read_bytes(), object_pairs_hook=_reject_duplicate_keys)
        )
    except ValidationError as error:
        raise IsofaceError(f"Correct {path}: {format_validation_error(error)}.") from error
    except ValueError as error:
        raise IsofaceError(f"Correct {path}, which is not valid UTF-8 JSON: {error}.") from error
    except OSError as error:
        raise IsofaceError(f"Make {path} readable: {error.strerror}.") from error


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    for key in keys:
        if keys.count(key) > 1:
            raise ValueError(f"the key {key!r} appears twice")
    return dict(pairs)


def format_validation_error(error: ValidationError) -> str:
    messages = []
    for detail in error.errors():
        location = ".".join(part for part in detail["loc"] if isinstance(part, str))
        if detail["type"] == "value_error":
            messages.append(str(detail["ctx"]["error"]))
        elif detail["type"] == "extra_forbidden":
            messages.append(f"{location} is not a known key")
        elif detail["type"] == "missing":
            is_too_short = isinstance(detail["loc"][-1], int)
            messages.append(
                f"{location} has too few numbers" if is_too_short else f"{location} is missing"
            )
        else:
            rule = detail["msg"].replace("Input should", "it should")
            rule = rule.replace(
                "a valid tuple", _SEQUENCE_FORMATS.get(location.rpartition(".")[2], "a list")
            )
            messages.append(f"{location or 'the content'} is {detail['input']!r:.70} ({rule})")
    return "; ".join(dict.fromkeys(messages))
