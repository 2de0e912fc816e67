"""Ports for services to listen on."""

import random
import socket
from collections.abc import Container

from trustveil.errors import Unavailable
from trustveil.network.roster import split_address

# Below the ranges from which systems give ports to outgoing connections.
_PORTS = range(15000, 32000)


def listen_on(address: str) -> socket.socket:
    host, port = split_address(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")


def is_free(address: str) -> bool:
    try:
        listen_on(address).close()
    except OSError:
        return False
    return True


def free_address(avoid: Container[str | None] = ()) -> str:
    for port in random.sample(_PORTS, 1000):
        address = f"127.0.0.1:{port}"
        if address not in avoid and is_free(address):
            return address
    raise Unavailable(f"no loopback port from {_PORTS.start} to {_PORTS.stop} is free")
