"""Query strings as list options. A site sends the same few again and again, so they are kept.

FastAPI's own reading of query parameters took half of the application's time for each request.
"""

from functools import lru_cache
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.datastructures import QueryParams

from trustveil.api.schemas import ListQuery
from trustveil.common.list_options import ListOptions

_LONGEST_KEPT = 256
_REPEATABLE = ("where", "exclude")


def described(model: type[ListQuery]) -> list[dict[str, Any]]:
    """The model's fields as OpenAPI parameters."""
    return [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema}
        for name, schema in model.model_json_schema()["properties"].items()
    ]


def options_in(query: bytes, model: type[ListQuery]) -> ListOptions:
    return (_kept if len(query) <= _LONGEST_KEPT else _parse)(query, model)


def _parse(query: bytes, model: type[ListQuery]) -> ListOptions:
    given = QueryParams(query)
    values = {key: given.getlist(key) if key in _REPEATABLE else given[key] for key in given}
    try:
        return model.model_validate(values).options()
    except ValidationError as error:
        faults = [{**fault, "loc": ("query", *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(faults) from None


_kept = lru_cache(maxsize=1024)(_parse)
