"""One party's copy of the roster and the catalogue, which only the network's CA can change."""

import threading
import zlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from trustveil.errors import InvalidInput, LimitExceeded
from trustveil.network.catalogue import Catalogue
from trustveil.network.certificates import Issuer, is_signed_by
from trustveil.network.roster import Roster
from trustveil.storage.atomic import write_atomic

MAX_DOCUMENT_BYTES = 15 * 2**20
Document = TypeVar("Document", Roster, Catalogue)


def seal(document: Roster | Catalogue, issuer: Issuer) -> bytes:
    """A line with the signature in hexadecimal, then the document as zlib-compressed JSON."""
    content = zlib.compress(document.model_dump_json().encode())
    if len(content) > MAX_DOCUMENT_BYTES:
        raise LimitExceeded(
            f"the {_file_name(type(document))} would be over {MAX_DOCUMENT_BYTES >> 20} MiB "
            "compressed; shorten its ids or titles"
        )
    signature = issuer.sign(_file_name(type(document)).encode() + content)
    return signature.hex().encode() + b"\n" + content


class Directory:
    def __init__(self, folder: Path, network_ca: str) -> None:
        self._folder = folder
        self.network_ca = network_ca
        self._lock = threading.Lock()
        self._listeners: list[Callable[[], object]] = []

    @cached_property
    def roster(self) -> Roster:
        return self._load(Roster)

    @cached_property
    def catalogue(self) -> Catalogue:
        return self._load(Catalogue)

    def sealed(self, kind: type[Document]) -> bytes:
        path = self._folder / _file_name(kind)
        return path.read_bytes() if path.exists() else b""

    def on_change(self, listener: Callable[[], object]) -> None:
        self._listeners.append(listener)

    def accept(self, roster: bytes = b"", catalogue: bytes = b"") -> None:
        """Keep each sealed document that is genuine and newer than the one held."""
        with self._lock:
            held = (self.roster.version, self.catalogue.version)
            self.roster = self._newer(self.roster, roster)
            self.catalogue = self._newer(self.catalogue, catalogue)
            changed = held != (self.roster.version, self.catalogue.version)
        if changed:
            for listener in self._listeners:
                listener()

    def copy_from(self, other: "Directory") -> None:
        self.accept(other.sealed(Roster), other.sealed(Catalogue))

    def _newer(self, held: Document, sealed: bytes) -> Document:
        if not sealed:
            return held
        offered = self._open(type(held), sealed)
        if offered.version <= held.version:
            return held
        write_atomic(self._folder / _file_name(type(held)), sealed)
        return offered

    def _load(self, kind: type[Document]) -> Document:
        sealed = self.sealed(kind)
        return self._open(kind, sealed) if sealed else kind(version=0)

    def _open(self, kind: type[Document], sealed: bytes) -> Document:
        name = _file_name(kind)
        first_line, _, content = sealed.partition(b"\n")
        try:
            signature = bytes.fromhex(first_line.decode())
        except ValueError:
            signature = b""
        if not is_signed_by(name.encode() + content, signature, self.network_ca):
            raise InvalidInput(f"the {name} was not signed by this network's CA")
        return kind.from_json(zlib.decompress(content), f"the {name}")


def _file_name(kind: type[Roster | Catalogue]) -> str:
    return kind.__name__.lower()
