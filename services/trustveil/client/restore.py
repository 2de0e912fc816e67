"""Confirming that restored services may release data and spend budget again."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from trustveil.client.session import Session
from trustveil.errors import InvalidInput
from trustveil.network.roster import Role
from trustveil.storage.erasures import parse_journal
from trustveil.storage.restore_mark import RESTORED_FILE
from trustveil.wire.v1 import restore_pb2 as pb
from trustveil.wire.v1.restore_pb2_grpc import RestoreServiceStub


def confirm_restore(
    session: Session,
    services: Sequence[str] = (),
    journal: str | PathLike[str] | None = None,
    no_journal: bool = False,
) -> dict[str, int]:
    """For each service that was restored, how many people it erased again. By default, all."""
    if journal and no_journal:
        raise InvalidInput("either there is an erasure journal or there is none")
    entries = parse_journal(Path(journal).read_bytes(), journal) if journal else None
    holders = {*session.own(Role.PEER), *session.own(Role.OWNER)}
    erased = {}
    # Those that need the journal go first, so that without it nothing is confirmed.
    for name in sorted(services or session.services, key=lambda name: name not in holders):
        request = pb.ConfirmRequest(no_journal=no_journal)
        if entries is not None:
            request.journal = "".join(e.line() for e in entries if e.service == name).encode()
        answer = session.stub(name, RestoreServiceStub).Confirm(request)
        if answer.was_restored:
            erased[name] = answer.erased
    if session.folder and not any(session.folder.root.glob(f"services/*/{RESTORED_FILE}")):
        (session.folder.root / RESTORED_FILE).unlink(missing_ok=True)
    return erased
