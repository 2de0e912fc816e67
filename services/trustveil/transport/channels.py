"""Calls to other services: mutual TLS, a deadline on each, and failures as Trustveil's errors."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, partialmethod
from typing import Any, TypeVar, cast

import grpc

from trustveil.errors import NotFound
from trustveil.network.identity import Identity
from trustveil.network.roster import PATIENCE_SECONDS, Endpoint, Role, tls_name
from trustveil.transport.circuit_breaker import CircuitBreaker
from trustveil.transport.diagnosis import diagnose
from trustveil.transport.requests import REQUEST_ID_KEY, TOKEN_KEY, current_request, new_request_id
from trustveil.transport.status import MAX_MESSAGE_BYTES, error_of, is_answer, no_answer

UNARY_SECONDS = 120.0
STREAM_SECONDS = 3600.0

_SUPERPEER_PATIENCE = 3 / 8
"""A super-peer has a stand-in, so it gets this part of a peer's time."""
_SILENCE = 0.9
"""A failure that took this part of the patience was silence, and not a refusal."""
_OWNER_PING_SECONDS = 30
"""A ping waits behind the data, and a table keeps a slow link full for long."""
_CHANNEL_OPTIONS = {
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.enable_http_proxy": 0,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.service_config_disable_resolution": 1,
    "grpc.dns_min_time_between_resolutions_ms": 200,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.keepalive_time_ms": 1000,
    "grpc.http2.max_pings_without_data": 0,
}
Stub = TypeVar("Stub")


class ChannelPool:
    """One party's channels, which follow the roster and a renewed certificate.

    With `passes_over_silent_peers`, calls to a peer that is frozen or cut off fail at once.
    """

    def __init__(
        self,
        identity: Identity,
        locate: Callable[[str], Endpoint],
        patience: float = PATIENCE_SECONDS,
        passes_over_silent_peers: bool = False,
    ) -> None:
        self.identity = identity
        self._locate = locate
        self._patience = patience
        self._lock = threading.Lock()
        self._connections: dict[str, _Connection] = {}
        self._breaker = CircuitBreaker(self._answers) if passes_over_silent_peers else None

    def stub(self, name: str, stub_type: Callable[[grpc.Channel], Stub]) -> Stub:
        """A stub for the named service. Take a new one for each request; that costs nothing."""
        endpoint = self._locate(name)
        if self._breaker and self._breaker.is_silent(name):
            raise no_answer(name)
        with self._lock:
            connection = self._connections.get(name)
            if connection is None or not connection.suits(endpoint, self.identity):
                # Calls still under way keep the old channel alive; it closes when they end.
                connection = self._connections[name] = self._connect(endpoint)
            if stub_type not in connection.stubs:
                connection.stubs[stub_type] = stub_type(cast(grpc.Channel, connection))
            return cast(Stub, connection.stubs[stub_type])

    def close(self) -> None:
        with self._lock:
            for connection in self._connections.values():
                connection.channel.close()
            self._connections.clear()

    def _connect(self, endpoint: Endpoint) -> "_Connection":
        breaker = self._breaker if endpoint.role == Role.PEER else None
        return _Connection(
            endpoint, self.identity, _Failures(endpoint, self.identity, self._patience, breaker)
        )

    def _answers(self, name: str) -> bool:
        with open_channel(self._locate(name), self.identity, self._patience) as channel:
            check: Any = channel.unary_unary("/grpc.health.v1.Health/Check")
            began = time.monotonic()
            with suppress(grpc.RpcError):
                check(b"", timeout=self._patience)
        # A quick failure counts too: a peer that is restarting costs its callers no time.
        return time.monotonic() - began < _SILENCE * self._patience


