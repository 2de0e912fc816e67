"""A user's file as bytes, as text or as TOML."""

import codecs
import gzip
import lzma
import tomllib
import zipfile
import zlib
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from trustveil.common.ids import plain_text
from trustveil.errors import InvalidInput, LimitExceeded, NotFound

MAX_BYTES = 2_000_000_000
"""After unpacking. Below 2 GiB, so that a column's text fits one Arrow array."""
MAX_TEXT_BYTES = 16_000_000
"""For policies, settings and other files that people type."""
ARCHIVE_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

_CHUNK_BYTES = 1 << 24


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """The file's content, unpacked if it is a .gz or a .zip of one file."""
    suffix = path.suffix.lower()
    try:
        require_size(path, path.stat().st_size, limit)
        if suffix == ".zip":
            return _only_member(path, limit)
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as stream:
            # One read up to the limit would reserve that much memory, however small the file.
            chunks = iter(partial(stream.read, _CHUNK_BYTES), b"")
            content = b"".join(islice(chunks, limit // _CHUNK_BYTES + 1))
    except FileNotFoundError:
        raise NotFound(f"{path}: no such file") from None
    except ARCHIVE_ERRORS as error:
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


def decode(content: bytes, path: Path, encoding: str | None = None, remedy: str = "") -> str:
    """Text with composed accents, plain spaces and "\\n" line ends (R22)."""
    name = encoding or "UTF-8"
    try:
        text = content.decode(name)
    except LookupError:
        raise InvalidInput(f"{name!r} is not the name of an encoding", remedy) from None
    except UnicodeDecodeError as error:
        line = len(f"{content[: error.start].decode(name, 'replace')}.".splitlines())
        raise InvalidInput(
            f"{path}, line {line}: the byte 0x{content[error.start]:02X} is not text in {name}"
            + ("" if remedy else "; save the file as UTF-8"),
            remedy,
        ) from None
    if "\0" in text[:8]:
        raise InvalidInput(f"{path}, line 1: a zero byte is not text in {name}", remedy)
    if content.startswith(codecs.BOM_UTF8) and not codecs.lookup(name).name.startswith("utf-8"):
        raise InvalidInput(f"{path} is marked as UTF-8, so it is not text in {name}", remedy)
    text = plain_text(text.removeprefix("\N{BYTE ORDER MARK}"))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: Path) -> str:
    return decode(read_bytes(path, MAX_TEXT_BYTES), path)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}") from None
