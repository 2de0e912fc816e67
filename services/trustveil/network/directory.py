"""One party's copy of the documents that only the network's CA can change."""

import json
import threading
import zlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from trustveil.errors import InvalidInput, LimitExceeded, StorageFault
from trustveil.network.catalogue import Catalogue
from trustveil.network.certificates import Issuer, is_signed_by
from trustveil.network.renewals import Renewals
from trustveil.network.roster import ROLES_WITHOUT_CATALOGUE, Role, Roster
from trustveil.storage.atomic import write_atomic
from trustveil.storage.faults import clear_fault, damaged, missing

MAX_DOCUMENT_BYTES = 15 * 2**20
Document = TypeVar("Document", Roster, Catalogue, Renewals)
_TRAILER_FIELDS = {"attributes", "public"}
"""Members on 0.1.0 refuse these fields, but read only a document's first zlib stream."""


def seal(document: Roster | Catalogue | Renewals, issuer: Issuer) -> bytes:
    """A line with the signature in hexadecimal, then the document as two zlib streams of JSON."""
    name = _file_name(type(document))
    parts = (
        document.model_dump_json(exclude=_TRAILER_FIELDS),
        document.model_dump_json(include=_TRAILER_FIELDS),
    )
    content = b"".join(zlib.compress(part.encode()) for part in parts)
    if len(content) > MAX_DOCUMENT_BYTES:
        raise LimitExceeded(
            f"the {name} would be over {MAX_DOCUMENT_BYTES >> 20} MiB compressed; shorten its "
            "ids, titles or attributes"
        )
    return issuer.sign(name.encode() + content).hex().encode() + b"\n" + content


class Directory:
    def __init__(self, folder: Path, network_ca: str, role: Role | None = None) -> None:
        self._folder = folder
        self.network_ca = network_ca
        self.keeps_catalogue = role not in ROLES_WITHOUT_CATALOGUE
        self._lock = threading.Lock()
        self._listeners: list[Callable[[], object]] = []
        if not self.keeps_catalogue and self._path(Catalogue).exists():
            self._path(Catalogue).unlink()  # 0.1.0 gave one to every member.

    @cached_property
    def roster(self) -> Roster:
        return self._load(Roster)

    @cached_property
    def catalogue(self) -> Catalogue:
        return self._load(Catalogue)

    @cached_property
    def renewals(self) -> Renewals:
        return self._load(Renewals)

    def verify(self) -> None:
        """Raise a fault that names any document that is damaged, or that should be here."""
        if not self.roster.version:
            raise missing(self._path(Roster))
        if self.keeps_catalogue and not self.catalogue.version:
            raise missing(self._path(Catalogue))
        _ = self.renewals

    def sealed(self, kind: type[Document]) -> bytes:
        return self._path(kind).read_bytes() if self._path(kind).exists() else b""

    def on_change(self, listener: Callable[[], object]) -> None:
        self._listeners.append(listener)

    def accept(self, roster: bytes = b"", catalogue: bytes = b"", renewals: bytes = b"") -> None:
        """Keep each sealed document that is genuine and newer than the one held."""
        with self._lock:
            held = (self.roster.version, self.catalogue.version)
            self.roster = self._newer(self.roster, roster)
            self.renewals = self._newer(self.renewals, renewals)
            if self.keeps_catalogue:
                self.catalogue = self._newer(self.catalogue, catalogue)
            changed = held != (self.roster.version, self.catalogue.version)
        if changed:
            for listener in self._listeners:
                listener()

    def copy_from(self, other: "Directory") -> None:
        self.accept(other.sealed(Roster), other.sealed(Catalogue), other.sealed(Renewals))

    def discard_damaged(self) -> None:
        """Make room for good copies, such as an invite's."""
        for kind in (Roster, Catalogue, Renewals):
            try:
                getattr(self, _file_name(kind))
            except StorageFault:
                self._path(kind).unlink()
                clear_fault(self._path(kind))

    def _newer(self, held: Document, sealed: bytes) -> Document:
        if not sealed:
            return held
        offered = self._open(type(held), sealed)
        if offered.version <= held.version:
            return held
        write_atomic(self._path(type(held)), sealed)
        return offered

    def _load(self, kind: type[Document]) -> Document:
        if not self._path(kind).exists():
            return kind(version=0)
        try:
            return self._open(kind, self.sealed(kind))
        except InvalidInput:
            raise damaged(self._path(kind), "it does not match the CA's signature") from None

    def _open(self, kind: type[Document], sealed: bytes) -> Document:
        name = _file_name(kind)
        first_line, _, content = sealed.partition(b"\n")
        try:
            signature = bytes.fromhex(first_line.decode())
        except ValueError:
            signature = b""
        if not is_signed_by(name.encode() + content, signature, self.network_ca):
            raise InvalidInput(f"the {name} was not signed by this network's CA")
        fields: dict[str, object] = {}
        while content:
            stream = zlib.decompressobj()
            fields |= json.loads(stream.decompress(content))
            content = stream.unused_data
        return kind.from_json(json.dumps(fields).encode(), f"the {name}")

    def _path(self, kind: type[Roster | Catalogue | Renewals]) -> Path:
        return self._folder / _file_name(kind)


def _file_name(kind: type[Roster | Catalogue | Renewals]) -> str:
    return kind.__name__.lower()
