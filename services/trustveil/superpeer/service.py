"""Puts a super-peer together."""

from trustveil.runtime.node import Node
from trustveil.runtime.server import Server
from trustveil.superpeer import neighbours, sums


def mount(node: Node, server: Server) -> None:
    neighbours.mount(node, server)
    sums.mount(node, server)
