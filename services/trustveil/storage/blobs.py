"""Bulk data: files that are written once, and checked and mapped to be read.

A file counts only once the database names it, and it is synced before that. A crash can therefore
leave a file that nothing names, which `sweep` deletes, but never a name without its file. A name
is a random part and the checksum of the content, as in `9f86…-41c2…`.
"""

import mmap
import os
import secrets
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from xxhash import xxh3_64, xxh3_64_hexdigest

from trustveil.storage.atomic import make_private_folder, replacing, sync
from trustveil.storage.faults import clear_fault, damaged, missing, naming_faults

if TYPE_CHECKING:
    import pyarrow as pa

Content: TypeAlias = "pa.Table | NDArray[Any] | Mapping[str, NDArray[Any]]"
_ARROW = b"ARROW1"


class BlobStore:
    def __init__(self, folder: Path) -> None:
        self._folder = make_private_folder(folder)

    def put(self, content: Content) -> str:
        """Store a table, an array or named arrays durably, and give the name to keep."""
        file_name = secrets.token_hex(16)
        with replacing(self._folder / file_name) as draft, draft.open("wb") as file:
            if isinstance(content, np.ndarray):
                np.save(file, content, allow_pickle=False)
            elif isinstance(content, Mapping):
                np.savez(file, allow_pickle=False, **content)
            else:
                import pyarrow as pa

                with pa.ipc.new_file(file, content.schema) as writer:
                    writer.write_table(content)
        return self.adopt(file_name)

    def adopt(self, file_name: str) -> str:
        """The name, with its checksum, of a file as it is now."""
        return f"{file_name}-{file_checksum(self._folder / file_name)}"

    def get(self, name: str) -> Content:
        """The checked content. It is mapped, so it holds no file open and outlives its file."""
        import pyarrow as pa

        path = blob_path(self._folder, name)
        try:
            with naming_faults(path), pa.memory_map(str(path)) as file:
                content = file.read_buffer()
        except FileNotFoundError:
            raise missing(path) from None
        _require_checksum(path, name, xxh3_64_hexdigest(memoryview(content)))
        source: Any = pa.BufferReader(content)
        start = content[: min(len(content), len(_ARROW))].to_pybytes()
        if start == _ARROW:
            return pa.ipc.open_file(source).read_all()
        if start != npy.MAGIC_PREFIX:
            with np.load(source) as archive:
                return dict(archive)
        version = npy.read_magic(source)
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, by_column, kind = read_header(source)
        cells = np.frombuffer(memoryview(content), kind, offset=source.tell())
        cells.flags.writeable = False
        return cells.reshape(shape, order="F" if by_column else "C")

    def verify(self, name: str) -> Path:
        return verify_blob(self._folder, name)

    def discard(self, names: Iterable[str]) -> None:
        for name in (names := list(names)):
            path = blob_path(self._folder, name)
            path.unlink(missing_ok=True)
            clear_fault(path)
        if names:
            sync(self._folder)

    def sweep(self, kept: Set[str]) -> None:
        """Delete every other file. Nothing may be writing meanwhile.

        If a kept file is missing, the list may be another state's, so nothing is deleted.
        """
        present = set(self._folder.iterdir())
        wanted = {blob_path(self._folder, name) for name in kept}
        for path in present - wanted if wanted <= present else ():
            path.unlink()


def blob_path(folder: Path, name: str) -> Path:
    return folder / name.partition("-")[0]


def verify_blob(folder: Path, name: str) -> Path:
    path = blob_path(folder, name)
    _require_checksum(path, name, file_checksum(path))
    return path


def _require_checksum(path: Path, name: str, checksum: str) -> None:
    if checksum != name.partition("-")[2]:
        raise damaged(path, "it does not match its checksum")
    clear_fault(path)


def file_checksum(path: Path) -> str:
    if not path.is_file():
        raise missing(path)
    with naming_faults(path), path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:
            return xxh3_64().hexdigest()
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return xxh3_64_hexdigest(content)
