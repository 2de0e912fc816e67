"""A gRPC server on which every call passes the gate, and no stray exception reaches a caller."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, TypeAlias, TypeVar
from urllib.parse import quote

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from trustveil.errors import InvalidInput, Refused, TrustveilError, Unavailable
from trustveil.network.certificates import Holder
from trustveil.network.identity import MemberIdentity
from trustveil.network.roster import Role, Scope
from trustveil.runtime.gate import Gate
from trustveil.runtime.telemetry import Telemetry, log
from trustveil.transport.requests import (
    REQUEST_ID_KEY,
    TOKEN_KEY,
    Request,
    accepted_id,
    current_request,
)
from trustveil.transport.status import MAX_MESSAGE_BYTES, OWN_ERROR_KEY, code_of
from trustveil.wire.v1 import node_pb2

_THREADS = 512
_MAX_DETAILS_BYTES = 1500
"""gRPC sends each byte as up to three, and may drop a call whose metadata passes 8 KB."""
_MAX_REMEDY = 200
_SERVER_OPTIONS = {
    "grpc.so_reuseport": 0,
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.http2.min_ping_interval_without_data_ms": 200,
    "grpc.http2.max_ping_strikes": 0,
    "grpc.keepalive_permit_without_calls": 1,
    # Ends the calls of a caller that vanished, so that they do not hold threads and locks.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.http2.ping_timeout_ms": 10_000,
}
_HANDLERS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}
OnRefusal: TypeAlias = Callable[[str, Holder, Message | None, Refused], None]
Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass(frozen=True)
class Call:
    """What a handler knows besides its request."""

    caller: Holder
    request_id: str
    context: grpc.ServicerContext


def allow(*roles: Role, scope: Scope = Scope.ADMIN) -> Callable[[Handler], Handler]:
    """Name the roles that may call a servicer's method. A method without it cannot be served.

    `scope` is the least that an application's credential must have.
    """

    def mark(handler: Handler) -> Handler:
        vars(handler)["allowed_roles"] = frozenset(roles)
        vars(handler)["least_scope"] = scope
        return handler

    return mark


class Server:
    def __init__(self, name: str, gate: Gate, telemetry: Telemetry) -> None:
        self.name = name
        self._gate = gate
        self._telemetry = telemetry
        self._services: list[str] = []
        self._health = health.HealthServicer()
        self._server = grpc.server(
            ThreadPoolExecutor(_THREADS),
            options=list(_SERVER_OPTIONS.items()),
            maximum_concurrent_rpcs=_THREADS,
        )

    def add(
        self, service: ServiceDescriptor, servicer: object, on_refusal: OnRefusal | None = None
    ) -> None:
        """Serve a servicer's methods. `on_refusal` hears of callers whom the gate turns away."""
        self._add(service, lambda name: getattr(servicer, name), on_refusal)

    def start(self, address: str, identity: Callable[[], MemberIdentity]) -> None:
        """Listen. Each new connection gets the identity of that moment, so renewal is live."""
        described = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]
        self._add_stock(health_pb2.DESCRIPTOR.services_by_name["Health"], self._health)
        names = [*self._services, described.full_name]
        self._add_stock(described, reflection.ReflectionServicer(names))
        try:
            self._server.add_secure_port(address, _credentials(identity))
        except RuntimeError:
            raise Unavailable(
                f"{self.name} cannot listen on {address}: the port is taken, or the host is not "
                "this machine; change `listen` in its config.toml"
            ) from None
        for name in self._services:
            self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        self._server.start()

    def stop(self, grace: float) -> None:
        self._health.enter_graceful_shutdown()
        self._server.stop(grace).wait()

    def _add_stock(self, service: Any, servicer: object) -> None:
        """One of gRPC's own services, for anyone whom the gate lets in."""

        def adapt(name: str) -> Callable[[Any, Call], Any]:
            return allow(*Role, scope=Scope.RECOMMEND)(
                lambda request, call: getattr(servicer, name)(request, call.context)
            )

        self._add(service, adapt)

    def _add(
        self,
        service: ServiceDescriptor,
        find: Callable[[str], Any],
        on_refusal: OnRefusal | None = None,
    ) -> None:
        handlers = {m.name: self._guarded(m, find(m.name), on_refusal) for m in service.methods}
        generic = grpc.method_handlers_generic_handler(service.full_name, handlers)
        self._server.add_generic_rpc_handlers([generic])
        self._services.append(service.full_name)

    def _guarded(self, method: MethodDescriptor, handle: Any, on_refusal: OnRefusal | None) -> Any:
        label = f"{method.containing_service.name}/{method.name}"
        roles, scope = handle.allowed_roles, handle.least_scope
        request_type = GetMessageClass(method.input_type)

        @contextmanager
        def invoked(content: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with self._serving(label, context) as (call, span):
                decode = partial(_decode, request_type, span)
                try:
                    self._gate.enter(call.caller, roles, scope)
                except Refused as refusal:
                    if on_refusal:
                        request = None
                        with suppress(InvalidInput):
                            request = None if method.client_streaming else decode(content)
                        on_refusal(method.name, call.caller, request, refusal)
                    raise
                try:
                    asked = map(decode, content) if method.client_streaming else decode(content)
                    yield handle(asked, call), span
                finally:
                    self._gate.leave(call.caller)

        def answer(content: Any, context: grpc.ServicerContext) -> bytes:
            with invoked(content, context) as (response, span):
                return _encode(response, span)

        def stream(content: Any, context: grpc.ServicerContext) -> Iterator[bytes]:
            with invoked(content, context) as (responses, span):
                for response in responses:
                    yield _encode(response, span)

        handler = _HANDLERS[method.client_streaming, method.server_streaming]
        return handler(stream if method.server_streaming else answer)

    @contextmanager
    def _serving(
        self, method: str, context: grpc.ServicerContext
    ) -> Iterator[tuple[Call, node_pb2.Span]]:
        began = time.monotonic()
        metadata: dict[str, Any] = dict(context.invocation_metadata())
        request = Request(
            accepted_id(metadata.get(REQUEST_ID_KEY)), began + context.time_remaining()
        )
        current_request.set(request)
        span = node_pb2.Span(
            request_id=request.id, service=self.name, method=method, started=time.time()
        )
        span.status = grpc.StatusCode.CANCELLED.name
        try:
            presented: Any = context.auth_context()
            caller = self._gate.identify(presented["x509_pem_cert"][0], metadata.get(TOKEN_KEY))
            span.caller = caller.name
            yield Call(caller, request.id, context), span
            span.status = grpc.StatusCode.OK.name
        except TrustveilError as error:
            _abort(context, span, code_of(error), str(error), error.remedy)
        except NotImplementedError:
            _abort(context, span, grpc.StatusCode.UNIMPLEMENTED, f"{method} is not offered")
        except Exception:
            if not context.is_active():
                _abort(context, span, grpc.StatusCode.CANCELLED, "the call was broken off")
            log.exception("a call failed unexpectedly")
            details = f"{self.name} failed unexpectedly; its log has request {request.id}"
            _abort(context, span, grpc.StatusCode.INTERNAL, details)
        finally:
            span.seconds = time.monotonic() - began
            self._telemetry.record(span)


def _abort(
    context: grpc.ServicerContext,
    span: node_pb2.Span,
    code: grpc.StatusCode,
    details: str,
    remedy: str = "",
) -> NoReturn:
    span.status = code.name
    context.set_trailing_metadata(((OWN_ERROR_KEY, quote(remedy[:_MAX_REMEDY])),))
    context.abort(code, details.encode()[:_MAX_DETAILS_BYTES].decode(errors="ignore"))


def _decode(kind: type[Message], span: node_pb2.Span, content: bytes) -> Message:
    span.bytes_in += len(content)
    try:
        return kind.FromString(content)
    except DecodeError:
        raise InvalidInput(f"the message is not a valid {kind.DESCRIPTOR.name}") from None


def _encode(response: Message, span: node_pb2.Span) -> bytes:
    content = response.SerializeToString()
    span.bytes_out += len(content)
    return content


def _credentials(identity: Callable[[], MemberIdentity]) -> grpc.ServerCredentials:
    served = identity()

    def configuration() -> grpc.ServerCertificateConfiguration:
        pair = (served.key.encode(), served.certificate.encode())
        trusted = (served.network_ca + served.member_ca).encode()
        return grpc.ssl_server_certificate_configuration([pair], trusted)

    def renewed() -> Any:
        nonlocal served
        previous, served = served, identity()
        return None if served is previous else configuration()

    return grpc.dynamic_ssl_server_credentials(configuration(), renewed, True)
