"""Between the owner's messages and the typed results that `client.tables` returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, is_dataclass
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_origin, get_type_hints

from trustveil.common.progress import Progress
from trustveil.errors import Conflict
from trustveil.tables.manifest_fields import Manifest
from trustveil.tables.records import LevelFigures
from trustveil.wire.v1 import owner_pb2 as pb

if TYPE_CHECKING:
    import pyarrow as pa

Record = TypeVar("Record")
Request = TypeVar("Request", pb.AddTableRequest, pb.AppendRowsRequest, pb.RefreshTableRequest)
_UPLOAD_ROWS = 2**18


@dataclass(frozen=True)
class Preview:
    truth: "pa.Table"
    """The first rows in the secret order, as they truly are."""
    copies: "dict[str, pa.Table]"
    """The same rows at each level, the most trusted first. A synthetic level has its own."""
    figures: tuple[LevelFigures, ...]
    notes: tuple[str, ...]

    def side_by_side(self) -> "pa.Table":
        """A line for each cell, with its text at each level. It holds no true value."""
        import pyarrow as pa

        places = [(row, name) for row in range(len(self.truth)) for name in self.truth.column_names]
        columns = [[row + 1 for row, _ in places], [name for _, name in places]]
        for copy in self.copies.values():
            texts = {name: copy[name].cast(pa.string()).to_pylist() for name in copy.column_names}
            columns.append([_at(texts.get(name, []), row) for row, name in places])
        return pa.table(columns, names=["row", "column", *self.copies])


def upload(
    kind: type[Request],
    header: pb.Upload,
    table: "pa.Table",
    progress: Progress,
    first: Iterable[Request] = (),
) -> Iterator[Request]:
    from trustveil.wire.table_streams import counted, encode

    header.rows = len(table)
    yield kind(header=header)
    yield from first
    batches = counted(table.to_reader(_UPLOAD_ROWS), "Sending", len(table), progress)
    yield from (kind(data=data) for data in encode(batches))


def manifest_of(answers: Iterator[pb.FetchCopyResponse]) -> Manifest:
    """From the first answers of a fetch."""
    from pydantic import TypeAdapter

    first = next(answers).manifest
    if not first.json_bytes:
        raise Conflict("the owner of this table runs Trustveil 0.1.0, and must upgrade")
    content = bytearray()
    while len(content) < first.json_bytes:
        content += next(answers).manifest_json
    return TypeAdapter(Manifest).validate_json(content)


def last_answer(answers: Iterable[Any], progress: Progress) -> Any:
    """The last answer of a stream, after its progress reports."""
    for answer in answers:
        if answer.HasField("progress"):
            progress(answer.progress.stage, answer.progress.done, answer.progress.total)
    return answer


def record_of(kind: type[Record], message: Any) -> Record:
    """A message as the dataclass that has its field names. An absent field keeps its default."""
    shape: Any = kind
    if get_origin(shape) is tuple:
        message = tuple(record_of(get_args(shape)[0], item) for item in message)
    elif is_dataclass(shape):
        described = message.DESCRIPTOR.fields_by_name
        given = {
            name: record_of(inner, getattr(message, name))
            for name, inner in get_type_hints(shape).items()
            if name in described and (not described[name].has_presence or message.HasField(name))
        }
        message = kind(**given)
    record: Record = message
    return record


def _at(cells: list[Any], row: int) -> Any:
    return cells[row] if row < len(cells) else None
