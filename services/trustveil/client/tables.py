"""Tables, for their owner and for their recipients. Arrow is imported only where rows move."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from trustveil.client.session import Session
from trustveil.client.table_messages import Preview, last_answer, manifest_of, record_of, upload
from trustveil.common.progress import Progress, no_progress
from trustveil.errors import InvalidInput, NotFound, Unavailable
from trustveil.formats.options import AS_FOUND, ReadOptions
from trustveil.network.roster import Role
from trustveil.tables.manifest_fields import Manifest
from trustveil.tables.records import LevelFigures
from trustveil.tables.summaries import (
    EditionReport,
    Granted,
    GrantedTable,
    LedgerEntry,
    TableSummary,
)
from trustveil.transport.channels import STREAM_SECONDS
from trustveil.transport.concurrency import fan_out
from trustveil.wire.v1 import owner_pb2 as pb
from trustveil.wire.v1.owner_pb2_grpc import OwnerServiceStub

if TYPE_CHECKING:
    import pyarrow as pa

    from trustveil.tables.audit import TableAudit
    from trustveil.tables.risk.results import TableReport

File: TypeAlias = str | Path


class TablesClient:
    """`client.tables`. `offers`, `fetch` and `read` act as a recipient, the rest as the owner."""

    def __init__(self, session: Session, owner: str | None = None) -> None:
        self._session = session
        self._owner = owner

    def at(self, owner: str | None) -> "TablesClient":
        """The same calls, sent to one owner among several."""
        return TablesClient(self._session, owner)

    @staticmethod
    def draft(file: File, options: ReadOptions = AS_FOUND) -> str:
        """A policy for the file as TOML, with every column's guessed role. It needs no service."""
        from trustveil.client.table_files import draft_policy

        return draft_policy(Path(file), options)

    def add(
        self,
        name: str,
        rows: "File | pa.Table",
        policy: File | Mapping[str, Any],
        options: ReadOptions = AS_FOUND,
        *,
        allow_overlap: bool = False,
        progress: Progress = no_progress,
    ) -> TableSummary:
        """Add a table, or replace one that nobody has fetched. Read the result's `notes`."""
        from trustveil.client.table_files import load_policy, load_rows
        from trustveil.wire.table_streams import cut

        stub = self._stub()
        parsed, grids = load_policy(_located(policy))
        progress("Reading", 0, 1)
        table = load_rows(_located(rows), parsed, options)
        progress("Reading", 1, 1)
        header = pb.Upload(
            table=name,
            allow_overlap=allow_overlap,
            policy=parsed.model_dump_json(exclude_unset=True),
        )
        hierarchies = (
            pb.AddTableRequest(hierarchies=part) for part in cut(json.dumps(grids).encode())
        )
        answers = stub.AddTable(upload(pb.AddTableRequest, header, table, progress, hierarchies))
        return record_of(TableSummary, last_answer(answers, progress).table)

    def append(
        self,
        name: str,
        rows: "File | pa.Table",
        options: ReadOptions = AS_FOUND,
        *,
        allow_overlap: bool = False,
        progress: Progress = no_progress,
    ) -> TableSummary:
        """Add rows under the table's policy. The result's `notes` are about the new rows."""
        table = self._load_later_rows(name, rows, options)
        header = pb.Upload(table=name, allow_overlap=allow_overlap)
        answers = self._stub().AppendRows(upload(pb.AppendRowsRequest, header, table, progress))
        return record_of(TableSummary, last_answer(answers, progress).table)

    def refresh(
        self,
        name: str,
        rows: "File | pa.Table",
        options: ReadOptions = AS_FOUND,
        *,
        dry_run: bool = False,
        drop_changed: bool = False,
        allow_loss: bool = False,
        allow_overlap: bool = False,
        progress: Progress = no_progress,
    ) -> EditionReport:
        """Make the next edition from a full new extract. `dry_run` only reports the cost.

        A released row whose cells have changed stays as it was, unless `drop_changed`. An extract
        that lacks over half of the table's rows needs `allow_loss`.
        """
        table = self._load_later_rows(name, rows, options)
        header = pb.Upload(
            table=name,
            dry_run=dry_run,
            drop_changed=drop_changed,
            allow_loss=allow_loss,
            allow_overlap=allow_overlap,
        )
        answers = self._stub().RefreshTable(upload(pb.RefreshTableRequest, header, table, progress))
        return record_of(EditionReport, last_answer(answers, progress).report)

    def erase(
        self,
        name: str,
        keys: str | int | Iterable[str | int],
        *more_keys: str | int,
        column: str | None = None,
        allow_unknown: bool = False,
        dry_run: bool = False,
    ) -> EditionReport:
        """Erase people for good, by the policy's `person` or `key`. `dry_run` only gives the cost.

        A key that the table does not hold is an error, unless `allow_unknown`.
        """
        named = [*([keys] if isinstance(keys, str) or not isinstance(keys, Iterable) else keys)]
        request = pb.ErasePeopleRequest(
            table=name,
            keys=map(str, [*named, *more_keys]),
            column=column or "",
            allow_unknown=allow_unknown,
            dry_run=dry_run,
        )
        return record_of(
            EditionReport, self._stub().ErasePeople(request, timeout=STREAM_SECONDS).report
        )

    def list(self) -> tuple[TableSummary, ...]:
        """Every table, with its levels and who holds which."""
        answer = self._stub().ListTables(pb.ListTablesRequest())
        return tuple(record_of(TableSummary, table) for table in answer.tables)

    def preview(self, name: str, rows: int = 5) -> Preview:
        """Up to 100 rows and the figures at each level. It releases nothing."""
        from trustveil.wire.table_streams import stream

        request = pb.PreviewTableRequest(table=name, rows=min(max(rows, 1), 100))
        answer = self._stub().PreviewTable(request)
        return Preview(
            stream([answer.truth]).read_all(),
            {one.figures.level.name: stream([one.data]).read_all() for one in answer.levels},
            tuple(record_of(LevelFigures, one.figures) for one in answer.levels),
            tuple(answer.notes),
        )

    def audit(self, name: str, *, progress: Progress = no_progress) -> "TableAudit":
        """Attack each level's copy, and all of them pooled. It releases nothing."""
        from pydantic import TypeAdapter

        from trustveil.tables.audit import TableAudit

        answers = self._stub().AuditTable(pb.AuditTableRequest(table=name))
        return TypeAdapter(TableAudit).validate_json(last_answer(answers, progress).json)

    def report(
        self, name: str, out: File | None = None, *, progress: Progress = no_progress
    ) -> "TableReport":
        """Each level's risks, also written to `out` as a page. They are true statistics."""
        from pydantic import TypeAdapter

        from trustveil.formats.writing import require_folder
        from trustveil.reports.table_risk import write_risk_page
        from trustveil.tables.risk.results import TableReport

        if out is not None:
            require_folder(Path(out))
        answers = self._stub().ReportTable(pb.ReportTableRequest(table=name))
        found = TypeAdapter(TableReport).validate_json(last_answer(answers, progress).json)
        if out is not None:
            write_risk_page(found, Path(out))
        return found

    def grant(
        self,
        name: str,
        recipient: str,
        level: str | None = None,
        *,
        noise: float | None = None,
        k: int | None = None,
        replace: float | None = None,
        l: int | None = None,  # noqa: E741
        t: float | None = None,
        epsilon: float | None = None,
    ) -> Granted:
        """Give a named level, or one made on demand. A folder with the CA enrols the recipient."""
        settings: dict[str, Any] = {"noise": noise, "k": k, "replace": replace}
        settings |= {"l": l, "t": t, "epsilon": epsilon}
        try:
            request = pb.GrantTableRequest(
                table=name, recipient=recipient, level=level or "", **settings
            )
        except (TypeError, ValueError):
            raise InvalidInput(
                "k and l must be whole numbers, and other settings numbers"
            ) from None
        stub, folder = self._stub(), self._session.folder
        if folder and folder.holds_authority() and recipient not in folder.recipient_names():
            # Checked first, so that a refused grant leaves no new member behind.
            request.check_only = True
            stub.GrantTable(request, timeout=STREAM_SECONDS)
            request.check_only = False
            self._session.enrol_recipient(recipient)
        return record_of(Granted, stub.GrantTable(request, timeout=STREAM_SECONDS))

    def withdraw(self, name: str, recipient: str) -> None:
        """Stop a recipient's further fetches. What they have fetched stays theirs."""
        self._stub().WithdrawGrant(pb.WithdrawGrantRequest(table=name, recipient=recipient))

    def ledger(self, name: str) -> tuple[LedgerEntry, ...]:
        pages = self._stub().ReadLedger(pb.ReadLedgerRequest(table=name))
        return tuple(record_of(LedgerEntry, entry) for page in pages for entry in page.entries)

    def remove(self, name: str) -> None:
        """Erase the rows, noise and grants. The ledger and the overlap guard stay."""
        self._stub().RemoveTable(pb.RemoveTableRequest(table=name))

    def offers(self, recipient: str | None = None) -> dict[str, tuple[GrantedTable, ...]]:
        """What each owner has granted to a recipient, by default the folder's only one."""
        with closing(self._session.as_recipient(recipient)) as session:
            return self._offers(session)

    def fetch(
        self,
        name: str,
        out: File,
        recipient: str | None = None,
        *,
        level: str | None = None,
        progress: Progress = no_progress,
    ) -> Manifest:
        """Write a recipient's copy as .csv, .parquet or .xlsx, with its manifest and codebook."""
        from trustveil.formats.writing import require_writable, write_table, writing
        from trustveil.tables.codebook import codebook

        require_writable(path := Path(out))
        with self.streamed(name, recipient, level=level, progress=progress) as (manifest, batches):
            write_table(batches, path)
        if path.is_file():
            with writing(manifest_path(path)) as file:
                file.write(json.dumps(asdict(manifest), indent=2).encode() + b"\n")
            with writing(codebook_path(path)) as file:
                file.write(codebook(manifest).encode())
        return manifest

    def read(
        self, name: str, recipient: str | None = None, *, level: str | None = None
    ) -> "pa.Table":
        """A recipient's copy in memory."""
        import pyarrow as pa

        with self.streamed(name, recipient, level=level) as (_, batches):
            table = batches.read_all()
        kinds = [getattr(field.type, "value_type", field.type) for field in table.schema]
        return table.cast(pa.schema(zip(table.column_names, kinds, strict=True)))

    @contextmanager
    def streamed(
        self,
        name: str,
        recipient: str | None = None,
        *,
        level: str | None = None,
        progress: Progress = no_progress,
    ) -> "Iterator[tuple[Manifest, pa.RecordBatchReader]]":
        """A recipient's copy as it arrives: at their own level, or at a less trusted `level`."""
        from trustveil.wire.table_streams import counted, stream

        with closing(self._session.as_recipient(recipient)) as session:
            stub = session.stub(self._offering(session, name), OwnerServiceStub)
            answers = stub.FetchCopy(pb.FetchCopyRequest(table=name, level=level or ""))
            manifest = manifest_of(answers)
            batches = stream(answer.data for answer in answers)
            yield manifest, counted(batches, "Fetching", manifest.rows, progress)

    def _load_later_rows(
        self, name: str, rows: "File | pa.Table", options: ReadOptions
    ) -> "pa.Table":
        from trustveil.client.table_files import load_rows
        from trustveil.tables.policy import Policy

        stored = self._stub().GetPolicy(pb.GetPolicyRequest(table=name))
        policy = Policy.model_validate_json(stored.policy)
        return load_rows(_located(rows), policy, options, stored.text_columns)

    def _stub(self) -> OwnerServiceStub:
        owners = [name for name in self._session.own(Role.OWNER) if self._owner in (None, name)]
        if not owners:
            raise NotFound(
                f"there is no owner service{f' {self._owner!r}' if self._owner else ''} here",
                "init-owner",
            )
        if len(owners) > 1:
            raise InvalidInput(f"there are several owners: {', '.join(owners)}", "name-owner")
        return self._session.stub(owners[0], OwnerServiceStub)

    def _owners(self, session: Session) -> tuple[str, ...]:
        return (self._owner,) if self._owner else tuple(session.own(Role.OWNER))

    def _offers(self, session: Session) -> dict[str, tuple[GrantedTable, ...]]:
        answers, missing = fan_out(
            self._owners(session),
            lambda owner: session.stub(owner, OwnerServiceStub).ListOffers(pb.ListOffersRequest()),
        )
        if missing and not answers:
            raise Unavailable(f"{', '.join(missing)} did not answer; try again later")
        return {
            owner: tuple(record_of(GrantedTable, offer) for offer in answer.offers)
            for owner, answer in answers.items()
        }

    def _offering(self, session: Session, name: str) -> str:
        """The owner to ask for a table; a network may have several."""
        if len(owners := self._owners(session)) == 1:
            return owners[0]
        offers = self._offers(session)
        found = [owner for owner in offers if any(o.table == name for o in offers[owner])]
        if len(found) != 1:
            raise NotFound(
                f"a table {name!r} is offered by {' and '.join(found) or 'no owner that answers'}",
                "name-owner",
            )
        return found[0]


def manifest_path(copy: Path) -> Path:
    return copy.with_name(f"{copy.name}.manifest.json")


def codebook_path(copy: Path) -> Path:
    return copy.with_name(f"{copy.name}.codebook.md")


def _located(source: Any) -> Any:
    return Path(source) if isinstance(source, str) else source
