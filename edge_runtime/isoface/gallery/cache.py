"""The per-process cache of the gallery file."""

import threading
from collections.abc import Mapping
from datetime import datetime

from isoface.errors import IsofaceError
from isoface.gallery.codec import unpack_arrays
from isoface.gallery.index import GalleryIndex, IndexBuilder, Summary
from isoface.gallery.sqlite.transaction import Changes, PersonRow
from isoface.gallery.validation import fold_name, normalize_text
from isoface.utils.array_types import FloatArray

DETAIL_CACHE_SIZE = 64  # people


class GalleryCache:
    """The people who are enrolled and not expired, as of `revision`.

    Any thread may call `get_index` and `get_cached_detail`. The rest requires a transaction, so
    the rows never change in the middle of one.
    """

    def __init__(self, with_features: bool) -> None:
        self.revision = 0
        self.by_name: dict[str, PersonRow] = {}
        self.by_id: dict[str, PersonRow] = {}
        self._names_by_folded: dict[str, set[str]] = {}  # 0.1.0 files may have several per key
        self.expired_keys: set[int] = set()  # expired, but not yet deleted from the file
        self._with_features = with_features
        self._by_key: dict[int, PersonRow] = {}
        self._lock = threading.Lock()  # guards the fields below; never held during I/O
        self._hidden_keys: set[int] = set()  # expired and out of the index, but still in the rows
        self._next_expiry: datetime | None = None  # lower bound of all expiry times
        self._expiries: dict[int, datetime] = {}
        self._details: dict[str, Mapping[str, FloatArray]] = {}  # least recently used first
        self._builder = IndexBuilder()
        self._index = self._builder.create_snapshot()

    def get_index(self, now: datetime) -> GalleryIndex:
        if (next_expiry := self._next_expiry) and next_expiry <= now:
            with self._lock:
                self._hide_expired(now)
        return self._index

    def apply_changes(self, changes: Changes, now: datetime) -> None:
        # Decode first, so that a failure leaves the cache unchanged.
        enrolled = [self._decode_summary(blob) for blob in changes.enrolled]
        learned = [self._decode_summary(blob) for blob in changes.learned]
        with self._lock:
            self._evict_hidden()
            self.expired_keys.difference_update(changes.removed)
            if removed_ids := [self._remove_row(k) for k in changes.removed if k in self._by_key]:
                self._builder.remove_people(removed_ids)
            for row in changes.rows:
                if previous := self._by_key.get(row.key):
                    is_same = previous.enrollment_version == row.enrollment_version
                    self._remove_row(row.key, retain_detail=is_same and self._with_features)
            for row in changes.rows:
                self._add_row(row)
            self._builder.upsert_people([row.person for row in changes.rows], enrolled, learned)
            self.revision = changes.revision
            self._hide_expired(now)
            self._index = self._builder.create_snapshot()
            self._evict_hidden()

    def remove_expired(self, now: datetime) -> None:
        with self._lock:
            self._hide_expired(now)
            self._evict_hidden()

    def list_rows(self) -> list[PersonRow]:
        """Return all rows in enrollment order."""
        return sorted(self.by_id.values())

    def find_row(self, name: str) -> PersonRow:
        """Return the row whose name or id is `name`, or raise IsofaceError."""
        name = normalize_text(name)
        row = self.by_name.get(name) or self.by_id.get(name)
        if row is None:
            raise IsofaceError(f"Nobody is enrolled as {name!r}; `isoface people` lists the names.")
        return row

    def find_for_enrollment(self, name: str) -> PersonRow | None:
        """Return the row with exactly this `name`, or None if the name is available."""
        if (row := self.by_name.get(name)) is None:
            self.require_distinct_name(name)
        return row

    def require_distinct_name(self, name: str, ignored_name: str | None = None) -> None:
        if conflicts := self._names_by_folded.get(fold_name(name), set()) - {ignored_name}:
            raise IsofaceError(
                f"The name {name!r} is taken: it differs from the enrolled {min(conflicts)!r} only "
                "in case, spacing or Unicode form; use that spelling, or choose another name."
            )

    def has_matching_dimensions(self, summary: Summary) -> bool:
        """Whether each embedding of `summary` has the dimension of its stream in the index."""
        with self._lock:
            return self._builder.has_matching_dimensions(summary)

    def get_cached_detail(self, person_id: str) -> Mapping[str, FloatArray] | None:
        with self._lock:
            if (detail := self._details.pop(person_id, None)) is not None:
                self._details[person_id] = detail
        return detail

    def cache_detail(self, person_id: str, detail: Mapping[str, FloatArray]) -> None:
        with self._lock:
            self._details[person_id] = detail
            if len(self._details) > DETAIL_CACHE_SIZE:
                del self._details[next(iter(self._details))]

    def _hide_expired(self, now: datetime) -> None:
        if not self._next_expiry or now < self._next_expiry:
            return
        if keys := [key for key, expires in self._expiries.items() if expires <= now]:
            self._hidden_keys.update(keys)
            self._builder.remove_people([self._by_key[key].person.person_id for key in keys])
            self._index = self._builder.create_snapshot()
            self._expiries = {k: expires for k, expires in self._expiries.items() if expires > now}
        self._next_expiry = min(self._expiries.values(), default=None)

    def _evict_hidden(self) -> None:
        while self._hidden_keys:
            self._remove_row(key := self._hidden_keys.pop())
            self.expired_keys.add(key)

    def _decode_summary(self, blob: bytes | None) -> Summary:
        return unpack_arrays(blob) if blob is not None and self._with_features else {}

    def _add_row(self, row: PersonRow) -> None:
        key, _, person = row
        self._by_key[key] = self.by_id[person.person_id] = self.by_name[person.name] = row
        self._names_by_folded.setdefault(fold_name(person.name), set()).add(person.name)
        self.expired_keys.discard(key)  # another process may have extended the expiry
        if person.expires:
            self._expiries[key] = person.expires
            self._next_expiry = min(person.expires, self._next_expiry or person.expires)

    def _remove_row(self, key: int, retain_detail: bool = False) -> str:
        person = self._by_key.pop(key).person
        del self.by_id[person.person_id], self.by_name[person.name]
        self._names_by_folded[folded := fold_name(person.name)].remove(person.name)
        if not self._names_by_folded[folded]:  # the folded name is personal data too
            del self._names_by_folded[folded]
        if not retain_detail:
            self._details.pop(person.person_id, None)
        self._expiries.pop(key, None)
        return person.person_id
