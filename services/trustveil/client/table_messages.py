"""Between the owner's messages and the typed results that `client.tables` returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, is_dataclass
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_origin, get_type_hints

from trustveil.common.progress import Progress
from trustveil.tables.records import LevelFigures, TrustLevel
from trustveil.wire.v1 import owner_pb2 as pb

if TYPE_CHECKING:
    import pyarrow as pa

Record = TypeVar("Record")
Request = TypeVar("Request", pb.AddTableRequest, pb.AppendRowsRequest)
_UPLOAD_ROWS = 2**18


@dataclass(frozen=True)
class Granted:
    level: TrustLevel
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Preview:
    truth: "pa.Table"
    """The first rows in the secret order, as they truly are."""
    copies: "dict[str, pa.Table]"
    """The same rows at each level, the most trusted first."""
    figures: tuple[LevelFigures, ...]
    notes: tuple[str, ...]

    def side_by_side(self) -> "pa.Table":
        """A line for each cell, with its text at each level. It holds no true value."""
        import pyarrow as pa

        places = [(row, name) for row in range(len(self.truth)) for name in self.truth.column_names]
        columns = [[row + 1 for row, _ in places], [name for _, name in places]]
        for copy in self.copies.values():
            columns.append([copy[name][row].cast(pa.string()).as_py() for row, name in places])
        return pa.table(columns, names=["row", "column", *self.copies])


def upload(
    kind: type[Request], header: pb.Upload, table: "pa.Table", progress: Progress
) -> Iterator[Request]:
    from trustveil.wire.table_streams import counted, encode

    header.rows = len(table)
    yield kind(header=header)
    batches = counted(table.to_reader(_UPLOAD_ROWS), "Sending", len(table), progress)
    yield from (kind(data=data) for data in encode(batches))


def last_answer(answers: Iterable[Any], progress: Progress) -> Any:
    """The last answer of a stream, after its progress reports."""
    for answer in answers:
        if answer.HasField("progress"):
            progress(answer.progress.stage, answer.progress.done, answer.progress.total)
    return answer


def record_of(kind: type[Record], message: Any) -> Record:
    """A message as the dataclass that has its field names."""
    shape: Any = kind
    if get_origin(shape) is tuple:
        message = tuple(record_of(get_args(shape)[0], item) for item in message)
    elif is_dataclass(shape):
        kinds = get_type_hints(shape).items()
        message = kind(**{name: record_of(inner, getattr(message, name)) for name, inner in kinds})
    record: Record = message
    return record
