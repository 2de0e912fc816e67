"""Grants and releases: the one way in which anything leaves the owner."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeAlias

import pyarrow as pa

from trustveil.errors import InvalidInput, NotFound, NotReady, Refused, listed
from trustveil.network.roster import Role, check_name
from trustveil.owner.ledger import LedgerContext
from trustveil.owner.next_edition import Change, NextEdition
from trustveil.owner.parts import TableChanged
from trustveil.owner.pseudonyms import linking_notes, with_pseudonyms
from trustveil.owner.state import OwnerState, TableView
from trustveil.owner.store import StoredTable
from trustveil.storage.erasures import Act, JournalEntry
from trustveil.tables.editions import decoded
from trustveil.tables.findings import level_notes
from trustveil.tables.levels import Level
from trustveil.tables.manifest_fields import Manifest, TrustLevel
from trustveil.tables.policy import Policy
from trustveil.tables.release import Release
from trustveil.tables.summaries import ColumnSummary, Grant, Granted, GrantedTable, TableSummary

Copy: TypeAlias = tuple[Manifest, Iterator[pa.RecordBatch]]
HeldLevels: TypeAlias = Mapping[str, tuple[str, Level | None]]
"""Each holder's level, with its settings if it was made on demand."""
AGAIN = "recorded again after a restore"


