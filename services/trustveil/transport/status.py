"""Trustveil's errors as gRPC status codes, and back."""

from urllib.parse import unquote

import grpc

from trustveil import errors

MAX_MESSAGE_BYTES = 16 * 2**20
OWN_ERROR_KEY = "trustveil-error"
"""Trailing metadata that tells a service's own message from gRPC's, and holds its remedy."""
SLOW_DOWN = "slow-down"
"""The remedy that tells a limit on rate from a limit on size."""

_CODES: dict[type[errors.TrustveilError], grpc.StatusCode] = {
    errors.InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.Conflict: grpc.StatusCode.ALREADY_EXISTS,
    errors.Refused: grpc.StatusCode.PERMISSION_DENIED,
    errors.NotReady: grpc.StatusCode.FAILED_PRECONDITION,
    errors.LimitExceeded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    errors.StorageFault: grpc.StatusCode.DATA_LOSS,
}
_ERRORS = {code: kind for kind, code in _CODES.items()}
_SILENCES = {
    grpc.StatusCode.UNAVAILABLE: "did not answer",
    grpc.StatusCode.DEADLINE_EXCEEDED: "did not answer in time",
    grpc.StatusCode.CANCELLED: "broke off the call",
}


def code_of(error: errors.TrustveilError) -> grpc.StatusCode:
    codes = (code for kind, code in _CODES.items() if isinstance(error, kind))
    return next(codes, grpc.StatusCode.ABORTED)


def no_answer(
    service: str, code: grpc.StatusCode = grpc.StatusCode.UNAVAILABLE
) -> errors.Unavailable:
    return errors.Unavailable(f"{service} {_SILENCES[code]}", "start-services")


def is_answer(failure: grpc.RpcError) -> bool:
    """Whether the service itself gave this error."""
    return any(entry.key == OWN_ERROR_KEY for entry in failure.trailing_metadata() or ())


def error_of(failure: grpc.RpcError, service: str) -> errors.TrustveilError:
    code, details = failure.code(), failure.details() or ""
    kind = _ERRORS.get(code, errors.TrustveilError)
    if is_answer(failure):
        trailers = {entry.key: entry.value for entry in failure.trailing_metadata()}
        return kind(details, unquote(trailers[OWN_ERROR_KEY]))
    if code in _SILENCES:
        return no_answer(service, code)
    if code == grpc.StatusCode.UNIMPLEMENTED:
        return errors.NotReady(
            f"{service} runs an older Trustveil, which lacks this call; upgrade and restart it"
        )
    return kind(f"{service}: {details}", SLOW_DOWN if "Concurrent RPC limit" in details else "")
