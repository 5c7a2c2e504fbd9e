"""Read the CSV file that assigns people to groups."""

import csv
import io
import unicodedata
from collections.abc import Collection
from pathlib import Path

from isoface import IsofaceError

NO_GROUP = "(no group)"
DELIMITERS = ",;\t|"


def read_groups(path: Path, column: str, people: Collection[str]) -> dict[str, str]:
    """Map each of `people` to a group.

    The header is the first row with `column`. The name column is the one that matches most people.
    """
    header, *rows = _read_table(path, column)
    rows = [row + [""] * len(header) for row in rows]
    group_column, person_keys = (
        header.index(_normalize_key(column)),
        set(map(_normalize_key, people)),
    )
    name_column = max(
        (index for index in range(len(header)) if index != group_column),
        key=lambda index: len(person_keys & {_normalize_key(row[index]) for row in rows}),
    )
    group_by_key: dict[str, str] = {}
    group_by_person: dict[str, str] = {}
    for row in rows:
        if not row[group_column] or _normalize_key(row[name_column]) not in person_keys:
            continue
        group = group_by_key.setdefault(_normalize_key(row[group_column]), row[group_column])
        if group_by_person.setdefault(_normalize_key(row[name_column]), group) != group:
            raise IsofaceError(f"{path} assigns {row[name_column]} to two groups; keep one row.")
    if not group_by_person:
        raise IsofaceError(
            f"{path} assigns no person to a group; add a column of the subdirectory names."
        )
    return {person: group_by_person.get(_normalize_key(person), NO_GROUP) for person in people}


def _read_table(path: Path, column: str) -> list[list[str]]:
    """Return the normalized header, followed by the data rows."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in DELIMITERS:
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = [[cell.strip() for cell in row] for row in reader]
            for index, row in enumerate(rows):
                header = [_normalize_key(cell) for cell in row]
                if _normalize_key(column) in header and sum(map(bool, header)) > 1:
                    return [header, *rows[index + 1 :]]
    except (UnicodeDecodeError, csv.Error):
        raise IsofaceError(f"Cannot read {path}; save it as CSV in UTF-8.") from None
    raise IsofaceError(
        f"{path} has no column '{column}' besides the names; "
        "set --group-column to a title in its header row."
    )


def _normalize_key(text: str) -> str:
    """Spreadsheets strip the leading zeros of 007, and macOS decomposes accents in file names."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return (key.lstrip("0") or "0") if key.isdecimal() else key
