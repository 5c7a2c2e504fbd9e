"""Every statement that reads or changes the tables."""

from datetime import datetime
from sqlite3 import Connection
from typing import NamedTuple

from isoface.gallery.codec import CorruptDataError, StoredPerson, StoredReference
from isoface.gallery.sqlite.schema import PADDING, PAGE_SIZE, STATEMENTS
from isoface.types import Person

_SUMMARY_COLUMN = {False: "enrolled_summary", True: "learned_summary"}


class PersonRow(NamedTuple):
    key: int  # identifies the person in every table
    enrollment_version: int  # the `edition` column; counts writes of the enrolled reference
    person: Person


class Changes(NamedTuple):
    """All changes after a revision."""

    revision: int
    removed: list[int]  # keys
    rows: list[PersonRow]  # new or changed, in enrollment order
    enrolled: list[bytes]  # the summary blob of each row
    learned: list[bytes | None]


class Transaction:
    """An open transaction. Its writes are rolled back unless `commit` is called."""

    def __init__(self, connection: Connection) -> None:
        self._execute, self.commit = connection.execute, connection.commit

    def is_uninitialized(self) -> bool:
        return not self._execute("PRAGMA application_id").fetchone()[0]

    def create_tables(self) -> None:
        for statement in STATEMENTS:
            self._execute(statement)

    def read_state(self) -> tuple[str | None, int]:
        """Return the model id and the latest revision."""
        [(model_id, revision)] = self._execute(
            "SELECT max(model_id), (SELECT max(revision) FROM changes) FROM stamp"
        )
        return model_id, revision or 0

    def has_people(self) -> bool:
        """Expired people count until they are deleted."""
        return self._execute("SELECT 1 FROM people LIMIT 1").fetchone() is not None

    def read_changes(self, after_revision: int) -> Changes:
        removed, rows, enrolled, learned = [], [], [], []
        cursor = self._execute(
            """SELECT key, edition, person_id, name, enrolled_at, consent, expires, samples,
                      enrolled_summary, learned_summary
               FROM changes LEFT JOIN people USING (key) WHERE revision > ?""",
            (after_revision,),
        )
        for (
            key,
            version,
            person_id,
            name,
            enrolled_text,
            consent,
            expires_text,
            sample_count,
            enrolled_blob,
            learned_blob,
        ) in sorted(cursor):
            if person_id is None:
                removed.append(key)
                continue
            try:
                enrolled_at = datetime.fromisoformat(enrolled_text)
                expires = datetime.fromisoformat(expires_text) if expires_text else None
            except (TypeError, ValueError) as error:
                raise CorruptDataError("enrolled_at or expires is not an ISO 8601 time") from error
            person = Person(
                person_id,
                name,
                enrolled_at,
                consent,
                expires,
                sample_count,
                learned_blob is not None,
            )
            rows.append(PersonRow(key, version, person))
            enrolled.append(enrolled_blob)
            learned.append(learned_blob)
        return Changes(self.read_state()[1], removed, rows, enrolled, learned)

    def read_reference(self, key: int, learned: bool) -> StoredReference | None:
        row = self._execute(
            f"""SELECT {_SUMMARY_COLUMN[learned]}, detail, appearance
                FROM people JOIN records USING (key) WHERE key = ? AND learned = ?""",
            (key, learned),
        ).fetchone()
        return StoredReference(*row) if row else None

    def read_person(self, row: PersonRow) -> StoredPerson:
        enrolled, learned = (self.read_reference(row.key, learned) for learned in (False, True))
        if enrolled is None or row.person.has_learned != (learned is not None):
            raise CorruptDataError("a reference is missing")
        return StoredPerson(row.person, enrolled, learned)

    def read_detail(self, key: int) -> bytes:
        rows = self._execute("SELECT detail FROM records WHERE key = ? AND learned = 0", (key,))
        return b"".join(detail for (detail,) in rows)  # a missing row then fails the checksum

    def check_structure(self) -> None:
        """Run SQLite's integrity check on every page, and check for orphaned rows."""
        [(integrity_result,)] = self._execute("PRAGMA integrity_check(1)")
        [(orphan_count,)] = self._execute(
            """SELECT (SELECT count(*) FROM records WHERE key NOT IN (SELECT key FROM people))
                    + (SELECT count(*) FROM people WHERE key NOT IN (SELECT key FROM changes))"""
        )
        if integrity_result != "ok" or orphan_count:
            raise CorruptDataError(integrity_result)

    def get_used_bytes(self) -> int:
        return int(self._execute("PRAGMA page_count").fetchone()[0]) * PAGE_SIZE

    def request_truncation(self) -> None:
        """Free one page without changing data, so that the commit truncates the file."""
        row_id = self._execute(f"INSERT INTO stamp VALUES ({PADDING})").lastrowid
        self._execute("DELETE FROM stamp WHERE rowid = ?", (row_id,))

    def write_model_id(self, model_id: str | None) -> None:
        self._execute("UPDATE stamp SET model_id = ?", (model_id,))

    def write_enrollment(self, key: int | None, person: Person, reference: StoredReference) -> int:
        """Insert a person if `key` is None, else update that person. Return the key."""
        expires = person.expires.isoformat() if person.expires else None
        identity = key, person.person_id, person.name, person.enrolled_at.isoformat()
        cursor = self._execute(
            f"""INSERT INTO people VALUES (?, {PADDING}, ?, ?, ?, ?, ?, ?, 1, ?, NULL)
                ON CONFLICT (key) DO UPDATE SET
                    name = excluded.name, enrolled_at = excluded.enrolled_at,
                    consent = excluded.consent, expires = excluded.expires,
                    samples = excluded.samples,
                    edition = edition + 1, enrolled_summary = excluded.enrolled_summary""",
            (*identity, person.consent, expires, person.samples, reference.summary),
        )
        key = key or cursor.lastrowid or 0
        self._write_reference(key, False, reference)
        return key

    def write_person(self, key: int | None, stored: StoredPerson) -> None:
        key = self.write_enrollment(key, stored.person, stored.enrolled)
        if stored.learned:
            self.write_learned(key, stored.learned)
        else:
            self.delete_learned(key)

    def write_learned(self, key: int, reference: StoredReference) -> None:
        self._execute(
            "UPDATE people SET learned_summary = ? WHERE key = ?", (reference.summary, key)
        )
        self._write_reference(key, True, reference)

    def write_features(self, key: int, learned: bool, summary: bytes, detail: bytes) -> None:
        self._execute(
            f"UPDATE people SET {_SUMMARY_COLUMN[learned]} = ? WHERE key = ?", (summary, key)
        )
        self._execute(
            "UPDATE records SET detail = ? WHERE key = ? AND learned = ?", (detail, key, learned)
        )
        self._log_change(key)

    def write_name(self, key: int, name: str) -> None:
        self._execute("UPDATE people SET name = ? WHERE key = ?", (name, key))
        self._log_change(key)

    def delete_learned(self, key: int) -> None:
        self._execute("UPDATE people SET learned_summary = NULL WHERE key = ?", (key,))
        self._execute("DELETE FROM records WHERE key = ? AND learned", (key,))
        self._log_change(key)

    def delete_person(self, key: int) -> None:
        self._execute("DELETE FROM people WHERE key = ?", (key,))
        self._execute("DELETE FROM records WHERE key = ?", (key,))
        self._log_change(key)

    def _write_reference(self, key: int, learned: bool, reference: StoredReference) -> None:
        self._execute(
            f"REPLACE INTO records VALUES (?, ?, {PADDING}, ?, ?)",
            (key, learned, reference.detail, reference.appearance),
        )
        self._log_change(key)

    def _log_change(self, key: int) -> None:
        self._execute("REPLACE INTO changes (key) VALUES (?)", (key,))
