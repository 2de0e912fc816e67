"""What requests and responses hold. The OpenAPI description is generated from these."""

from typing import Annotated, Any, Literal
from urllib.parse import unquote

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from trustveil.common.ids import MAX_ID_LENGTH, check_ids, require_text
from trustveil.common.interaction import Interaction
from trustveil.common.list_options import (
    DEFAULT_COUNT,
    MAX_CONDITIONS,
    MAX_COUNT,
    MAX_NAMED_ITEMS,
    MAX_REASONS,
    ListOptions,
)
from trustveil.errors import InvalidInput, LimitExceeded
from trustveil.recommend.engines import DEFAULT_ENGINE, ENGINES

MAX_USERS_IN_A_PAGE = 10_000
MAX_EXCLUSIONS_IN_A_URL = 1000


def _checked_id(text: str) -> str:
    try:
        require_text(text)
        check_ids("user or item", [text])
    except InvalidInput as error:
        raise ValueError(str(error)) from None
    return text


def _number_as_text(given: object) -> object:
    """Many programs hold ids as integers, and 7 must name what "7" names in a file."""
    return str(given) if type(given) is int else given


def path_id(segment: str) -> str:
    """Paths are routed before they are decoded, so that an id may hold a slash."""
    try:
        return _checked_id(unquote(segment, errors="strict"))
    except UnicodeError:
        raise InvalidInput("the id in the path is not percent-encoded UTF-8") from None
    except ValueError as error:
        raise InvalidInput(str(error)) from None


_Text = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH)]
Id = Annotated[
    _Text,
    BeforeValidator(_number_as_text, json_schema_input_type=_Text | int),
    AfterValidator(_checked_id),
]
Condition = Annotated[str, Field(pattern="^[^:]+:.+$", examples=["genres:Comedy"])]


class _Request(BaseModel):
    """A misspelt key is refused, since ignoring it would silently drop a filter."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, frozen=True, use_attribute_docstrings=True
    )


class ListQuery(_Request):
    n: int = Field(DEFAULT_COUNT, ge=1, le=MAX_COUNT)
    """How many items to give."""
    offset: int = Field(0, ge=0, lt=MAX_COUNT)
    """How many of the best items to pass over, for a later page."""
    where: list[Condition] = Field([], max_length=MAX_CONDITIONS)
    """ATTRIBUTE:VALUE. Every condition must hold; `genres:Comedy|Drama` means either value."""
    exclude: list[Id] = Field([], max_length=MAX_EXCLUSIONS_IN_A_URL)
    """Items to leave out."""
    reasons: int = Field(0, ge=0, le=MAX_REASONS)
    """How many of the user's or the basket's own items to name for each entry."""

    def options(self) -> ListOptions:
        where = tuple((a, v) for a, _, v in (text.partition(":") for text in self.where))
        try:
            return ListOptions.of(
                self.n,
                getattr(self, "engine", DEFAULT_ENGINE),
                reasons=self.reasons,
                where=where,
                exclude=self.exclude,
                offset=self.offset,
            )
        except LimitExceeded as error:  # It is the values that are too large, not the request.
            raise InvalidInput(str(error)) from None


class UserListQuery(ListQuery):
    engine: str = Field(DEFAULT_ENGINE, json_schema_extra={"enum": list(ENGINES)})
    """Which engine ranks."""


class BasketRequest(ListQuery):
    model_config = ConfigDict(strict=True)

    basket: list[Id] = Field(max_length=MAX_NAMED_ITEMS)
    """What the visitor has chosen. An empty basket gives popular items."""
    exclude: list[Id] = Field([], max_length=MAX_NAMED_ITEMS)
    """Items to leave out."""


class Event(_Request):
    model_config = ConfigDict(strict=True)

    user: Id
    item: Id
    rating: float | None = None
    """With a rating this replaces the user's rating of the item. Without one it is an event."""
    kind: str = ""
    """Such as `purchase` or `view`."""
    count: float = Field(1, gt=0)
    time: str | float | None = None
    """ISO 8601, in UTC unless it names a zone, or seconds since 1970. By default, now."""
    private: bool = False
    """Use this for the user's own recommendations only."""

    def interaction(self) -> Interaction:
        return Interaction(**self.model_dump())


class SharingChoice(_Request):
    share: Literal["rows", "pairs", "sums", "none"]
    """The most that may leave the peer about this user."""


class PageQuery(_Request):
    after: str = ""
    """The last id of the page before."""
    limit: int = Field(1000, ge=1, le=MAX_USERS_IN_A_PAGE)


class _Response(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Reason(_Response):
    item: str
    title: str


class Entry(_Response):
    item: str
    title: str
    score: float
    """Higher is better. Compare scores within one list only."""
    because: list[Reason] = []
    """Present if `reasons` was asked for."""


class ItemList(_Response):
    items: list[Entry]
    """Best first."""
    unknown_user: bool = False
    """Present if no peer holds the user, so that these are popular items."""
    missing: list[str] = []
    """Present if some services did not answer, and the list is from the rest."""
    notes: list[str] = []


class Recorded(_Response):
    ratings: int
    events: int
    users: int
    unlisted: int
    """Those whose item is in neither catalogue nor stock. They count once it is."""
    expired: int
    """Events that were older than the retention period, and were not stored."""


class UserPage(_Response):
    users: list[str]
    next: str | None
    """Pass this as `after` for the next page. It is null on the last."""


class UserExport(_Response):
    model_config = ConfigDict(extra="allow")

    user: str
    peer: str
    share: str
    ratings: list[dict[str, Any]]
    events: list[dict[str, Any]]
    disclosed: dict[str, Any]
    """What has left the peer about this user."""


class Health(_Response):
    status: Literal["up"] = "up"


class Problem(_Response):
    """RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    request_id: str
    """The same in the log of every service that the request reached."""
