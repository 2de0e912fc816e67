"""Confirming a restore, before which a service releases nothing and spends no budget (R12)."""

from pathlib import Path
from weakref import WeakKeyDictionary

from trustveil.errors import Conflict, NotReady
from trustveil.network.roster import Role
from trustveil.runtime.node import Node
from trustveil.runtime.server import Call, Server, allow
from trustveil.storage.atomic import sync
from trustveil.storage.database import Database
from trustveil.storage.erasures import (
    ErasureJournal,
    JournalEntry,
    Reapply,
    note_successor,
    parse_journal,
    successors,
)
from trustveil.storage.folder_lock import lock_holder
from trustveil.storage.restore_mark import RESTORED_FILE, RestoreMark
from trustveil.wire.v1 import restore_pb2 as pb

_CHECK_JOURNAL_SECONDS = 60
_journals: WeakKeyDictionary[Node, tuple[ErasureJournal, Reapply]] = WeakKeyDictionary()


def open_journal(node: Node, database: Database, reapply: Reapply) -> ErasureJournal:
    """The journal of a service that holds people. `reapply` must bear being called twice."""
    journal = ErasureJournal(database, node.folder, node.name)
    _journals[node] = journal, reapply

    def complete() -> None:
        # A restored service's own lines would pass for the journal that it still has to see.
        if RestoreMark.find(node.folder) is None:
            journal.complete()

    complete()
    node.every(_CHECK_JOURNAL_SECONDS, complete)
    return journal


def mount(node: Node, server: Server) -> None:
    server.add(pb.DESCRIPTOR.services_by_name["RestoreService"], RestoreServicer(node))


class RestoreServicer:
    def __init__(self, node: Node) -> None:
        self._node = node

    @allow(Role.OPERATOR)
    def Confirm(self, request: pb.ConfirmRequest, call: Call) -> pb.ConfirmResponse:
        node, erased = self._node, 0
        mark = RestoreMark.find(node.folder)
        if mark is None:
            return pb.ConfirmResponse(was_restored=False)
        if mark.origin and mark.origin != node.folder.resolve() and lock_holder(mark.origin):
            raise Conflict(
                f"{node.name} is still running in {mark.origin}, and two of it would each draw "
                "noise and spend budget; stop that one for good first"
            )
        if node in _journals:
            journal, reapply = _journals[node]
            if request.HasField("journal"):
                erased = journal.replay(parse_journal(request.journal, "given"), reapply)
            elif not request.no_journal:
                erased = journal.replay(self._find(journal, mark.journal), reapply)
        (node.folder / RESTORED_FILE).unlink()
        sync(node.folder)
        if node in _journals:
            journal.complete()
            if mark.journal:
                note_successor(mark.journal, journal.path)
        return pb.ConfirmResponse(was_restored=True, erased=erased)

    def _find(self, journal: ErasureJournal, original: Path | None) -> list[JournalEntry]:
        """Every journal that the service has kept since its backup, in whichever folders."""
        paths = [path for path in (original, journal.path) if path and path.is_file()]
        later = successors(original) if original else []
        if all(map(Path.is_file, later)):
            read = (parse_journal(path.read_bytes(), path) for path in [*paths, *later])
            if entries := [entry for found in read if journal.covers(found) for entry in found]:
                return entries
        raise NotReady(
            f"{self._node.name} cannot find its erasure journal, so anyone erased after the backup "
            "would come back",
            "name-journal",
        )
