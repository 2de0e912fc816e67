"""Confirming that restored services may release data and spend budget again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from trustveil.client.credentials import Credentials
from trustveil.client.session import Session
from trustveil.errors import InvalidInput
from trustveil.network.roster import Roster
from trustveil.storage.erasures import Act, JournalEntry, parse_journal, second_draw_refusal
from trustveil.storage.restore_mark import RESTORED_FILE
from trustveil.wire.v1 import restore_pb2 as pb
from trustveil.wire.v1.restore_pb2_grpc import RestoreServiceStub

_PIECE_BYTES = 2**20
_CONFIRM_SECONDS = 3600


@dataclass(frozen=True)
class Confirmed:
    applied: dict[str, int]
    """How many acts of each kind the service applied again."""
    second_draws: tuple[str, ...]
    """What `allow_second_draw` passed over."""


def confirm_restore(
    session: Session,
    services: Sequence[str] = (),
    journal: str | PathLike[str] | None = None,
    no_journal: bool = False,
    allow_second_draw: bool = False,
) -> dict[str, Confirmed]:
    """The outcome for each service that was restored. By default, all are confirmed."""
    if journal and no_journal:
        raise InvalidInput("either there is an erasure journal or there is none")
    entries = parse_journal(Path(journal).read_bytes(), journal) if journal else None
    names = list(services or session.services)

    def ask(name: str, check_only: bool) -> pb.ConfirmResponse:
        first = pb.ConfirmRequest(check_only=check_only, allow_second_draw=allow_second_draw)
        if no_journal:
            first.no_journal = True
        stub = session.stub(name, RestoreServiceStub)
        return stub.Confirm(_requests(first, entries, name), timeout=_CONFIRM_SECONDS)

    # Every service is asked first, so that one refusal leaves them all unconfirmed.
    objections = [what for name in names for what in ask(name, check_only=True).second_draws]
    if objections and not allow_second_draw:
        raise second_draw_refusal(objections)
    confirmed, revoked = {}, set[str]()
    for name in names:
        answer = ask(name, check_only=False)
        revoked.update(answer.revoked_credentials)
        if answer.was_restored:
            confirmed[name] = Confirmed(dict(answer.applied), tuple(answer.second_draws))
    if session.folder and confirmed and revoked:
        Credentials(session).note_revoked(revoked)
    for name in (name for name, one in confirmed.items() if Act.REVOKE_MEMBER in one.applied):
        # A restored CA would otherwise sign its next roster with the revoked member in it.
        if (folder := session.folder) and folder.holds(name):
            folder.directory().accept(folder.directory_of(name).sealed(Roster))
    if session.folder and not any(session.folder.root.glob(f"services/*/{RESTORED_FILE}")):
        (session.folder.root / RESTORED_FILE).unlink(missing_ok=True)
    return confirmed


def _requests(
    first: pb.ConfirmRequest, entries: Sequence[JournalEntry] | None, service: str
) -> Iterator[pb.ConfirmRequest]:
    content = "".join(e.line() for e in entries or () if e.service == service).encode()
    if entries is not None:
        first.journal_bytes = len(content)
    yield first
    for start in range(0, len(content), _PIECE_BYTES):
        yield pb.ConfirmRequest(journal=content[start : start + _PIECE_BYTES])
