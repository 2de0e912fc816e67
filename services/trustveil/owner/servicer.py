"""The owner's RPCs: messages in, one call to the releases or the ingestion, messages out."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa
from google.protobuf.message import Message
from pydantic import TypeAdapter, ValidationError

from trustveil.common.progress import Progress
from trustveil.errors import InvalidInput, LimitExceeded, TrustveilError
from trustveil.network.certificates import Holder
from trustveil.network.roster import Role
from trustveil.owner import inspection
from trustveil.owner.extracts import ErasureRequest
from trustveil.owner.ingestion import Extract, Ingestion, Receive
from trustveil.owner.ledger import Ledger, LedgerContext
from trustveil.owner.releases import ReleaseService
from trustveil.runtime.server import Call, allow
from trustveil.tables.manifest_fields import Manifest
from trustveil.tables.policy import Policy
from trustveil.transport.concurrency import with_progress
from trustveil.wire import table_streams
from trustveil.wire.v1 import common_pb2
from trustveil.wire.v1 import owner_pb2 as pb

MAX_UPLOAD_BYTES = 10**9
UploadParts: TypeAlias = Iterator[
    pb.AddTableRequest | pb.AppendRowsRequest | pb.RefreshTableRequest
]
_GRIDS = TypeAdapter(dict[str, list[list[str]]])
_OBJECT = TypeAdapter(dict[str, Any])
_MANIFEST = TypeAdapter(Manifest)


class OwnerServicer:
    def __init__(self, releases: ReleaseService, ingestion: Ingestion, ledger: Ledger) -> None:
        self._releases, self._ingestion, self._ledger = releases, ingestion, ledger

    @allow(Role.OPERATOR)
    def AddTable(self, parts: UploadParts, call: Call) -> Iterator[pb.AddTableResponse]:
        for part in _upload("add", self._ingestion.add, parts, call, "table"):
            yield pb.AddTableResponse(**part)

    @allow(Role.OPERATOR)
    def AppendRows(self, parts: UploadParts, call: Call) -> Iterator[pb.AppendRowsResponse]:
        for part in _upload("append", self._ingestion.append, parts, call, "table"):
            yield pb.AppendRowsResponse(**part)

    @allow(Role.OPERATOR)
    def RefreshTable(self, parts: UploadParts, call: Call) -> Iterator[pb.RefreshTableResponse]:
        for part in _upload("refresh", self._ingestion.refresh, parts, call, "report"):
            yield pb.RefreshTableResponse(**part)

    @allow(Role.OPERATOR)
    def ErasePeople(self, request: pb.ErasePeopleRequest, call: Call) -> pb.ErasePeopleResponse:
        context = LedgerContext("erase", request.table, call.caller.name)
        asked = ErasureRequest(request.keys, request.column, request.allow_unknown)
        report = self._ingestion.erase(context, asked, request.dry_run)
        return pb.ErasePeopleResponse(report=pb.EditionReport(**asdict(report)))

    @allow(Role.OPERATOR)
    def GetPolicy(self, request: pb.GetPolicyRequest, call: Call) -> pb.GetPolicyResponse:
        policy, text_columns = self._releases.reading_rules(request.table)
        return pb.GetPolicyResponse(
            policy=policy.model_dump_json(exclude_unset=True), text_columns=text_columns
        )

    @allow(Role.OPERATOR)
    def ListTables(self, request: pb.ListTablesRequest, call: Call) -> pb.ListTablesResponse:
        summaries = self._releases.summaries()
        return pb.ListTablesResponse(tables=[pb.TableSummary(**asdict(s)) for s in summaries])

    @allow(Role.OPERATOR)
    def PreviewTable(self, request: pb.PreviewTableRequest, call: Call) -> pb.PreviewTableResponse:
        shown = inspection.preview(self._releases, request.table, request.rows)
        levels = [
            pb.LevelPreview(figures=pb.LevelFigures(**asdict(figures)), data=_packed(rows))
            for figures, rows in shown.levels
        ]
        return pb.PreviewTableResponse(truth=_packed(shown.truth), levels=levels, notes=shown.notes)

    @allow(Role.OPERATOR)
    def AuditTable(
        self, request: pb.AuditTableRequest, call: Call
    ) -> Iterator[pb.AuditTableResponse]:
        for part in _answers(partial(inspection.audit, self._releases, request.table), "json"):
            yield pb.AuditTableResponse(**part)

    @allow(Role.OPERATOR)
    def ReportTable(
        self, request: pb.ReportTableRequest, call: Call
    ) -> Iterator[pb.ReportTableResponse]:
        from trustveil.owner.risk_report import risk_report

        for part in _answers(partial(risk_report, self._releases, request.table), "json"):
            yield pb.ReportTableResponse(**part)

    @allow(Role.OPERATOR)
    def GrantTable(self, request: pb.GrantTableRequest, call: Call) -> pb.GrantTableResponse:
        context = LedgerContext(
            "grant", request.table, call.caller.name, request.recipient, request.level
        )
        settings = {f.name: value for f, value in request.ListFields() if f.has_presence}
        granted = self._releases.grant(context, settings, request.check_only)
        return pb.GrantTableResponse(**asdict(granted))

    @allow(Role.OPERATOR)
    def WithdrawGrant(
        self, request: pb.WithdrawGrantRequest, call: Call
    ) -> pb.WithdrawGrantResponse:
        self._releases.withdraw(
            LedgerContext("withdraw", request.table, call.caller.name, request.recipient)
        )
        return pb.WithdrawGrantResponse()

    @allow(Role.OPERATOR)
    def ReadLedger(
        self, request: pb.ReadLedgerRequest, call: Call
    ) -> Iterator[pb.ReadLedgerResponse]:
        for page in self._ledger.pages(request.table):
            yield pb.ReadLedgerResponse(entries=[pb.LedgerEntry(**asdict(e)) for e in page])

    @allow(Role.OPERATOR)
    def RemoveTable(self, request: pb.RemoveTableRequest, call: Call) -> pb.RemoveTableResponse:
        self._ingestion.remove(LedgerContext("remove", request.table, call.caller.name))
        return pb.RemoveTableResponse()

    @allow(Role.RECIPIENT)
    def ListOffers(self, request: pb.ListOffersRequest, call: Call) -> pb.ListOffersResponse:
        granted = self._releases.granted_tables(call.caller.name)
        return pb.ListOffersResponse(offers=[pb.GrantedTable(**asdict(one)) for one in granted])

    @allow(Role.RECIPIENT)
    def FetchCopy(self, request: pb.FetchCopyRequest, call: Call) -> Iterator[pb.FetchCopyResponse]:
        manifest, pieces = self._releases.release(_fetching(request, call.caller))
        content = _MANIFEST.dump_json(manifest)
        yield pb.FetchCopyResponse(manifest=_outline(manifest, len(content)))
        for part in table_streams.cut(content):
            yield pb.FetchCopyResponse(manifest_json=part)
        for data in table_streams.encode(pieces):
            yield pb.FetchCopyResponse(data=data)

    def note_refusal(
        self, method: str, caller: Holder, request: Message | None, refusal: TrustveilError
    ) -> None:
        """Put in the ledger a caller whom the gate turned away, such as a revoked recipient."""
        if isinstance(request, pb.FetchCopyRequest):
            self._ledger.refuse(_fetching(request, caller), refusal)
        elif table := getattr(request, "table", ""):
            self._ledger.refuse(LedgerContext(method, table, caller.name), refusal)


def _upload(
    verb: str,
    take: Callable[[LedgerContext, Receive, Progress], Any],
    parts: UploadParts,
    call: Call,
    result_field: str,
) -> Iterator[dict[str, Any]]:
    first = next(parts, None)
    if first is None or not first.HasField("header"):
        raise InvalidInput("an upload begins with its header")
    header = first.header
    context = LedgerContext(verb, header.table, call.caller.name)
    receive = partial(_receive, header, parts, verb == "add")
    return _answers(partial(take, context, receive), result_field)


def _answers(work: Callable[[Progress], Any], result_field: str) -> Iterator[dict[str, Any]]:
    """The fields of each answer of a stream: reports of progress, and then the result."""
    for step in with_progress(work):
        if isinstance(step, common_pb2.Progress):
            yield {"progress": step}
        else:
            result = asdict(step)
            yield {result_field: json.dumps(result) if result_field == "json" else result}


def _receive(header: pb.Upload, parts: UploadParts, has_policy: bool) -> Extract:
    hierarchies = bytearray(header.hierarchies.encode())

    def data() -> Iterator[bytes]:
        total = 0
        for part in parts:
            piece, hierarchy = part.data, getattr(part, "hierarchies", b"")
            total += len(piece) + len(hierarchy)
            if total > MAX_UPLOAD_BYTES:
                raise LimitExceeded(
                    f"an upload may hold {MAX_UPLOAD_BYTES:,} bytes; add some rows, and append "
                    "the rest"
                )
            hierarchies.extend(hierarchy)
            yield piece

    rows = table_streams.stream(data()).read_all()
    if len(rows) != header.rows:
        raise InvalidInput(f"{len(rows):,} of {header.rows:,} rows arrived; try again")
    try:
        fields = _OBJECT.validate_json(header.policy) if has_policy else None
        grids = _GRIDS.validate_json(hierarchies or "{}")
    except ValidationError:
        raise InvalidInput(
            "`policy` must be a JSON object, and `hierarchies` one of rows of text"
        ) from None
    return Extract(
        rows,
        None if fields is None else Policy.parse(fields, "the policy"),
        grids,
        header.allow_overlap,
        header.dry_run,
        header.drop_changed,
        header.allow_loss,
    )


def _outline(manifest: Manifest, json_bytes: int) -> pb.Manifest:
    columns = [
        pb.ColumnNote(name=c.name, role=c.role, treatment=c.treatment, correction=c.correction)
        for c in manifest.columns
    ]
    return pb.Manifest(
        table=manifest.table,
        level=pb.TrustLevel(**asdict(manifest.level)),
        rows=manifest.rows,
        columns=columns,
        notes=manifest.notes,
        json_bytes=json_bytes,
    )


def _fetching(request: pb.FetchCopyRequest, caller: Holder) -> LedgerContext:
    return LedgerContext("fetch", request.table, caller.name, caller.name, request.level)


def _packed(rows: pa.RecordBatch) -> bytes:
    return b"".join(table_streams.encode([rows]))
