"""Validation of user-supplied person metadata: name, consent note and expiry."""

import unicodedata
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from isoface.errors import IsofaceError
from isoface.types import Expiry, Person

MAX_NAME_LENGTH = 200
MAX_CONSENT_LENGTH = 2000

_CONTROL_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
# These reorder the text that follows a name. Joiners, which many scripts need, are allowed.
_DIRECTION_CONTROLS = set("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def normalize_text(text: str, field_name: str = "name") -> str:
    if not isinstance(text, str):
        raise IsofaceError(
            f"The {field_name} cannot be of type {type(text).__name__}; give a string."
        )
    return unicodedata.normalize("NFC", text).strip()


def clean_name(name: str) -> str:
    """Return `name` NFC-normalized and trimmed. Raise IsofaceError if it is invalid."""
    name = _clean_line(name, "name", MAX_NAME_LENGTH)
    if all(unicodedata.category(character) in {"Cf", "Zs"} for character in name):
        raise IsofaceError("The name is empty; use at least one visible character.")
    return name


def fold_name(name: str) -> str:
    """Return a key that ignores case, spacing, invisible characters and Unicode form."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).casefold())
    return "".join(c for c in folded if unicodedata.category(c) not in {"Cf", "Zs"})


def clean_consent(consent: str | None) -> str | None:
    """Return `consent` normalized and trimmed, or None if it is blank."""
    return _clean_line(consent or "", "consent note", MAX_CONSENT_LENGTH) or None


def clean_expiry(expires: Expiry, now: datetime) -> Expiry:
    """Return `expires` in UTC. A naive datetime is interpreted as local time."""
    if expires is None or expires == "never":
        return expires
    if not isinstance(expires, datetime):
        raise IsofaceError(
            f"The expiry cannot be {expires!r}; pass a datetime.datetime or 'never'."
        )
    if convert_to_utc(expires) <= now:
        raise IsofaceError(f"The expiry {expires} has already passed; specify a future time.")
    return convert_to_utc(expires)


@dataclass(frozen=True)
class MetadataUpdate:
    """A change to a person's consent note and expiry. None keeps the stored value."""

    consent: str | None = None
    expires: Expiry = None
    clear_consent: bool = False

    def validate_at(self, now: datetime) -> "MetadataUpdate":
        """Validate against the time `now`, and return a copy with normalized values."""
        consent = clean_consent(self.consent)
        if consent and self.clear_consent:
            raise IsofaceError("consent and clear_consent are mutually exclusive; pass only one.")
        return MetadataUpdate(consent, clean_expiry(self.expires, now), self.clear_consent)

    def apply_to(self, person: Person) -> Person:
        return replace(
            person,
            consent=None if self.clear_consent else self.consent or person.consent,
            expires=None if isinstance(self.expires, str) else self.expires or person.expires,
        )


@dataclass(frozen=True)
class EnrollmentOptions:
    metadata: MetadataUpdate = MetadataUpdate()
    force: bool = False  # store a face even if it matches another person, as for twins


def convert_to_utc(timestamp: datetime) -> datetime:
    try:
        return timestamp.astimezone(timezone.utc)
    except (OverflowError, ValueError) as error:
        raise IsofaceError(
            f"The time {timestamp} is out of range; specify one closer to the present."
        ) from error


def _clean_line(text: str, field_name: str, max_length: int) -> str:
    text = normalize_text(text, field_name)
    if len(text) > max_length:
        raise IsofaceError(
            f"The {field_name} has {len(text)} characters; shorten it to {max_length}."
        )
    for character in text:
        if unicodedata.category(character) in _CONTROL_CATEGORIES or (
            character in _DIRECTION_CONTROLS
        ):
            raise IsofaceError(
                f"The {field_name} contains the control character U+{ord(character):04X}; "
                "use one line of plain text."
            )
    return text
