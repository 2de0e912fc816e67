"""The items as one peer knows them: the network's catalogue, followed by its member's own.

A stored entry names its item by a code. That is the catalogue position where there is one, which
never changes, and otherwise a negative number that `peer.stock` hands out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from trustveil.arrays.lookup import positions as positions_in
from trustveil.arrays.rows import Bools, Floats, Ints, Scale
from trustveil.common.ids import plain_id
from trustveil.common.list_options import ListOptions
from trustveil.errors import InvalidInput, listed
from trustveil.network.catalogue import NOT_LISTED, Catalogue

Attributes: TypeAlias = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class StockItem:
    """An item that this member offers or once offered. Its details override the catalogue's."""

    id: str
    title: str = ""
    attributes: Attributes = field(default_factory=dict)
    offered: bool = True


@dataclass(frozen=True, eq=False)
class Stock:
    items: Sequence[StockItem] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The member's own ids, each with the item that it stands for, oldest first."""
    codes: Mapping[str, int] = field(default_factory=dict)
    """Those of the items that the catalogue did not list when they were stocked."""


class ItemIndex:
    """It never changes; the store makes a new one when the catalogue or the stock does."""

    def __init__(self, catalogue: Catalogue, stock: Stock) -> None:
        self.catalogue, self.stock = catalogue, stock
        self.listed = len(catalogue)
        """The first position that is not the catalogue's."""
        stocked = [item.id for item in stock.items]
        places = catalogue.positions(stocked).tolist()
        own = [item for item, place in zip(stocked, places, strict=True) if place == NOT_LISTED]
        self._own = {item: self.listed + at for at, item in enumerate(own)}
        self.ids: tuple[str, ...] = catalogue.items + tuple(own)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def scale(self) -> Scale:
        return self.catalogue.scale

    @cached_property
    def catalogue_only(self) -> "ItemIndex":
        """The only items that may enter anything that leaves the peer."""
        return ItemIndex(self.catalogue, Stock())

    @cached_property
    def titles(self) -> tuple[str, ...]:
        given = {item.id: item.title for item in self.stock.items if item.title}
        titles = self.catalogue.titles + ("",) * len(self._own)
        return tuple(map(given.get, self.ids, titles)) if given else titles

    @cached_property
    def attributes(self) -> dict[str, tuple[tuple[str, ...], ...]]:
        """For each attribute, every item's values."""
        columns = {
            name: [*column, *[()] * len(self._own)]
            for name, column in self.catalogue.attributes.items()
        }
        for item, position in zip(self.stock.items, self._stock_positions.tolist(), strict=True):
            for name, values in item.attributes.items():
                if name not in columns:
                    columns[name] = [()] * len(self)
                columns[name][position] = values
        return {name: tuple(column) for name, column in columns.items()}

    @cached_property
    def popularity(self) -> Floats | None:
        public = self.catalogue.popularity
        return None if public is None else np.pad(public, (0, len(self._own)))

    @cached_property
    def shown_ids(self) -> tuple[str, ...]:
        """What answers call each item: its first alias, or else its id."""
        alias_of = {item: alias for alias, item in reversed(list(self.stock.aliases.items()))}
        return tuple(map(alias_of.get, self.ids, self.ids)) if alias_of else self.ids

    @cached_property
    def in_stock(self) -> Bools | None:
        """Which items may be recommended here; None if all may."""
        if not self.stock.items:
            return None
        marks = np.zeros(len(self), bool)
        marks[self._stock_positions] = [item.offered for item in self.stock.items]
        if not marks.any():
            # An item whose id is the alias of another would be taken for that other.
            marks = self.find(self.shown_ids) == np.arange(len(self))
        return marks

    def positions(self, ids: Sequence[str]) -> Ints:
        """Each item's position, or NOT_LISTED. The ids are those in `self.ids`."""
        found = self.catalogue.positions(ids)
        for at in np.flatnonzero(found == NOT_LISTED).tolist() if self._own else ():
            found[at] = self._own.get(plain_id(ids[at]), NOT_LISTED)
        return found

    def resolved(self, ids: Sequence[str]) -> list[str]:
        """The ids that a caller gave, with each alias replaced by its item."""
        return [self.stock.aliases.get(item, item) for item in map(plain_id, ids)]

    def find(self, ids: Sequence[str]) -> Ints:
        """As `positions`, for the ids that a caller gave."""
        return self.positions(self.resolved(ids))

    def positions_of_codes(self, codes: Ints) -> Ints:
        found = np.where(codes < self.listed, codes, NOT_LISTED)
        own = np.flatnonzero(codes < 0)
        known, places = self._own_codes
        found[own] = places[positions_in(known, codes[own])]
        return found

    def allowed(self, options: ListOptions) -> Bools | None:
        """Which items are in stock, meet every condition and are not excluded; None if all."""
        if not (options.where or options.exclude):
            return self.in_stock
        marks = np.ones(len(self), bool) if self.in_stock is None else self.in_stock.copy()
        for attribute, wanted in options.where:
            having, matches = self._items_by_value(attribute), np.zeros(len(self), bool)
            for value in wanted.split("|"):
                matches[having.get(_folded(value), [])] = True
            marks &= matches
        excluded = self.find(options.exclude)
        marks[excluded[excluded != NOT_LISTED]] = False
        return marks

    @cached_property
    def _stock_positions(self) -> Ints:
        return self.positions([item.id for item in self.stock.items])

    @cached_property
    def _own_codes(self) -> tuple[Ints, Ints]:
        """The codes in ascending order, and their positions, followed by NOT_LISTED."""
        ids = sorted(self.stock.codes, key=self.stock.codes.__getitem__)
        codes = np.array([self.stock.codes[item] for item in ids], np.int32)
        return codes, np.append(self.positions(ids), NOT_LISTED)

    @cached_property
    def _inverted(self) -> dict[str, dict[str, Ints]]:
        return {}

    def _items_by_value(self, attribute: str) -> dict[str, Ints]:
        names = {_folded(name): name for name in self.attributes}
        name = attribute if attribute in self.attributes else names.get(_folded(attribute))
        if name is None:
            known = f"they have {listed(list(self.attributes))}" if names else "they have none"
            raise InvalidInput(
                f"the items have no attribute {attribute[:80]!r}; {known}", "name-attribute"
            )
        if name not in self._inverted:
            having: dict[str, list[int]] = {}
            for position, values in enumerate(self.attributes[name]):
                for value in values:
                    having.setdefault(_folded(value), []).append(position)
            self._inverted[name] = {value: np.array(found) for value, found in having.items()}
        return self._inverted[name]


def _folded(text: str) -> str:
    return plain_id(text).casefold()