def open_channel(
    endpoint: Endpoint, identity: Identity, patience: float = PATIENCE_SECONDS
) -> grpc.Channel:
    if endpoint.address is None:
        raise NotFound(f"{endpoint.name} runs no service")
    credentials = grpc.ssl_channel_credentials(
        identity.network_ca.encode(), identity.key.encode(), identity.certificate.encode()
    )
    patience *= _SUPERPEER_PATIENCE if endpoint.role == Role.SUPERPEER else 1
    ping_ms = int(1000 * (_OWNER_PING_SECONDS if endpoint.role == Role.OWNER else patience))
    options = _CHANNEL_OPTIONS | {
        "grpc.ssl_target_name_override": tls_name(endpoint.name),
        # The documented keepalive_timeout_ms does not end a silent connection by itself.
        "grpc.http2.ping_timeout_ms": ping_ms,
        "grpc.keepalive_timeout_ms": ping_ms,
        "grpc.min_reconnect_backoff_ms": int(1000 * patience),  # gRPC's time to connect
    }
    return grpc.secure_channel(f"dns:///{endpoint.address}", credentials, list(options.items()))


@dataclass
class _Failures:
    """What has gone wrong on one channel."""

    endpoint: Endpoint
    identity: Identity
    patience: float
    breaker: CircuitBreaker | None
    seen: bool = False

    def explain(self, began: float, faults: list[Exception], failure: grpc.RpcError) -> Exception:
        if failure.code() == grpc.StatusCode.UNAVAILABLE and not is_answer(failure):
            self.seen = True
            # A service that refuses connections costs no time, so it is simply asked again.
            if self.breaker and time.monotonic() - began > _SILENCE * self.patience:
                self.breaker.note(self.endpoint.name)
            if not faults and (
                cause := diagnose(failure.details() or "", self.endpoint, self.identity)
            ):
                return cause
        return faults[0] if faults else error_of(failure, self.endpoint.name)


class _Connection:
    """Stands in for a channel when a generated stub is built, and wraps each of its methods."""

    def __init__(self, endpoint: Endpoint, identity: Identity, failures: _Failures) -> None:
        self.channel = open_channel(endpoint, identity, failures.patience)
        self.stubs: dict[object, object] = {}
        self._endpoint = endpoint
        self._identity = identity
        self._failures = failures

    def suits(self, endpoint: Endpoint, identity: Identity) -> bool:
        # A failed channel backs off from DNS for up to two minutes; a new one asks at once.
        unchanged = endpoint.address == self._endpoint.address and identity is self._identity
        return unchanged and not self._failures.seen

    def _method(self, shape: str, path: str, **codecs: Any) -> "_Method":
        send = getattr(self.channel, shape)(path, **codecs)
        return _Method(send, shape, self._failures, self.channel)

    unary_unary = partialmethod(_method, "unary_unary")
    unary_stream = partialmethod(_method, "unary_stream")
    stream_unary = partialmethod(_method, "stream_unary")
    stream_stream = partialmethod(_method, "stream_stream")


@dataclass(frozen=True)
class _Method:
    send: Callable[..., Any]
    shape: str
    failures: _Failures
    channel: grpc.Channel
    """Held so that it stays open for as long as this method can be called."""

    def __call__(self, request: Any, timeout: float | None = None, **options: Any) -> Any:
        if timeout is None:
            timeout = UNARY_SECONDS if self.shape == "unary_unary" else STREAM_SECONDS
        parent = current_request.get()
        if parent and parent.deadline is not None:
            timeout = min(timeout, parent.deadline - time.monotonic())
        metadata = [(REQUEST_ID_KEY, parent.id if parent else new_request_id())]
        if parent and parent.token:
            metadata.append((TOKEN_KEY, parent.token))
        faults: list[Exception] = []
        explain = partial(self.failures.explain, time.monotonic(), faults)
        if self.shape.startswith("stream"):
            request = _noting_faults(request, faults)
        try:
            answer = self.send(request, timeout=timeout, metadata=metadata, **options)
        except grpc.RpcError as failure:
            raise explain(failure) from None
        return self._responses(answer, explain) if self.shape.endswith("stream") else answer

    def _responses(
        self, stream: Any, explain: Callable[[grpc.RpcError], Exception]
    ) -> Iterator[Any]:
        try:
            yield from stream
        except grpc.RpcError as failure:
            raise explain(failure) from None
        finally:
            stream.cancel()


def _noting_faults(requests: Iterable[Any], faults: list[Exception]) -> Iterator[Any]:
    """gRPC reads requests on a thread of its own and would swallow what they raise."""
    try:
        yield from requests
    except Exception as fault:
        faults.append(fault)
        raise
