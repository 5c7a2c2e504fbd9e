"""Results go to stdout, and everything else to stderr."""

import argparse
import json
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any


def emit_result(args: argparse.Namespace, message: Mapping[str, Any], *lines: str) -> None:
    """Print one result: `message` as JSON with --json, otherwise `lines`."""
    for line in [json.dumps(message)] if args.json else lines:
        print(escape_control_chars(line), flush=True)


def print_stderr(text: str) -> None:
    print(escape_control_chars(text), file=sys.stderr, flush=True)


def escape_control_chars(text: str) -> str:
    """Prevent names and paths from injecting line breaks or terminal escape sequences."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in {"Cc", "Cs", "Zl", "Zp"} else char
        for char in text
    )


def format_table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(_get_display_width, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell + " " * (width - _get_display_width(cell))
            for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _get_display_width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in escape_control_chars(text)
    )
