"""SHA-256 digests of files and of cache keys."""

import hashlib
from pathlib import Path


def hash_values(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def hash_content(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
