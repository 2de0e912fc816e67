"""How a user's events with an item, such as views and purchases, become one strength.

The strength is log2(1 + the sum of each event's count x its kind's weight x its recency). One
recent purchase gives 1, and repeats add less and less, as in Hu, Koren and Volinsky (ICDM 2008).
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field, field_validator

from trustveil.arrays.interactions import NO_TIME, Interactions
from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.common.ids import plain_id
from trustveil.common.validation import Validated
from trustveil.recommend.answers import Profiles

DAY = 86_400
_KIND_WEIGHTS = {
    **dict.fromkeys(("view", "click", "pageview"), 0.25),
    **dict.fromkeys(("cart", "addtocart", "add_to_cart", "wishlist"), 0.5),
    **dict.fromkeys(("dislike", "hide", "refund", "skip"), 0.0),
}
_LEAST_RECENCY = 0.25
"""An old event still says something about a user's taste."""


class EventSettings(Validated):
    kinds: dict[str, Annotated[float, Field(ge=0, le=1000)]] = Field(
        default_factory=dict,
        description="weights for kinds of event, beside the usual ones; other kinds weigh 1",
    )
    half_life_days: float = Field(
        365, ge=0.001, description="how quickly an event fades beside the user's latest"
    )
    retention_days: float = Field(
        0, ge=0, description="events older than this are deleted; 0 keeps them for ever"
    )

    @field_validator("kinds")
    @classmethod
    def _normalise_kinds(cls, kinds: dict[str, float]) -> dict[str, float]:
        return {plain_kind(kind): weight for kind, weight in kinds.items()}

    def horizon(self, now: float) -> int:
        """The time before which events are not kept."""
        return max(int(now - self.retention_days * DAY), 0) if self.retention_days else 0

    def weights_of(self, kinds: Sequence[str]) -> Floats:
        weights = _KIND_WEIGHTS | self.kinds
        return np.array([weights.get(plain_kind(kind), 1) for kind in kinds], np.float32)


def plain_kind(kind: str) -> str:
    return plain_id(kind).casefold()


def strengths(
    rows: Ints,
    items: Ints,
    amounts: Floats,
    times: Ints,
    shape: tuple[int, int],
    settings: EventSettings,
) -> Rows:
    """Users x items, from each event's user, item, weighted count and time, in any order.

    Age is measured from the user's own latest event. A strength therefore depends on no clock and
    on nobody else, and an old log ranks as well as a fresh one.
    """
    row_count, item_count = shape
    if not len(rows):
        return Rows.empty(row_count, item_count)
    if times.max() != NO_TIME:
        latest = np.full(row_count, NO_TIME, times.dtype)
        np.maximum.at(latest, rows, times)
        ages = np.where(times == NO_TIME, 0, latest[rows] - times).astype(np.float32)
        fading = np.exp2(ages / -(settings.half_life_days * DAY))
        amounts = amounts * (_LEAST_RECENCY + (1 - _LEAST_RECENCY) * fading)
    keys = rows.astype(np.int64) * item_count + items
    if (keys[1:] <= keys[:-1]).any():
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        firsts = np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1])))
        amounts = np.add.reduceat(amounts[order], firsts)
        rows, items = rows[order[firsts]], items[order[firsts]]
    sizes = np.bincount(rows, minlength=row_count)
    return Rows.from_sizes(sizes, items, np.log2(1 + amounts), item_count)


def profiles_of(batch: Interactions, settings: EventSettings | None = None) -> Profiles:
    """What a peer would make of the batch, with a row for each of its users."""
    settings = settings or EventSettings()
    shape, rated = (len(batch.users), len(batch.items)), batch.is_rating
    rows, items, times = batch.user_index, batch.item_index, batch.column("times")
    amounts = batch.column("counts") * settings.weights_of(batch.kinds)[batch.column("kind_index")]
    return Profiles(
        np.arange(shape[0]),
        Rows.from_cells(rows[rated], items[rated], batch.column("ratings")[rated], *shape),
        strengths(rows[~rated], items[~rated], amounts[~rated], times[~rated], shape, settings),
    )