class ReleaseService:
    def __init__(self, state: OwnerState) -> None:
        self._state, self._node = state, state.node
        self._store, self._grants, self._ledger = state.store, state.grants, state.ledger
        self._journal = state.journal
        self._journal.on(Act.LOWER_GRANT, self._lower_again)
        self._journal.on(Act.RELEASE, self._mark_released_again, self._lost_draws)

    def grant(
        self, context: LedgerContext, settings: dict[str, float], check_only: bool = False
    ) -> Granted:
        """Give the level that `context` names, or else one with these settings, made on demand.

        `check_only` refuses the same grants but gives nothing, and accepts an unknown recipient.
        """
        with self._ledger.refusals(context), self._store.lock(context.table):
            view = self._state.view(context.table)
            table = view.table
            name, level = self._choose_level(view, context.level, settings)
            self._check_recipient(context.recipient, may_be_new=check_only)
            if level.synthetic:
                # Only the noisy measurements may tell whether the table is large enough.
                self._draw(view, level)
            if check_only:
                return Granted(level.named(name), ())
            before = self._grants.holders(table).get(context.recipient, name)
            notes = [
                f"No column needs `{setting}`, so it was ignored."
                for setting in settings
                if setting not in level.given
            ]
            if before != name:
                notes.append(
                    f"This replaces their grant of {before!r}; what they fetched stays theirs."
                )
            if not level.synthetic:
                notes += [
                    *level_notes(view.release, name, level),
                    *linking_notes(table.policy, level),
                ]
            with self._regrouping(context, view, name, level, notes):
                if before != name and not _includes(level, view.levels[before]):
                    self._record_lowering(table, context.recipient, level)
                self._grants.define(table, name, level)
                self._grants.give(table, context.recipient, name)
                self._ledger.write(context.at(name), "grant", str(level))
            # Now rather than at the fetch, so that a backup made in between holds the draws.
            with suppress(NotReady):
                self._draw(self._state.view(table.name), level)
        return Granted(level.named(name), tuple(notes))

    def withdraw(self, context: LedgerContext) -> None:
        with self._ledger.refusals(context), self._store.lock(context.table):
            table = self._store.get(context.table)
            if (level := self._grants.holders(table).get(context.recipient)) is None:
                raise NotFound(f"{context.recipient} has no grant of {table.name}", "list-tables")
            with self._store.database.transaction():
                self._grants.withdraw(table, context.recipient)
                self._ledger.write(context.at(level), "withdraw")
                self._record_lowering(table, context.recipient)

    def release(self, context: LedgerContext) -> Copy:
        """The recipient's copy. Its draws and its ledger entry are on disk when this returns."""
        with self._ledger.refusals(context):
            self._node.require_latest()
            # A copy that has been released before needs no lock, and so waits for no writer (R21).
            with suppress(TableChanged):
                if copy := self._release(context, is_locked=False):
                    return copy
            with self._store.lock(context.table):
                copy = self._release(context, is_locked=True)
                assert copy is not None
                return copy

    def inspect(self, name: str) -> TableView:
        """A table with every level drawn, for its operator. Nothing is released.

        A level for which the table is too small is left out, and a note says so.
        """
        self._node.require_latest()
        view = self._state.view(name)
        if not all(view.copies(level).is_drawn(level) for level in view.levels.values()):
            with self._store.lock(name):
                view = self._state.view(name)
                for level_name, level in list(view.levels.items()):
                    try:
                        self._draw(view, level)
                    except InvalidInput as refusal:
                        view.refusals[level_name] = view.levels.pop(level_name), refusal
                        note = f"The level {level_name!r} cannot be granted: {refusal}."
                        view.table = replace(view.table, notes=(*view.table.notes, note))
        return view

    def granted_tables(self, recipient: str) -> list[GrantedTable]:
        with self._store.database.snapshot():
            return [
                GrantedTable(table.name, _named(levels))
                for table in map(self._store.get, self._store.names())
                if (levels := self._grants.open_to(table, recipient))
            ]

    def summaries(self) -> list[TableSummary]:
        with self._store.database.snapshot():
            return [self.summary(self._store.get(name)) for name in self._store.names()]

    def summary(self, table: StoredTable) -> TableSummary:
        columns = table.policy.columns
        return TableSummary(
            table.name,
            *self._store.count_rows(table),
            table.released,
            tuple(ColumnSummary(name, column.role.value) for name, column in columns.items()),
            _named(self._grants.levels(table)),
            tuple(Grant(*pair) for pair in self._grants.holders(table).items()),
            table.notes,
            table.edition,
            table.waiting,
        )

    def reading_rules(self, name: str) -> tuple[Policy, list[str]]:
        """A table's policy and the columns that hold text, by which its later rows are read."""
        try:
            view = self._state.view(name, first_batch_only=True)
            schema = decoded(view.contents.batches[0].batch.truth[:0]).schema
        except TableChanged:
            return self.reading_rules(name)
        return view.table.policy, [field.name for field in schema if field.type == pa.string()]

    def held_levels(self, table: StoredTable) -> HeldLevels:
        levels = self._grants.levels(table)
        return {
            recipient: (name, None if name in table.policy.levels else levels[name])
            for recipient, name in self._grants.holders(table).items()
        }

    def carry_over(
        self, context: LedgerContext, held: HeldLevels, table: StoredTable, release: Release
    ) -> list[str]:
        """Keep the grants of a table that was replaced, where its successor has their level."""
        notes = []
        for recipient, (earlier, settings) in held.items():
            holder = replace(context, recipient=recipient, level=earlier)
            # A backup would give them the table that was replaced, under its policy.
            self._record_lowering(table, recipient)
            name = earlier if settings is None and earlier in table.policy.levels else None
            with suppress(InvalidInput):
                if settings is not None:
                    name, level = _fit_level(table, release, self._grants.levels(table), settings)
                    self._grants.define(table, name, level)
            if name is None:
                self._ledger.write(holder, "withdraw", "the level does not fit the new policy")
                notes.append(f"The grant to {recipient} is withdrawn: {earlier!r} no longer fits.")
            else:
                self._grants.give(table, recipient, name)
                self._ledger.write(holder.at(name), "grant", str(self._grants.level(table, name)))
                notes.append(f"{recipient} keeps the level {name!r}, now of the new table.")
        return notes

    def _choose_level(
        self, view: TableView, name: str, settings: dict[str, float]
    ) -> tuple[str, Level]:
        if bool(name) == bool(settings):
            raise InvalidInput(
                "a grant needs either the name of a level or the settings of a new one",
                "level-or-settings",
            )
        if settings:
            asked = Level.parse(settings, "the new level")
            return _fit_level(view.table, view.release, view.levels, asked)
        level = self._grants.level(view.table, name)
        if not level.synthetic:
            view.release.require(f"the level {name!r}", level)
        return name, level

    def _check_recipient(self, name: str, may_be_new: bool) -> None:
        roster = self._node.roster
        if may_be_new and name not in roster.by_name and name not in roster.revoked:
            check_name(name)
        elif (member := roster.member(name)).role != Role.RECIPIENT:
            raise InvalidInput(f"{member.name} is a {member.role}, not a recipient")

    @contextmanager
    def _regrouping(
        self, context: LedgerContext, view: TableView, name: str, level: Level, notes: list[str]
    ) -> Iterator[None]:
        """The grant's transaction, in which unreleased batches too small for the level merge."""
        batches = () if level.synthetic else view.contents.batches[1:]
        small = [stored for stored in batches if not stored.batch.is_in(level)]
        if lost := sum(stored.size - stored.absent for stored in small if stored.released):
            notes.append(f"This level lacks {lost:,} rows, whose batches are too small for it.")
        if not (mergeable := tuple(stored for stored in small if not stored.released)):
            with self._store.database.transaction():
                yield
            return
        self._node.require_latest()
        view.levels[name] = level
        edition = NextEdition(self._state, view, Change(regrouped=mergeable))
        notes += edition.notes
        with edition.committing():
            detail = f"{len(mergeable)} small batches were merged; edition {edition.number}"
            self._ledger.write(context.at(name), "regroup", detail)
            yield

    def _release(self, context: LedgerContext, is_locked: bool) -> Copy | None:
        """None if it takes the table's lock."""
        with self._store.database.snapshot():
            name, level = self._permitted_level(context)
            view = self._state.view(context.table)
            is_released = name in self._grants.released_levels(view.table)
        table, copies = view.table, view.copies(level)
        batches = [] if level.synthetic else view.real.batches_in(level)
        is_ready = is_released and all(b.released for b in batches) and copies.is_drawn(level)
        if not (is_locked or is_ready):
            return None
        try:
            if not level.synthetic and not self._has_been_given(table, context.recipient, name):
                view.release.require(name, level)
            self._draw(view, level)
        except InvalidInput:
            # The reason speaks of the data, and is for the owner, who gets it from a grant.
            raise Refused(f"{table.name} cannot be released at the level {name!r}") from None
        manifest, pieces = copies.manifest(name, level), copies.pieces(level)
        with self._store.database.transaction():
            now = self._store.find(table.name)
            if not now or (now.id, now.edition) != (table.id, table.edition):
                return None
            if self._permitted_level(context)[0] != name:
                return None
            self._store.mark_released(table, batches)
            self._grants.mark_released(table, context.recipient, name)
            detail = f"{manifest.rows} rows; edition {manifest.edition}"
            self._ledger.write(context.at(name), "release", detail)
            if self._grants.extend_release(table, name, copies.extent(level)):
                held = [self._store.digest(table, level)]
                self._journal.record(
                    Act.RELEASE, table.name, held, to=context.recipient, level=name
                )
        secret = self._store.secret
        return manifest, with_pseudonyms(pieces, table.policy, secret, context.recipient)

    def _record_lowering(self, table: StoredTable, holder: str, level: Level | None = None) -> None:
        self._journal.record(Act.LOWER_GRANT, table.name, of=holder, level=level and level.given)

    def _lower_again(self, entry: JournalEntry) -> None:
        """A grant that was lowered to a level which the backup lacks is withdrawn."""
        recipient, settings = entry.details["of"], entry.details["level"]
        context = LedgerContext("grant", entry.scope, self._node.name, recipient)
        with self._store.lock(entry.scope), self._store.database.transaction():
            table = self._store.find(entry.scope)
            if not table or (held := self._grants.holders(table).get(recipient)) is None:
                return
            levels = self._grants.levels(table)
            if settings is not None:
                lower = Level.model_validate(settings)
                if _includes(lower, levels[held]):
                    return
                for name, level in levels.items():
                    if level.rank == lower.rank and levels[held].covers(level):
                        self._grants.give(table, recipient, name)
                        self._ledger.write(context.at(name), "grant", f"{level}, {AGAIN}")
                        return
            self._grants.withdraw(table, recipient)
            self._ledger.write(context.at(held), "withdraw", AGAIN)

    def _lost_draws(self, entry: JournalEntry) -> str | None:
        table, name = self._store.find(entry.scope), entry.details["level"]
        level = self._grants.levels(table).get(name) if table else None
        if table and level and entry.digests == [self._store.digest(table, level)]:
            return None
        return f"released a new copy of {entry.scope} at the level {name!r}"

    def _mark_released_again(self, entry: JournalEntry) -> None:
        """What has been fetched must not be replaced or taken apart, which would draw it anew."""
        recipient, name = entry.details["to"], entry.details["level"]
        context = LedgerContext("fetch", entry.scope, self._node.name, recipient, name)
        with self._store.lock(entry.scope), self._store.database.transaction():
            lost = self._lost_draws(entry)
            self._ledger.write(context, "release", AGAIN)
            if lost:
                detail = "allowed by the operator: the restored backup lacks this copy's draws"
                self._ledger.write(context, "second-draw", detail)
            if table := self._store.find(entry.scope):
                view = self._state.view(table.name)
                level = view.levels.get(name)
                is_real = level and not level.synthetic
                self._store.mark_released(table, view.contents.batches if is_real else ())
                if level:
                    self._grants.mark_released(table, recipient, name)
                if level and not lost:
                    self._grants.extend_release(table, name, view.copies(level).extent(level))

    def _has_been_given(self, table: StoredTable, recipient: str, level: str) -> bool:
        """A less trusted level, fetched for the first time, must be one that could be granted."""
        held = ((holding.recipient, holding.level) for holding in self._grants.holdings(table))
        return self._grants.holders(table).get(recipient) == level or (recipient, level) in held

    def _permitted_level(self, context: LedgerContext) -> tuple[str, Level]:
        table, recipient = self._store.find(context.table), context.recipient
        levels = self._grants.open_to(table, recipient) if table else {}
        # One answer for both cases, so that a recipient cannot learn which tables exist.
        if not levels:
            raise Refused(f"{recipient} has no grant of a table {context.table!r}", "ask-for-grant")
        name = context.level or next(iter(levels))
        if name not in levels:
            raise Refused(f"{recipient} may fetch {context.table} only at {listed(list(levels))}")
        return name, levels[name]

    def _draw(self, view: TableView, level: Level) -> None:
        if not (copies := view.copies(level)).is_drawn(level):
            self._node.require_latest()
            copies.draw(level)


def _fit_level(
    table: StoredTable, release: Release, levels: Mapping[str, Level], asked: Level
) -> tuple[str, Level]:
    """The level with these settings: one that exists, or a new one that fits among them."""
    level = table.policy.admit("the new level", asked, levels)
    if not level.synthetic:
        release.require("the new level", level)
    for name, existing in levels.items():
        if existing.rank == level.rank:
            return name, existing
    if str(level) in levels:
        raise InvalidInput(f"a level with other settings is already named {str(level)!r}")
    return str(level), level


def _includes(level: Level, other: Level) -> bool:
    """Whether a holder of `level` may fetch `other`, whatever the policy names."""
    return level.synthetic == other.synthetic and level.covers(other)


def _named(levels: Mapping[str, Level]) -> tuple[TrustLevel, ...]:
    return tuple(level.named(name) for name, level in levels.items())
