"""One rating or event as a program gives it, and what it hears back."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import SupportsFloat, TypeAlias

from trustveil.common.ids import require_text
from trustveil.errors import InvalidInput

Time: TypeAlias = datetime | float | str
LATEST_TIME = int(datetime(2106, 1, 1, tzinfo=UTC).timestamp()) - 1
MAX_RECORDS = 10_000
MAX_KEY_LENGTH = 256
TIME_RULE = "a time is an ISO 8601 date or a number of seconds since 1970, from 1970 to 2105"


@dataclass(frozen=True)
class Interaction:
    """With a rating it is a rating, and without one an event, such as a purchase or a play."""

    user: str
    item: str
    rating: float | None = None
    kind: str = ""
    count: float = 1
    time: Time | None = None
    """A time that names no zone is in UTC."""
    private: bool = False

    def __post_init__(self) -> None:
        require_text(self.user, self.item)
        require_text(self.kind, rule="an event's kind is text")
        if self.rating is not None:
            _require_number("rating", self.rating)
        _require_number("count", self.count)

    @property
    def seconds(self) -> int | None:
        """The time, in seconds since 1970."""
        if self.time is None:
            return None
        with suppress(ValueError, TypeError, OverflowError):
            time = self.time
            if isinstance(time, str):
                # Eight digits are a date, as in 20240131.
                time = (
                    int(time) if time.isdigit() and len(time) > 8 else datetime.fromisoformat(time)
                )
            if isinstance(time, datetime):
                time = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
            if 0 <= time <= LATEST_TIME:
                return int(time)
        raise InvalidInput(TIME_RULE)


@dataclass(frozen=True)
class Imported:
    """What became of a batch of ratings and events."""

    ratings: int = 0
    users: int = 0
    unlisted: int = 0
    """Those of items that are in neither catalogue nor stock. They count once the item is."""
    events: int = 0
    skipped: int = 0
    """Rows of users who were forgotten, which an import does not store."""
    expired: int = 0
    """Events that were already older than the retention period, and were not stored."""
    read: str = field(default="", compare=False)
    """For a file, which columns were used and how many rows were read."""


def _require_number(name: str, value: object) -> None:
    if not isinstance(value, SupportsFloat):
        raise InvalidInput(f"a {name} is a number, not {type(value).__name__}")
    with suppress(OverflowError):
        if abs(float(value)) < 1e38:
            return
    raise InvalidInput(f"a {name} must be a finite number")
