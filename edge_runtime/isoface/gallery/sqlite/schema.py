"""The file's header values and tables."""

APPLICATION_ID = int.from_bytes(b"isof", "big")
FORMAT_VERSION = 1
PAGE_SIZE = 4096

# `secure_delete` zeroes a deleted row, but not the stale copies from SQLite moving that row
# between B-tree pages. Overflow pages are never moved, so one page of padding forces all personal
# data into them. For the same reason no personal column may have an SQL index.
PADDING = f"zeroblob({PAGE_SIZE})"

STATEMENTS = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE stamp (model_id TEXT)",
    "INSERT INTO stamp VALUES (NULL)",
    "CREATE TABLE changes (revision INTEGER PRIMARY KEY AUTOINCREMENT, key INTEGER UNIQUE)",
    """CREATE TABLE people (
        key INTEGER PRIMARY KEY AUTOINCREMENT, padding BLOB NOT NULL,
        person_id TEXT NOT NULL, name TEXT NOT NULL, enrolled_at TEXT NOT NULL,
        consent TEXT, expires TEXT, samples INTEGER NOT NULL, edition INTEGER NOT NULL,
        enrolled_summary BLOB NOT NULL, learned_summary BLOB)""",
    """CREATE TABLE records (
        key INTEGER NOT NULL, learned INTEGER NOT NULL, padding BLOB NOT NULL,
        detail BLOB NOT NULL, appearance BLOB NOT NULL, PRIMARY KEY (key, learned))""",
)
