"""Confirming a restore, before which a service releases nothing and spends no budget (R12)."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from weakref import WeakKeyDictionary

from trustveil.errors import Conflict, InvalidInput, NotReady
from trustveil.network.roster import Role, Roster
from trustveil.runtime.gate import Gate
from trustveil.runtime.node import Node
from trustveil.runtime.server import Call, Server, allow
from trustveil.runtime.telemetry import log
from trustveil.storage.atomic import sync
from trustveil.storage.database import Database
from trustveil.storage.erasures import (
    Act,
    ErasureJournal,
    Journal,
    JournalEntry,
    note_successor,
    parse_journal,
    second_draw_refusal,
    successors,
)
from trustveil.storage.folder_lock import lock_holder
from trustveil.storage.restore_mark import RESTORED_FILE, RestoreMark
from trustveil.wire.v1 import restore_pb2 as pb

_CHECK_JOURNAL_SECONDS = 60
_journals: WeakKeyDictionary[Node, ErasureJournal] = WeakKeyDictionary()


def open_journal(node: Node, database: Database) -> ErasureJournal:
    """The journal of a service that holds people."""
    journal = _journals[node] = ErasureJournal(database, node.folder, node.name)
    directory = node.directory

    def record_revoked_members() -> None:
        """Gossip cannot bring a revocation back if every service that held it was restored."""
        if revoked := ",".join(sorted(node.roster.revoked)):
            nonce = hashlib.sha256(revoked.encode()).hexdigest()
            journal.record(Act.REVOKE_MEMBER, nonce=nonce, roster=directory.sealed(Roster).hex())

    def complete() -> None:
        # A restored service's own lines would pass for the journal that it still has to see.
        if RestoreMark.find(node.folder) is None:
            journal.complete()
            record_revoked_members()

    journal.on(Act.REVOKE_MEMBER, lambda e: directory.accept(bytes.fromhex(e.details["roster"])))
    directory.on_change(record_revoked_members)
    complete()
    node.every(_CHECK_JOURNAL_SECONDS, complete)
    return journal


def journal_of(node: Node) -> Journal:
    return _journals.get(node) or Journal()


def mount(node: Node, server: Server, gate: Gate) -> None:
    """Call after the role has opened its journal."""
    journal_of(node).on(Act.REVOKE_CREDENTIAL, lambda e: gate.revoke_credentials({e.scope}))
    server.add(pb.DESCRIPTOR.services_by_name["RestoreService"], RestoreServicer(node, gate))


class RestoreServicer:
    def __init__(self, node: Node, gate: Gate) -> None:
        self._node = node
        self._gate = gate

    @allow(Role.OPERATOR)
    def Confirm(self, requests: Iterator[pb.ConfirmRequest], call: Call) -> pb.ConfirmResponse:
        node, parts = self._node, list(requests)
        # A stream that was cut short would pass for a journal in which less had happened.
        if not parts or sum(len(part.journal) for part in parts) != parts[0].journal_bytes:
            raise InvalidInput("the request was broken off")
        request, mark = parts[0], RestoreMark.find(node.folder)
        response = pb.ConfirmResponse(
            was_restored=mark is not None, revoked_credentials=self._gate.revoked_credentials
        )
        if mark is None:
            return response
        if mark.origin and mark.origin != node.folder.resolve() and lock_holder(mark.origin):
            raise Conflict(
                f"{node.name} is still running in {mark.origin}, and two of it would each draw "
                "noise and spend budget; stop that one for good first"
            )
        journal = _journals.get(node)
        if journal and not request.no_journal:
            if request.HasField("journal_bytes"):
                entries = parse_journal(b"".join(part.journal for part in parts), "given")
            else:
                entries = self._find(journal, mark.journal)
            objections = [f"{node.name} {what}" for what in journal.objections(entries)]
            response.second_draws.extend(objections)
            if not request.check_only:
                if objections and not request.allow_second_draw:
                    raise second_draw_refusal(objections)
                for what in objections:
                    log.warning("%s allowed a second draw: %s", call.caller.name, what)
                response.applied.update(journal.replay(entries))
                response.revoked_credentials[:] = self._gate.revoked_credentials
        if request.check_only:
            return response
        (node.folder / RESTORED_FILE).unlink()
        sync(node.folder)
        if journal:
            journal.complete()
            if mark.journal:
                note_successor(mark.journal, journal.path)
        return response

    def _find(self, journal: ErasureJournal, original: Path | None) -> list[JournalEntry]:
        """Every journal that the service has kept since its backup, in whichever folders."""
        paths = [path for path in (original, journal.path) if path and path.is_file()]
        later = successors(original) if original else []
        if all(map(Path.is_file, later)):
            read = (parse_journal(path.read_bytes(), path) for path in [*paths, *later])
            if entries := [entry for found in read if journal.covers(found) for entry in found]:
                return entries
        raise NotReady(
            f"{self._node.name} cannot find its erasure journal, so what was erased, withdrawn or "
            "spent after the backup would come back",
            "name-journal",
        )
