"""The true ratings and events of a peer's users. No read here takes a transaction (R21)."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, cast

import numpy as np

from trustveil.arrays.interactions import NO_TIME, Interactions, compacted
from trustveil.arrays.rows import Bools, Ints, Rows
from trustveil.common.interaction import Imported
from trustveil.errors import NotFound
from trustveil.network.catalogue import NOT_LISTED
from trustveil.network.directory import Directory
from trustveil.peer.histories import ENTRY, PRIVATE, RATING, UNDATED, Entries, Histories
from trustveil.peer.history_store import HistoryStore
from trustveil.peer.items import ItemIndex, StockItem
from trustveil.peer.kinds import EventKinds
from trustveil.peer.stock import StockStore
from trustveil.peer.users import ID_HASH_BYTES, ITEM_HASH_BYTES, Choice, Share, Users, no_such_user
from trustveil.recommend.answers import UNKNOWN_USER, Profiles
from trustveil.recommend.events import EventSettings
from trustveil.storage.database import Database
from trustveil.storage.erasures import Act, Journal, JournalEntry

Listener: TypeAlias = Callable[[Ints], object]
_ENTRIES_IN_A_BLOCK = 100_000
_SHARES = ("none", "sums", "pairs", "rows")


@dataclass(frozen=True)
class StoredEntry:
    """A rating or an event, as its user may see it."""

    item: str
    title: str
    kind: str | None
    """None for a rating."""
    value: float
    """The rating, or the event's count."""
    time: int | None
    private: bool
    unlisted: bool


def open_database(folder: Path) -> Database:
    return Database(folder / "peer.db")


