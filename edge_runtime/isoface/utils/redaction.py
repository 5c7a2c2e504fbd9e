"""Removes the credentials in camera URLs from messages."""

import re


def redact_credentials(text: str) -> str:
    """Mask each URL's user, password and query, and values such as `password=...`."""
    text = re.sub(r"(?i)((?:pass\w*|pwd?|token)=)[^\s&]+", r"\1***", text)
    text = re.sub(r"(\w:/+|//).*@", r"\1***@", text)  # passwords may contain spaces, / and @
    return re.sub(r"(://[^\s?]*\?)\S+", r"\1***", text)
