"""Checksums that catch accidental damage. They are no defence against someone who can write."""

from pathlib import Path

from xxhash import xxh3_64_digest

from trustveil.storage.faults import damaged

CHECKSUM_BYTES = 8


def with_checksum(content: bytes) -> bytes:
    return content + xxh3_64_digest(content)


def without_checksum(stored: bytes, source: Path) -> bytes:
    content = stored[:-CHECKSUM_BYTES]
    if xxh3_64_digest(content) != stored[-CHECKSUM_BYTES:]:
        raise damaged(source, "a stored value does not match its checksum")
    return content
