"""Shared command-line options, and the Settings and Recognizer built from them."""

from __future__ import annotations

import argparse
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isoface.errors import IsofaceError
from isoface.settings import Settings, get_default_gallery_path

if TYPE_CHECKING:
    from isoface.recognizer import Recognizer

MODEL_SETTINGS = ("pack", "models", "backend", "threads", "streams", "shape_model")
CAMERA_SETTINGS = ("field_of_view", "camera_info")
STILL_SETTINGS = (*MODEL_SETTINGS, "false_naming_rate", "min_face", "max_faces", *CAMERA_SETTINGS)
VIDEO_SETTINGS = (*STILL_SETTINGS, "detect_interval", "track_timeout")


def add_settings(parser: argparse.ArgumentParser, *names: str) -> None:
    """Add --config, and an option for each setting in `names`."""
    group = parser.add_argument_group("settings (also ISOFACE_* variables, or the --config file)")
    group.add_argument("--config", type=Path, metavar="FILE", help="A TOML file of settings.")
    for name in names:
        field = Settings.model_fields[name]
        help_text = field.description
        if name == "gallery":
            help_text = "The gallery file. Default: isoface/gallery.db in ~/.local/share"
        elif field.default is not None:
            help_text = f"{help_text} Default: {field.default}"
        argument_options: dict[str, Any] = {"metavar": "VALUE"}
        if field.annotation is bool:
            argument_options = {"action": argparse.BooleanOptionalAction}
        group.add_argument(
            f"--{name.replace('_', '-')}",
            dest=f"setting_{name}",
            help=str(help_text).replace("%", "%%"),
            **argument_options,
        )


def load_settings(args: argparse.Namespace, **overrides: Any) -> Settings:
    """`overrides` take precedence. An unset gallery gets the default path, unless overridden."""
    cli_values = {
        name: value
        for name in Settings.model_fields
        if (value := getattr(args, f"setting_{name}", None)) is not None
    }
    settings = Settings.load(args.config, **cli_values | overrides)
    if settings.gallery is None and "gallery" not in overrides:
        return settings.model_copy(update={"gallery": get_default_gallery_path()})
    return settings


def unset_missing_gallery(settings: Settings) -> Settings:
    """For read-only use: a missing gallery file is treated as empty, and is not created."""
    if settings.gallery is not None and settings.gallery.exists():
        return settings
    return settings.model_copy(update={"gallery": None})


def open_recognizer(settings: Settings, *, reembed: bool = True) -> Recognizer:
    from isoface.recognizer import Recognizer  # slow to import, and not every command needs it

    return Recognizer(settings, reembed=reembed)


def require_writable(path: Path, force: bool) -> None:
    if path.exists() and not (force and path.is_file()):
        raise IsofaceError(f"{path} exists; choose another path, or overwrite a file with --force.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise IsofaceError(f"Cannot write in the directory {path.parent}; choose another path.")


def parse_positive_float(text: str) -> float:
    """An argparse `type` for finite numbers above 0."""
    if not 0 < (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
    return value


def parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text}")
    return int(text)
