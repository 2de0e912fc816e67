"""The owner's RPCs: messages in, calls to the desk and the intake, messages out."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any, TypeAlias

import pyarrow as pa
from google.protobuf.message import Message
from pydantic import TypeAdapter, ValidationError

from trustveil.common.progress import Progress
from trustveil.errors import InvalidInput, LimitExceeded, TrustveilError
from trustveil.network.certificates import Holder
from trustveil.network.roster import Role
from trustveil.owner import inspection
from trustveil.owner.ingestion import Ingestion
from trustveil.owner.ledger import LedgerContext
from trustveil.owner.releases import ReleaseService
from trustveil.runtime.server import Call, allow
from trustveil.tables.cells import value_type, whole
from trustveil.tables.policy import Policy
from trustveil.tables.records import TableSummary
from trustveil.transport.concurrency import with_progress
from trustveil.wire import table_streams
from trustveil.wire.v1 import common_pb2
from trustveil.wire.v1 import owner_pb2 as pb

MAX_UPLOAD_BYTES = 10**9
Parts: TypeAlias = Iterator[pb.AddTableRequest] | Iterator[pb.AppendRowsRequest]
_GRIDS = TypeAdapter(dict[str, list[list[str]]])
_OBJECT = TypeAdapter(dict[str, Any])


class OwnerServicer:
    def __init__(self, releases: ReleaseService) -> None:
        self._releases = releases
        self._ingestion = Ingestion(releases)

    @allow(Role.OPERATOR)
    def AddTable(
        self, parts: Iterator[pb.AddTableRequest], call: Call
    ) -> Iterator[pb.AddTableResponse]:
        def add(
            act: LedgerContext, header: pb.Upload, rows: pa.Table, progress: Progress
        ) -> TableSummary:
            try:
                policy = Policy.parse(_OBJECT.validate_json(header.policy), "the policy")
                grids = _GRIDS.validate_json(header.hierarchies or "{}")
            except ValidationError:
                raise InvalidInput(
                    "`policy` must be a JSON object, and `hierarchies` one of rows of text"
                ) from None
            return self._ingestion.add(act, rows, policy, grids, header.allow_overlap, progress)

        return (pb.AddTableResponse(**part) for part in self._upload("add", parts, call, add))

    @allow(Role.OPERATOR)
    def AppendRows(
        self, parts: Iterator[pb.AppendRowsRequest], call: Call
    ) -> Iterator[pb.AppendRowsResponse]:
        def append(
            act: LedgerContext, header: pb.Upload, rows: pa.Table, progress: Progress
        ) -> TableSummary:
            return self._ingestion.append(act, rows, header.allow_overlap, progress)

        answers = self._upload("append", parts, call, append)
        return (pb.AppendRowsResponse(**part) for part in answers)

    @allow(Role.OPERATOR)
    def GetPolicy(self, request: pb.GetPolicyRequest, call: Call) -> pb.GetPolicyResponse:
        store = self._releases.store
        with store.lock(request.table):
            table = store.get(request.table)
            truth = store.open(table).batches[0].truth
        return pb.GetPolicyResponse(
            policy=table.policy.model_dump_json(exclude_unset=True),
            text_columns=[
                name for name in truth.column_names if value_type(whole(truth, name)) == pa.string()
            ],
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
        for step in with_progress(
            lambda report: inspection.audit(self._releases, request.table, report)
        ):
            if isinstance(step, common_pb2.Progress):
                yield pb.AuditTableResponse(progress=step)
            else:
                yield pb.AuditTableResponse(json=json.dumps(asdict(step)))

    @allow(Role.OPERATOR)
    def GrantTable(self, request: pb.GrantTableRequest, call: Call) -> pb.GrantTableResponse:
        act = LedgerContext(
            "grant", request.table, call.caller.name, request.recipient, request.level
        )
        settings = {f.name: value for f, value in request.ListFields() if f.has_presence}
        level, notes = self._releases.grant(act, settings)
        return pb.GrantTableResponse(level=pb.TrustLevel(**asdict(level)), notes=notes)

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
        for page in self._releases.ledger.pages(request.table):
            yield pb.ReadLedgerResponse(entries=[pb.LedgerEntry(**asdict(e)) for e in page])

    @allow(Role.OPERATOR)
    def RemoveTable(self, request: pb.RemoveTableRequest, call: Call) -> pb.RemoveTableResponse:
        self._ingestion.remove(LedgerContext("remove", request.table, call.caller.name))
        return pb.RemoveTableResponse()

    @allow(Role.RECIPIENT)
    def ListOffers(self, request: pb.ListOffersRequest, call: Call) -> pb.ListOffersResponse:
        offers = self._releases.offers(call.caller.name)
        return pb.ListOffersResponse(offers=[pb.Offer(**asdict(offer)) for offer in offers])

    @allow(Role.RECIPIENT)
    def FetchCopy(self, request: pb.FetchCopyRequest, call: Call) -> Iterator[pb.FetchCopyResponse]:
        manifest, pieces = self._releases.release(_fetching(request, call.caller))
        yield pb.FetchCopyResponse(manifest=pb.Manifest(**asdict(manifest)))
        for data in table_streams.encode(pieces):
            yield pb.FetchCopyResponse(data=data)

    def note_refusal(
        self, method: str, caller: Holder, request: Message | None, refusal: TrustveilError
    ) -> None:
        """Put in the ledger a caller whom the gate turned away, such as a revoked recipient."""
        if isinstance(request, pb.FetchCopyRequest):
            self._releases.ledger.refuse(_fetching(request, caller), refusal)
        elif table := getattr(request, "table", ""):
            self._releases.ledger.refuse(LedgerContext(method, table, caller.name), refusal)

    def _upload(
        self,
        verb: str,
        parts: Parts,
        call: Call,
        take: Callable[[LedgerContext, pb.Upload, pa.Table, Progress], TableSummary],
    ) -> Iterator[dict[str, Any]]:
        first = next(parts, None)
        if first is None or not first.HasField("header"):
            raise InvalidInput("an upload begins with its header")
        header = first.header
        act = LedgerContext(verb, header.table, call.caller.name)
        with self._releases.ledger.refusals(act, unquoted=(InvalidInput,)):
            rows = table_streams.stream(_limited(parts)).read_all()
            if len(rows) != header.rows:
                raise InvalidInput(f"{len(rows):,} of {header.rows:,} rows arrived; try again")
            for step in with_progress(lambda report: take(act, header, rows, report)):
                if isinstance(step, common_pb2.Progress):
                    yield {"progress": step}
                else:
                    yield {"table": asdict(step)}


def _fetching(request: pb.FetchCopyRequest, caller: Holder) -> LedgerContext:
    return LedgerContext("fetch", request.table, caller.name, caller.name, request.level)


def _limited(parts: Parts) -> Iterator[bytes]:
    total = 0
    for part in parts:
        data = part.data
        total += len(data)
        if total > MAX_UPLOAD_BYTES:
            raise LimitExceeded(
                f"an upload may hold {MAX_UPLOAD_BYTES:,} bytes; add some rows, and append the rest"
            )
        yield data


def _packed(rows: pa.RecordBatch) -> bytes:
    return b"".join(table_streams.encode([rows]))
