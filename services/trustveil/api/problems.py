"""Every failure as an RFC 9457 problem with the fitting status."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from trustveil import errors
from trustveil.api.schemas import Problem
from trustveil.network.tokens import NEW_CREDENTIAL
from trustveil.runtime.telemetry import log
from trustveil.transport.requests import current_request, new_request_id
from trustveil.transport.status import SLOW_DOWN

MEDIA_TYPE = "application/problem+json"
_FAULTS_NAMED = 5
_BY_REMEDY = {NEW_CREDENTIAL: 401, SLOW_DOWN: 429}
_BY_KIND = {
    errors.InvalidInput: 422,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.NotReady: 409,
    errors.Refused: 403,
    errors.LimitExceeded: 413,
    errors.Unavailable: 503,
    errors.StorageFault: 503,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


def problem_of(error: Exception) -> Response:
    if isinstance(error, errors.TrustveilError):
        statuses = (status for kind, status in _BY_KIND.items() if isinstance(error, kind))
        status = next(statuses, 500)
        # A peer that cannot be reached is no fault of the caller's token, whatever the remedy.
        return _problem(
            status if status >= 500 else _BY_REMEDY.get(error.remedy, status), str(error)
        )
    if isinstance(error, RequestValidationError):
        return _invalid(error.errors())
    if isinstance(error, HTTPException):
        return _problem(error.status_code, error.detail, error.headers)
    log.error("a call failed unexpectedly", exc_info=error)
    return _problem(500, "the HTTP service failed unexpectedly; its log has this request's id")


def _invalid(faults: Sequence[Any]) -> Response:
    """Says where each fault lies, and never repeats the input."""
    first = faults[0]
    if first["type"] == "json_invalid":
        where = f"{first['ctx']['error']} at character {first['loc'][-1]}"
        return _problem(400, f"the body is not JSON: {where}")
    said = [
        f"{'.'.join(map(str, fault['loc']))[:100]}: {fault['msg'].removeprefix('Value error, ')}"
        for fault in faults[:_FAULTS_NAMED]
    ]
    more = f"; and {len(faults) - len(said):,} more" if len(faults) > len(said) else ""
    return _problem(422, "; ".join(said) + more)


def _problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    request = current_request.get()
    problem = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail.encode(errors="replace").decode(),
        request_id=request.id if request else new_request_id(),
    )
    all_headers = {**_HEADERS.get(status, {}), **(headers or {})}
    return Response(problem.model_dump_json(), status, all_headers, MEDIA_TYPE)