class InteractionStore:
    def __init__(
        self,
        database: Database,
        directory: Directory,
        settings: EventSettings | None = None,
        journal: Journal | None = None,
    ) -> None:
        self._database = database
        self._settings = settings or EventSettings()
        self.journal = journal or Journal()
        self._change_listeners: list[Listener] = []
        self._forget_listeners: list[Listener] = []
        self._withdraw_listeners: list[Listener] = []
        self._adopted_version = -1
        self.users = Users(database)
        self._kinds = EventKinds(database, self._settings)
        self._stock = StockStore(database, directory)
        self._histories = HistoryStore(database, self._stock)
        directory.on_change(self.adopt_newly_listed)
        for act in (Act.ERASE, Act.CHOOSE, Act.UNRATE, Act.MAKE_PRIVATE):
            self.journal.on(act, self._reapply)

    def on_change(self, listener: Listener) -> None:
        """Hear, inside the transaction, of slots whose history or choice changed."""
        self._change_listeners.append(listener)

    def on_forget(self, listener: Listener) -> None:
        """Hear, inside the transaction, of slots that were forgotten."""
        self._forget_listeners.append(listener)

    def on_withdraw(self, listener: Listener) -> None:
        """Hear of slots whose data must leave what was learned from it.

        That is after a user is forgotten, opts out, removes an item or makes one private. The call
        comes after the commit, and before the user's request is answered.
        """
        self._withdraw_listeners.append(listener)

    @property
    def items(self) -> ItemIndex:
        return self._stock.index

    def rows(self, slots: Ints, shareable: bool = False) -> Rows:
        """True ratings of listed items; with `shareable`, without those marked private."""
        items = self.items.catalogue_only
        return self._by_position(slots, shareable, items).ratings(len(items))

    def profiles(
        self, slots: Ints, shareable: bool = False, items: ItemIndex | None = None
    ) -> Profiles:
        """As `rows`, with events. Only if given `items` does it cover the member's own items."""
        items = self.items.catalogue_only if items is None else items
        histories = self._by_position(slots, shareable, items)
        events = histories.events(len(items), self._kinds.weights, self._settings)
        return Profiles(slots, histories.ratings(len(items)), events)

    def entries_of(self, slot: int) -> list[StoredEntry]:
        with self._database.snapshot():
            entries = self._histories.read(np.array([slot])).entries
            unlisted, kinds = self._stock.unlisted_ids(entries["item"]), self._kinds.names()
        index = self.items
        positions = index.positions_of_codes(entries["item"]).tolist()
        return [
            StoredEntry(
                unlisted[code] if at == NOT_LISTED else index.shown_ids[at],
                "" if at == NOT_LISTED else index.titles[at],
                kinds.get(kind),
                # Values are kept in single precision, whose last digits are not the user's.
                float(f"{value:.7g}"),
                None if flags & UNDATED else seconds,
                bool(flags & PRIVATE),
                at == NOT_LISTED,
            )
            for at, (code, value, seconds, kind, flags) in zip(
                positions, entries.tolist(), strict=True
            )
        ]

    def unlisted_count(self) -> int:
        return self._stock.waiting_count()

    def add(
        self,
        batch: Interactions,
        importing: bool = False,
        once: Callable[[Callable[[], Imported]], Imported] | None = None,
    ) -> Imported:
        """Store all of a batch or, after any fault, none of it.

        An import passes over forgotten users, and its events replace those with the same user,
        item, kind and time, so that it can be repeated. Any other batch is what users are doing
        now: it lifts their erasure, its events add up, and its time is the present unless given.
        `once` wraps the work inside its transaction, and may decline to run it again.
        """
        batch.check(self.items.scale)
        withdrawn: list[Ints] = []

        def work() -> Imported:
            return self._add(batch, importing, withdrawn)

        with self._database.transaction():
            stored = once(work) if once else work()
        if withdrawn:
            _tell(self._withdraw_listeners, np.concatenate(withdrawn))
        return stored

    def remove(self, user: str, item: str) -> None:
        """Delete a user's rating of an item, and their events with it."""
        with self._database.transaction():
            slots = np.array([self.users.slot_of(user)])
            code = self._stock.held_code(item, self._adopt(self.items))
            old = self._histories.read(slots)
            if code is None or code not in old.entries["item"]:
                raise NotFound(f"{user!r} has not rated {item!r}, and has no event with it")
            named = old.entries["item"] == code
            self._record_items(Act.UNRATE, slots, old.where(named))
            self._write(slots, old, old.where(~named))
        self._withdraw(slots)

    def choose(
        self, user: str, share: Share | None = None, extra_noise: float | None = None
    ) -> Choice:
        """Change what is given. A user may choose before their first rating, or once forgotten."""
        with self._database.transaction():
            self.users.enrol([user], lift_erasures=False)
            slots = self.users.lasting_slots([user])
            before = self.users.change_choice(int(slots[0]), None, None)
            choice = self.users.change_choice(int(slots[0]), share, extra_noise)
            if _shares_less(choice.share, before.share) or choice.extra_noise > before.extra_noise:
                hashes = [self.users.hash_of(user)]
                self.journal.record(Act.CHOOSE, choice.share, hashes, noise=choice.extra_noise)
            _tell(self._change_listeners, slots)
        if share == "none":
            _tell(self._withdraw_listeners, slots)
        return choice

    def forget(self, user: str) -> None:
        """Erase a user, in a way that outlasts an import and a restore. It can be repeated."""
        hashes = [self.users.hash_of(user)]
        with self._database.transaction():
            if not self.users.knows(user):
                raise no_such_user(user)
            if not self.users.is_forgotten(user):
                self.journal.record(Act.ERASE, hashes=hashes)
            slots = self._erase(hashes)
        self._withdraw(slots)

    def set_stock(self, items: Sequence[StockItem], aliases: Mapping[str, str]) -> ItemIndex:
        with self._database.transaction():
            self._adopted_version = -1
            return self._adopt(self._stock.replace(items, aliases))

    def adopt_newly_listed(self) -> None:
        """Make entries count whose items have entered the catalogue."""
        if self.items.catalogue.version != self._adopted_version:
            with self._database.transaction():
                self._adopt(self.items)

    def expire_events(self) -> None:
        """Delete the events that are older than the retention period."""
        horizon = self._settings.horizon(time.time())
        for slots in self._histories.with_events_before(horizon):
            with self._database.transaction():
                old = self._histories.read(slots)
                self._write(slots, old, old.where(old.is_rating | (old.entries["time"] >= horizon)))
            self._database.purge_log()

    def _by_position(self, slots: Ints, shareable: bool, items: ItemIndex) -> Histories:
        """The entries whose items have a position, with that in place of the code."""
        histories = self._histories.read(slots)
        if shareable:
            histories = histories.where(~histories.flagged(PRIVATE))
        codes = histories.entries["item"]
        listed = (codes >= 0) & (codes < items.listed)
        if not items.stock.codes or listed.all():
            return histories.where(listed)
        positions = items.positions_of_codes(codes)
        return histories.with_items(positions).where(positions != NOT_LISTED).merged()

    def _add(self, batch: Interactions, importing: bool, withdrawn: list[Ints]) -> Imported:
        index = self._adopt(self.items)
        expired = batch.is_event_before(self._settings.horizon(time.time()))
        # This also drops any user or item that the batch lists and no row names.
        batch = batch.take(~expired if expired.any() else slice(None))
        slots = self.users.enrol(batch.users, lift_erasures=not importing)[batch.user_index]
        erased = slots == UNKNOWN_USER
        if erased.any():
            batch, slots = batch.take(~erased), slots[~erased]
        entries, users = self._entries(batch, index, importing), 0
        for block, new in _blocks(slots, entries):
            old = self._histories.read(block)
            merged = old.merged(new, replace_events=importing)
            self._write(block, old, merged)
            if len((hiding := _newly_private(old, new)).rows):
                self._record_items(Act.MAKE_PRIVATE, block, hiding)
                withdrawn.append(block[np.unique(hiding.rows)])
            users += len(block)
        ratings = int(np.count_nonzero(batch.is_rating))
        return Imported(
            ratings=ratings,
            events=len(batch) - ratings,
            users=users,
            unlisted=int(
                np.count_nonzero((index.find(batch.items) == NOT_LISTED)[batch.item_index])
            ),
            skipped=int(np.count_nonzero(erased)),
            expired=int(np.count_nonzero(expired)),
        )

    def _entries(self, batch: Interactions, index: ItemIndex, importing: bool) -> Entries:
        entries, rated, times = np.zeros(len(batch), ENTRY), batch.is_rating, batch.column("times")
        entries["item"] = self._stock.codes(batch.items, index)[batch.item_index]
        entries["value"] = np.where(rated, batch.column("ratings"), batch.column("counts"))
        entries["time"] = np.where(times == NO_TIME, int(time.time()), times)
        entries["kind"] = RATING
        kinds, kind_index = compacted(batch.kinds, batch.column("kind_index")[~rated])
        entries["kind"][~rated] = self._kinds.numbers(kinds)[kind_index]
        entries["flags"][batch.column("private")] = PRIVATE
        if importing:
            entries["flags"][times == NO_TIME] |= UNDATED
        return entries

    def _adopt(self, index: ItemIndex) -> ItemIndex:
        """Recode the entries of unlisted items that are now listed, or are aliases.

        This is done once and for good. If a changed alias could move an event to another item, it
        would enter the network's sums a second time.
        """
        version = index.catalogue.version
        if version == self._adopted_version:
            return index
        unlisted = self._stock.unlisted_ids()
        codes = -np.arange(1 - min(unlisted, default=0), dtype=np.int32)
        recoded = codes.copy()
        recoded[[-code for code in unlisted]] = self._stock.codes(list(unlisted.values()), index)
        for slots in self._histories.with_unlisted_items() if (recoded != codes).any() else ():
            old = self._histories.read(slots)
            items = old.entries["item"]
            items = np.where(items < 0, recoded[np.maximum(-items, 0)], items)
            if (items != old.entries["item"]).any():
                self._write(slots, old, old.with_items(items).merged())
        self._database.after_commit(lambda: setattr(self, "_adopted_version", version))
        return index

    def _erase(self, hashes: Sequence[bytes]) -> Ints:
        slots = np.unique([self.users.erase(id_hash) for id_hash in hashes])
        old = self._histories.read(slots)
        self._histories.write(slots, old, Histories.from_bytes([b""] * len(slots)))
        _tell(self._forget_listeners, slots)
        return slots

    def _reapply(self, entry: JournalEntry) -> None:
        with self._database.transaction():
            if entry.act in (Act.UNRATE, Act.MAKE_PRIVATE):
                slots = self._withhold_items(entry)
            else:
                slots = self._narrow(entry) if entry.scope else self._erase(entry.digests)
        self._withdraw(slots)

    def _narrow(self, entry: JournalEntry) -> Ints:
        share, slots = cast(Share, entry.scope), self.users.reserve(entry.digests)
        for slot in slots.tolist():
            held = self.users.change_choice(slot, None, None)
            noise = max(held.extra_noise, entry.details.get("noise", 0))
            self.users.change_choice(slot, min(share, held.share, key=_SHARES.index), noise)
        _tell(self._change_listeners, slots)
        return slots

    def _record_items(self, act: Act, slots: Ints, named: Histories) -> None:
        """For each user and item, the user's hash and then a hash of each of the item's ids.

        A backup may hold the item under an id that has since become an alias.
        """
        _, firsts = np.unique(named.pair_keys(), return_index=True)
        items = self._item_ids(named.entries["item"][firsts])
        ids = {item: [item] for item in items}
        for alias, item in self.items.stock.aliases.items():
            if item in ids:
                ids[item].append(alias)
        hashes = [
            user + b"".join(self.users.item_hash(user, each) for each in ids[item])
            for user, item in zip(
                self.users.hashes_of(slots[named.rows[firsts]]), items, strict=True
            )
        ]
        self.journal.record(act, hashes=hashes)

    def _withhold_items(self, entry: JournalEntry) -> Ints:
        """Remove, or make private, the items that `_record_items` named."""
        asked: dict[bytes, set[bytes]] = {}
        for digest in entry.digests:
            starts = range(ID_HASH_BYTES, len(digest), ITEM_HASH_BYTES)
            items = (digest[start : start + ITEM_HASH_BYTES] for start in starts)
            asked.setdefault(digest[:ID_HASH_BYTES], set()).update(items)
        slots = self.users.slots_of_hashes(list(asked))
        slots = slots.compress(slots != UNKNOWN_USER)
        old, users = self._histories.read(slots), self.users.hashes_of(slots)
        pairs = zip(old.rows.tolist(), self._item_ids(old.entries["item"]), strict=True)
        named: Bools = np.array(
            [self.users.item_hash(users[row], item) in asked[users[row]] for row, item in pairs],
            bool,
        )
        hidden = Histories(old.rows, old.entries.copy(), old.row_count)
        hidden.entries["flags"][named] |= PRIVATE
        self._write(slots, old, old.where(~named) if entry.act == Act.UNRATE else hidden)
        return slots

    def _item_ids(self, codes: Ints) -> list[str]:
        listed, unlisted = self.items.catalogue.items, self._stock.unlisted_ids(codes)
        return [unlisted[code] if code < 0 else listed[code] for code in codes.tolist()]

    def _write(self, slots: Ints, old: Histories, new: Histories) -> None:
        self._histories.write(slots, old, new)
        _tell(self._change_listeners, slots)

    def _withdraw(self, slots: Ints) -> None:
        try:
            _tell(self._withdraw_listeners, slots)
        finally:
            self._database.purge_log()


def _blocks(slots: Ints, entries: Entries) -> Iterator[tuple[Ints, Histories]]:
    """Whole users at a time, in steps short enough for readers to get their turn in between."""
    order = np.argsort(slots, kind="stable")
    slots, start = slots[order], 0
    while start < len(slots):
        last = slots[min(start + _ENTRIES_IN_A_BLOCK, len(slots)) - 1]
        stop = int(np.searchsorted(slots, last, side="right"))
        block, rows = np.unique(slots[start:stop], return_inverse=True)
        yield block, Histories(rows, entries.take(order[start:stop]), len(block))
        start = stop


def _newly_private(old: Histories, new: Histories) -> Histories:
    """The new entries that make private an item that was not."""
    hiding = new.where(new.flagged(PRIVATE))
    if not len(hiding.rows):
        return hiding
    shown = old.where(~old.flagged(PRIVATE))
    return hiding.where(np.isin(hiding.pair_keys(), shown.pair_keys()))


def _shares_less(share: Share, than: Share) -> bool:
    return _SHARES.index(share) < _SHARES.index(than)


def _tell(listeners: list[Listener], slots: Ints) -> None:
    for listener in listeners:
        listener(slots)
