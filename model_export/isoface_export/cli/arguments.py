"""Arguments shared by the commands that read one image directory per person."""

import argparse
import re
from pathlib import Path


def add_people_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directories", type=Path, nargs="+", metavar="DIR")
    parser.add_argument(
        "--folds",
        type=_parse_folds,
        metavar="1-3",
        help="Exclude every person that a DIR's pairs.txt lists in another fold.",
    )


def directories_overlap(first: Path, second: Path) -> bool:
    """Whether the directories are equal, or one contains the other."""
    inner, outer = sorted((first.resolve(), second.resolve()), reverse=True)
    return inner.is_relative_to(outer)


def _parse_folds(text: str) -> set[int]:
    folds: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,3})\s*(?:[-–]\s*([0-9]{1,3})\s*)?", part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= first <= last:
            raise argparse.ArgumentTypeError(f"expected folds like 1-3 or 1,2,5, got {text}")
        folds.update(range(first, last + 1))
    return folds
