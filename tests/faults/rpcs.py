"""Every RPC in the protos, and a way to call one with any bytes as any identity."""

import json
import pkgutil
from contextlib import contextmanager
from importlib import import_module

import grpc
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from trustveil.network.identity import IDENTITY_FILE, MemberIdentity
from trustveil.network.roster import tls_name
from trustveil.transport.requests import TOKEN_KEY
from trustveil.wire import v1

_DEADLINE = 60
_OWN_FILES = [
    import_module(f"{v1.__name__}.{module.name}").DESCRIPTOR
    for module in pkgutil.iter_modules(v1.__path__)
    if module.name.endswith("_pb2")
]
METHODS = {
    f"{service.name}/{method.name}": method
    for file in (*_OWN_FILES, health_pb2.DESCRIPTOR, reflection_pb2.DESCRIPTOR)
    for service in file.services_by_name.values()
    for method in service.methods
}


def member_identity(cluster, name):
    (path,) = cluster.root.glob(f"*/{name}/{IDENTITY_FILE}")
    return MemberIdentity.load(path)


def logged_errors(cluster):
    logs = (cluster.root / "logs").glob("*.log")
    entries = (json.loads(line) for log in logs for line in log.read_text().splitlines())
    return [entry for entry in entries if entry["level"] == "error"]


@contextmanager
def dial(cluster, name, identity):
    """A connection of its own to a service. With no identity, it shows no certificate."""
    session = cluster.client.session
    pair = (identity.key.encode(), identity.certificate.encode()) if identity else ()
    credentials = grpc.ssl_channel_credentials(session.identity.network_ca.encode(), *pair)
    options = {
        "grpc.ssl_target_name_override": tls_name(name),
        "grpc.use_local_subchannel_pool": 1,
        "grpc.enable_http_proxy": 0,
        "grpc.max_receive_message_length": -1,
    }
    with grpc.secure_channel(
        session.services[name].address, credentials, list(options.items())
    ) as channel:
        yield channel


def served_by(cluster, name):
    """The names of the RPCs that a running service says it offers."""
    with dial(cluster, name, cluster.client.session.identity) as channel:
        offered = set(ProtoReflectionDescriptorDatabase(channel).get_services())
    return [label for label, m in METHODS.items() if m.containing_service.full_name in offered]


def start_call(channel, label, messages, token=None):
    """Every kind of RPC is a pair of streams on the wire, so one way of calling fits all."""
    method = METHODS[label]
    send = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
    return send(iter(messages), timeout=_DEADLINE, metadata=token and [(TOKEN_KEY, token)])


def call(channel, label, messages, token=None):
    """Send serialised messages, and give the status code and its details."""
    responses = start_call(channel, label, messages, token)
    try:
        for _ in responses:
            if label == "Health/Watch":  # which never ends
                responses.cancel()
                break
    except grpc.RpcError as failure:
        return failure.code(), failure.details()
    return grpc.StatusCode.OK, ""
