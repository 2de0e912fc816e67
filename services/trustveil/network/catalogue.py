"""The network's list of items. It only grows, so an item's position never changes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field

from trustveil.arrays.rows import Floats, Ints, Scale
from trustveil.common.ids import plain_id
from trustveil.errors import Conflict, InvalidInput, LimitExceeded
from trustveil.storage.records import Record

MAX_ITEMS = 500_000
NOT_LISTED = -1


class Catalogue(Record):
    version: int = 1
    scale: Scale = Scale(1.0, 5.0)
    items: tuple[str, ...] = ()
    titles: tuple[str, ...] = ()
    """One for each item, empty where it has none."""
    published_popularity: tuple[float | None, ...] = ()
    attributes: dict[str, tuple[tuple[str, ...], ...]] = Field(default_factory=dict)
    """For each public attribute, such as genres, every item's values."""
    public: bool = False
    """Whether someone has declared that other organisations may see these items."""

    def __len__(self) -> int:
        return len(self.items)

    @property
    def is_public(self) -> bool:
        return self.public or not self.items

    @cached_property
    def popularity(self) -> Floats | None:
        """Each item's public popularity, 0 where it was not given; None if none was."""
        weights = np.array([weight or 0.0 for weight in self.published_popularity])
        return weights if weights.any() else None

    @cached_property
    def _position_of(self) -> dict[str, int]:
        return {item: position for position, item in enumerate(self.items)}

    def positions(self, items: Sequence[str]) -> Ints:
        """Each item's position, or NOT_LISTED."""
        find = self._position_of.get
        return np.array([find(plain_id(item), NOT_LISTED) for item in items], np.int32)

    def extended(
        self,
        items: Sequence[str],
        titles: Sequence[str] | None = None,
        popularity: Sequence[float | None] | None = None,
        scale: Scale | None = None,
        attributes: Mapping[str, Sequence[Sequence[str]]] | None = None,
    ) -> Self:
        """The next version. Items already listed keep their place and take any new details."""
        items, scale = list(map(plain_id, items)), scale or self.scale
        if self.items and (scale.low > self.scale.low or scale.high < self.scale.high):
            raise Conflict(f"the rating scale is {self.scale}, and can only be widened")
        if not -np.inf < scale.low < scale.high < np.inf:
            raise InvalidInput(f"{scale} is not a rating scale", "give-scale")
        # Sorted, because the order of a ratings file would tell what its first users rated.
        listed = (*self.items, *sorted(set(items) - set(self.items)))
        if len(listed) > MAX_ITEMS:
            raise LimitExceeded(f"a catalogue holds at most {MAX_ITEMS:,} items")
        title_of = dict(zip(self.items, self.titles, strict=True))
        weight_of = dict(zip(self.items, self.published_popularity, strict=True))
        if titles is not None:
            title_of |= {item: title for item, title in zip(items, titles, strict=True) if title}
        if popularity is not None:
            given = zip(items, popularity, strict=True)
            weight_of |= {item: weight for item, weight in given if weight is not None}
        values_of = {n: dict(zip(self.items, v, strict=True)) for n, v in self.attributes.items()}
        for name, column in (attributes or {}).items():
            cells = zip(items, column, strict=True)
            values_of.setdefault(name, {}).update({i: tuple(v) for i, v in cells if v})
        return type(self)(
            version=self.version + 1,
            public=self.public,
            scale=scale,
            items=listed,
            titles=tuple(title_of.get(item, "") for item in listed),
            published_popularity=tuple(map(weight_of.get, listed)),
            attributes={n: tuple(v.get(i, ()) for i in listed) for n, v in values_of.items()},
        )
