"""Grants and releases: the one way in which anything leaves the owner."""

from collections.abc import Iterator

import pyarrow as pa

from trustveil.errors import InvalidInput, NotFound, Refused, listed
from trustveil.network.roster import Role
from trustveil.owner.grants import Grants
from trustveil.owner.ledger import Ledger, LedgerContext
from trustveil.owner.store import Store, StoredTable
from trustveil.privacy.randomness import secure_generator
from trustveil.runtime.node import Node
from trustveil.tables.levels import Level
from trustveil.tables.manifest import manifest
from trustveil.tables.records import (
    ColumnRole,
    Grant,
    Manifest,
    Offer,
    TableSummary,
    TrustLevel,
)
from trustveil.tables.release import Release


class ReleaseService:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.store = Store(node.folder)
        self.grants = Grants(self.store.database)
        self.ledger = Ledger(self.store.database)

    def grant(self, act: LedgerContext, settings: dict[str, float]) -> tuple[TrustLevel, list[str]]:
        """Give the level that `act` names, or else one with these settings, made on demand."""
        with self.ledger.refusals(act), self.store.lock(act.table):
            table = self.store.get(act.table)
            if bool(act.level) == bool(settings):
                raise InvalidInput(
                    "give either --level, or the settings of a new level: "
                    + " ".join(f"--{setting}" for setting in table.policy.settings or ["k"])
                )
            if settings:
                asked = Level.parse(settings, "the new level")
                name, level = self.level_for(table, self.store.open(table), asked)
            else:
                name, level = act.level, self.grants.level(table, act.level)
            member = self.node.roster.member(act.recipient)
            if member.role != Role.RECIPIENT:
                raise InvalidInput(f"{member.name} is a {member.role}, not a recipient")
            before = self.grants.holders(table).get(act.recipient, name)
            with self.store.database.transaction():
                self.grants.define(table, name, level)
                self.grants.give(table, act.recipient, name)
                self.ledger.write(act.at(name), "grant", str(level))
        notes = [
            f"No column needs `{setting}`, so it was ignored."
            for setting in settings
            if setting not in table.policy.settings
        ]
        if before != name:
            notes.append(
                f"This replaces their grant of {before!r}; what they fetched stays theirs."
            )
        return TrustLevel(name, *level.order), notes

    def level_for(self, table: StoredTable, release: Release, asked: Level) -> tuple[str, Level]:
        """The level with these settings: one that exists, or a new one that fits among them."""
        levels = self.grants.levels(table)
        level = table.policy.admit("the new level", asked, levels)
        release.require("the new level", level)
        for name, existing in levels.items():
            if existing.order == level.order:
                return name, existing
        if str(level) in levels:
            raise InvalidInput(f"a level with other settings is already named {str(level)!r}")
        return str(level), level

    def withdraw(self, act: LedgerContext) -> None:
        with self.ledger.refusals(act), self.store.lock(act.table):
            table = self.store.get(act.table)
            if (level := self.grants.holders(table).get(act.recipient)) is None:
                raise NotFound(f"{act.recipient} has no grant of {act.table}; see `table list`")
            with self.store.database.transaction():
                self.grants.withdraw(table, act.recipient)
                self.ledger.write(act.at(level), "withdraw")

    def release(self, act: LedgerContext) -> tuple[Manifest, Iterator[pa.RecordBatch]]:
        """The recipient's copy. Its draws and its ledger entry are on disk when this returns."""
        with self.ledger.refusals(act), self.store.lock(act.table):
            table = self.store.find(act.table)
            levels = self.grants.open_to(table, act.recipient) if table else {}
            # One answer for both cases, so that a recipient cannot learn which tables exist.
            if table is None or not levels:
                raise Refused(
                    f"{act.recipient} has no grant of a table {act.table!r}; its owner gives one "
                    "with `trustveil table grant`"
                )
            name = act.level or next(iter(levels))
            if name not in levels:
                raise Refused(
                    f"{act.recipient} may fetch {act.table} only at {listed(list(levels))}"
                )
            release = self.store.open(table)
            self.draw(release, levels[name])
            described = manifest(table.name, release, name, levels[name])
            pieces = release.pieces(levels[name])
            with self.store.database.transaction():
                self.store.mark_released(table)
                self.grants.mark_released(table, name)
                self.ledger.write(act.at(name), "release", f"{described.rows} rows")
        return described, pieces

    def draw(self, release: Release, level: Level) -> None:
        if not release.is_drawn(level):
            self.node.require_latest()
            release.draw(level, secure_generator())

    def offers(self, recipient: str) -> list[Offer]:
        with self.store.database.transaction():
            tables = map(self.store.get, self.store.names())
            return [
                Offer(table.name, _described(levels))
                for table in tables
                if (levels := self.grants.open_to(table, recipient))
            ]

    def summaries(self) -> list[TableSummary]:
        with self.store.database.transaction():
            return [self.summary(self.store.get(name)) for name in self.store.names()]

    def summary(self, table: StoredTable) -> TableSummary:
        sizes, columns = self.store.batch_sizes(table), table.policy.columns
        return TableSummary(
            table.name,
            sum(sizes),
            len(sizes),
            table.released,
            tuple(ColumnRole(name, column.role.value) for name, column in columns.items()),
            _described(self.grants.levels(table)),
            tuple(Grant(*pair) for pair in self.grants.holders(table).items()),
            table.notes,
        )


def _described(levels: dict[str, Level]) -> tuple[TrustLevel, ...]:
    return tuple(TrustLevel(name, *level.order) for name, level in levels.items())
