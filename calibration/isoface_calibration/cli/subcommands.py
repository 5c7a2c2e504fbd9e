"""Helpers shared by this package's subcommands."""

import argparse
from importlib.util import find_spec
from typing import Any

from isoface import IsofaceError


def add_subcommand(subcommands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    """Add a subparser that also accepts the global options of `isoface`."""
    parser: argparse.ArgumentParser = subcommands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    flag_options: dict[str, Any] = {"action": "store_true", "default": argparse.SUPPRESS}
    parser.add_argument("--json", help="print one JSON object per line", **flag_options)
    parser.add_argument("-v", "--verbose", help="show libraries' logs", **flag_options)
    return parser


def require_eval_extra() -> None:
    if not (find_spec("sklearn") and find_spec("matplotlib")):
        raise IsofaceError(
            "This command needs scikit-learn and matplotlib; run: pip install 'isoface[eval]'."
        )
