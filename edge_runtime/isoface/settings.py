"""Settings from arguments, ISOFACE_* variables and a TOML file, in that order of precedence."""

from __future__ import annotations

import difflib
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from isoface.errors import IsofaceError
from isoface.utils.user_paths import NoHomeDirectoryError, expand_home, get_user_directory

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

log = logging.getLogger(__name__)

ENV_PREFIX = "ISOFACE_"
Stream = Literal["crop", "normalized", "rendered", "texture"]


def _expand_home(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError("the home directory cannot be resolved") from None


UserPath = Annotated[Path, AfterValidator(_expand_home)]


class Settings(BaseSettings):
    """A Recognizer's configuration. `Settings.load` adds the TOML file and readable errors."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX,
        env_ignore_empty=True,
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
    )

    pack: str = Field(
        default="standard", min_length=1, description="The model pack's name or directory."
    )
    models: UserPath | None = Field(
        default=None, description="A directory of model files, for offline machines."
    )
    backend: str = Field(default="auto", min_length=1, description="The inference backend.")
    streams: Annotated[tuple[Stream, ...] | None, NoDecode] = Field(
        default=None,
        description="The feature streams to fuse; unset selects all of the pack's. "
        "More streams increase accuracy and latency.",
    )
    gallery: UserPath | None = Field(
        default=None, description="The gallery file; unset keeps the enrolled people in memory."
    )
    threads: int = Field(
        default=1,
        ge=1,
        description="Threads per network. Raising it reduces worst-case latency "
        "and takes CPU cores from other processes.",
    )
    false_naming_rate: float = Field(
        default=0.003,
        gt=0,
        lt=1,
        description="The target FPIR: the fraction of unknown people who may be identified. "
        "Raising it identifies people in lower-quality views and misidentifies more unknown ones.",
    )
    min_face: int = Field(
        default=24,
        ge=8,  # the image is scaled by about 20 / min_face for detection
        description="The minimum face size to detect, in pixels. Raising it makes "
        "detection faster and misses distant people.",
    )
    max_faces: int = Field(
        default=48,
        ge=1,
        description="The maximum number of faces to track, nearest first. Raising it "
        "covers more people and increases worst-case latency.",
    )
    field_of_view: float = Field(
        default=65.0,
        gt=0,
        lt=180,
        description="The camera's field of view along the longer image side, in degrees. "
        "Raising it reduces every face's estimated distance.",
    )
    camera_info: UserPath | None = Field(
        default=None,
        description="The camera's calibration, as a ROS camera_info YAML file. "
        "It overrides field_of_view.",
    )
    learn: bool = Field(
        default=True,
        description="Whether live frames adapt the enrolled people's textures. "
        "Enabling it recognizes more poses and writes to the gallery.",
    )
    on_request: bool = Field(
        default=False,
        description="Whether faces in video are matched only after the application requests "
        "their track. If enabled, bystanders are tracked but never identified.",
    )
    detect_interval: float = Field(
        default=0.5,
        ge=0,
        description="Seconds between full-frame detections. Raising it "
        "saves time and detects new faces later.",
    )
    track_timeout: float = Field(
        default=1.0,
        ge=0,
        description="Seconds for which an occluded face keeps its track. Raising it "
        "bridges longer occlusions and reports `lost` later.",
    )
    shape_model: UserPath | None = Field(
        default=None,
        description="The Surrey Face Model's directory; unset selects the built-in model.",
    )

    @field_validator("pack", mode="before")
    @classmethod
    def _normalize_pack_path(cls, value: object) -> object:
        if isinstance(value, os.PathLike):
            return str(_expand_home(Path(value)).absolute())
        return str(_expand_home(Path(str(value)))) if str(value).startswith("~") else value

    @field_validator("models", "gallery", "shape_model", "camera_info", mode="before")
    @classmethod
    def _convert_empty_to_none(cls, value: object) -> object:
        """TOML and ROS parameters have no null, and Path("") is the working directory."""
        return None if value == "" else value

    @field_validator("streams", mode="before")
    @classmethod
    def _split_streams(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("streams")
    @classmethod
    def _deduplicate_streams(cls, value: tuple[Stream, ...] | None) -> tuple[Stream, ...] | None:
        if value == ():
            raise ValueError("specify at least one stream")
        return value and tuple(dict.fromkeys(value))

    @classmethod
    def load(cls, config: Path | None = None, **overrides: Any) -> Settings:
        """Merge all three sources. The file is `config`, ISOFACE_CONFIG or the default path."""
        config_path = _resolve_config_path(config)
        entries = [
            (name, value, str(config_path))
            for name, value in _read_config_file(config_path).items()
        ]
        entries += _read_environment()
        entries += [(name, value, "the arguments") for name, value in overrides.items()]
        for name, _, source in entries:
            if name not in cls.model_fields:
                raise IsofaceError(
                    f"There is no setting '{name}' (in {source}); {_format_suggestion(name)}."
                )
        values = {name: value for name, value, _ in entries}
        try:
            return cls(**values)
        except ValidationError as error:
            first_error = error.errors()[0]
            name = str(first_error["loc"][0])
            source = {name: source for name, _, source in entries}[name]
            reason = (
                first_error["msg"]
                .removeprefix("Value error, ")
                .replace("Input should", "it should")
            )
            raise IsofaceError(
                f"The setting '{name}' (in {source}) cannot be {first_error['input']!r}: {reason}."
            ) from None


def get_default_config_path() -> Path:
    return get_user_directory("config") / "config.toml"


def get_default_gallery_path() -> Path:
    """The gallery file that the commands use when the setting is unset."""
    return get_user_directory("data") / "gallery.db"


def _resolve_config_path(config: Path | None) -> Path | None:
    if explicit_path := config or os.environ.get(f"{ENV_PREFIX}CONFIG"):
        return expand_home(explicit_path)
    with suppress(NoHomeDirectoryError):
        return get_default_config_path() if get_default_config_path().exists() else None
    return None


def _read_config_file(file: Path | None) -> dict[str, Any]:
    if file is None:
        return {}
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise IsofaceError(f"Cannot read the settings file {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise IsofaceError(f"The settings file {file} is not UTF-8; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise IsofaceError(f"The settings file {file} is not valid TOML: {error}.") from None
    # Relative paths are resolved against the file's directory, not the working directory.
    for name, value in values.items():
        is_path = name in {"models", "gallery", "shape_model", "camera_info"} or (
            name == "pack" and "/" in str(value)
        )
        if is_path and value and isinstance(value, str) and not value.startswith("~"):
            values[name] = file.absolute().parent / value
    return values


def _read_environment() -> list[tuple[str, Any, str]]:
    """(name, value, source) for each variable that matches a setting exactly or approximately."""
    entries = []
    for variable, value in os.environ.items():
        name = variable[len(ENV_PREFIX) :].lower()
        if not (value and variable.upper().startswith(ENV_PREFIX)) or name in {"config", "data"}:
            continue
        if _find_closest_setting(name):
            entries.append((name, value, f"the variable {variable}"))
        else:  # for example, Kubernetes sets ISOFACE_SERVICE_HOST for a service named isoface
            log.warning("Ignoring the variable %s, which is not a setting.", variable)
    return entries


def _find_closest_setting(name: str) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), Settings.model_fields, 1, 0.7)), None)


def _format_suggestion(name: str) -> str:
    if closest := _find_closest_setting(name):
        return f"change it to '{closest}'"
    return f"choose from {', '.join(Settings.model_fields)}"
