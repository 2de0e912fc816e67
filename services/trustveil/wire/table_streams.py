"""Tables on the wire: an Arrow IPC stream, cut into messages."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from trustveil.common.progress import Progress
from trustveil.errors import InvalidInput

_MESSAGE_BYTES = 2**20


def encode(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    """One or more batches as pieces of a stream. A batch is asked for only when it is due."""
    sink, writer = _Sink(), None
    for batch in batches:
        writer = writer or pa.ipc.new_stream(pa.PythonFile(sink, "w"), batch.schema)
        writer.write_batch(batch)
        yield from sink.drain()
    if writer:
        writer.close()
        yield from sink.drain()


def cut(content: bytes) -> Iterator[bytes]:
    """Other content that may be too large for one message."""
    return (content[at : at + _MESSAGE_BYTES] for at in range(0, len(content), _MESSAGE_BYTES))


def stream(pieces: Iterable[bytes]) -> pa.RecordBatchReader:
    """The batches of a stream, each checked, as its pieces arrive."""
    try:
        reader = pa.ipc.open_stream(pa.PythonFile(_Source(iter(pieces)), "r"))
    except (pa.ArrowException, OSError):
        raise _malformed() from None
    return pa.RecordBatchReader.from_batches(reader.schema, _checked(reader))


def counted(
    batches: pa.RecordBatchReader, stage: str, rows: int, progress: Progress
) -> pa.RecordBatchReader:
    """The same batches, reported as they pass."""

    def passing() -> Iterator[pa.RecordBatch]:
        done = 0
        for batch in batches:
            yield batch
            done += len(batch)
            progress(stage, done, rows)

    return pa.RecordBatchReader.from_batches(batches.schema, passing())


def _checked(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    try:
        for batch in reader:
            batch.validate(full=True)
            yield batch
    except (pa.ArrowException, OSError):
        raise _malformed() from None


def _malformed() -> InvalidInput:
    return InvalidInput("the rows are not a complete and valid Arrow IPC stream")


class _Sink(io.RawIOBase):
    """Gathers Arrow's buffers into messages, copying each byte once."""

    def __init__(self) -> None:
        self._messages: list[list[memoryview]] = []
        self._room = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        size = len(rest)
        while rest:
            if not self._room:
                self._messages.append([])
                self._room = _MESSAGE_BYTES
            part, rest = rest[: self._room], rest[self._room :]
            self._messages[-1].append(part)
            self._room -= len(part)
        return size

    def drain(self) -> Iterator[bytes]:
        messages, self._messages, self._room = self._messages, [], 0
        return (b"".join(parts) for parts in messages)


class _Source(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        parts = []
        while size:
            if not self._rest:
                if (piece := next(self._pieces, None)) is None:
                    break
                self._rest = memoryview(piece)
            parts.append(self._rest[:size])
            self._rest, size = self._rest[size:], size - len(parts[-1])
        return b"".join(parts)
