"""A user's file as bytes, as text or as TOML."""

import gzip
import lzma
import tomllib
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

from trustveil.common.validation import plain_text
from trustveil.errors import InvalidInput, LimitExceeded, NotFound

MAX_BYTES = 2_000_000_000
"""After unpacking. Below 2 GiB, so that a column's text fits one Arrow array."""
MAX_TEXT_BYTES = 16_000_000
"""For policies, settings and other files that people type."""

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
"""Among any more, short files are guessed wrong."""


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """The file's content, unpacked if it is a .gz or a .zip of one file."""
    suffix = path.suffix.lower()
    try:
        require_size(path, path.stat().st_size, limit)
        if suffix == ".zip":
            return _only_member(path, limit)
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as stream:
            content = stream.read(limit + 1)
    except FileNotFoundError:
        raise NotFound(f"{path}: no such file") from None
    except (
        OSError,
        EOFError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
    ) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidInput(f"{path} cannot be read: {cause}") from None
    require_size(path, len(content), limit)
    return content


def require_size(path: Path, size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise LimitExceeded(f"{path} holds more than the limit of {limit // 10**6:,} MB; split it")


def _only_member(path: Path, limit: int) -> bytes:
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
        ]
        if len(members) != 1:
            raise InvalidInput(f"{path} holds {len(members)} files; unpack it and name one of them")
        require_size(path, members[0].file_size, limit)
        return archive.read(members[0])


def decode(content: bytes, path: Path, encoding: str | None = None) -> str:
    """Text with composed accents, plain spaces and "\\n" line ends."""
    import chardet

    name = (
        encoding
        or chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)[
            "encoding"
        ]
    )
    try:
        text = content.decode(name or "utf-8")
    except (UnicodeError, LookupError):
        raise InvalidInput(
            f"{path} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}; "
            "save it as UTF-8, or name its encoding with --encoding"
        ) from None
    text = plain_text(text.removeprefix("\N{BYTE ORDER MARK}"))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: Path) -> str:
    return decode(read_bytes(path, MAX_TEXT_BYTES), path)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}") from None
