"""The blobs of one batch or table, by kind and level, as mappings that read them when asked."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from trustveil.errors import Conflict, StorageFault
from trustveil.storage.blobs import BlobStore, Content
from trustveil.storage.database import Database

PartName: TypeAlias = tuple[str, float]
"""A kind, and a level or another number that tells the parts of one kind apart."""
Files: TypeAlias = dict[PartName, str]
Key = TypeVar("Key")


class TableChanged(Conflict):
    """A later edition has replaced a file that a reader, who holds no lock, still needed."""


@dataclass(frozen=True)
class PartStore:
    """The blobs, and the list of them in the database. A blob counts once it is in that list."""

    database: Database
    blobs: BlobStore

    def read(self, file: str) -> Any:
        try:
            return self.blobs.get(file)
        except StorageFault:
            if self.is_listed(file):
                raise
        self.blobs.discard([file])
        raise TableChanged("the table got a new edition while it was being read; try again")

    def is_listed(self, file: str) -> bool:
        return bool(self.database.query("SELECT 1 FROM parts WHERE file = ?", [file]))

    @contextmanager
    def staging(self) -> Iterator[Callable[[Mapping[PartName, Content]], Files]]:
        """Gives a function that writes parts. Any that are not listed by the end are deleted."""
        written: list[str] = []

        def write(parts: Mapping[PartName, Content]) -> Files:
            files = {}
            for name, content in parts.items():
                files[name] = self.blobs.put(content)
                written.append(files[name])
            return files

        try:
            yield write
        finally:
            self.blobs.discard(file for file in written if not self.is_listed(file))

    def list(self, table: int, batch: int, files: Files) -> None:
        with self.database.transaction() as sql:
            rows = [(table, batch, *name, file) for name, file in files.items()]
            sql.executemany("INSERT INTO parts VALUES (?, ?, ?, ?, ?)", rows)

    def delete(self, table: int, condition: str, *values: object) -> None:
        """Take parts off the list now, and off the disk once that is committed."""
        with self.database.transaction() as sql:
            statement = f"DELETE FROM parts WHERE table_id = ? AND ({condition}) RETURNING file"
            if files := sql.execute(statement, (table, *values)).fetchall():
                self.database.after_commit(lambda: self.blobs.discard(file for (file,) in files))


class Parts(MutableMapping[PartName, Any]):
    """An entry is on disk once it is set, and cannot be set twice: it may be a secret draw."""

    def __init__(self, store: PartStore, table: int, batch: int, files: Files) -> None:
        self._store, self._place, self._files = store, (table, batch), files
        self._read: dict[PartName, Any] = {}

    def __getitem__(self, name: PartName) -> Any:
        if name not in self._read:
            self._read[name] = self._store.read(self._files[name])
        return self._read[name]

    def __setitem__(self, name: PartName, content: Content) -> None:
        self.store_together({name: content})

    def store_together(self, parts: Mapping[PartName, Content]) -> None:
        with self._store.staging() as write:
            files = write(parts)
            self._store.list(*self._place, files)
        self._files |= files

    def __delitem__(self, name: PartName) -> None:
        raise TypeError("a draw is never deleted: a second one could be averaged with it")

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[PartName]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


class PartsView(MutableMapping[Key, Any], Generic[Key]):
    """Some of a set of parts, under other keys. `key_of` gives None for the rest."""

    def __init__(
        self,
        parts: Parts,
        name_of: Callable[[Key], PartName],
        key_of: Callable[[str, float], Key | None],
    ) -> None:
        self._parts, self._name_of, self._key_of = parts, name_of, key_of

    def __getitem__(self, key: Key) -> Any:
        return self._parts[self._name_of(key)]

    def __setitem__(self, key: Key, content: Content) -> None:
        self._parts[self._name_of(key)] = content

    def __delitem__(self, key: Key) -> None:
        del self._parts[self._name_of(key)]

    def __contains__(self, key: Any) -> bool:
        return self._name_of(key) in self._parts

    def __iter__(self) -> Iterator[Key]:
        keys = (self._key_of(*name) for name in self._parts)
        return (key for key in keys if key is not None)

    def __len__(self) -> int:
        return sum(1 for _ in self)
