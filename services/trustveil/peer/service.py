"""Puts a peer together."""

from inspect import signature
from pkgutil import resolve_name

from trustveil.peer import sharing
from trustveil.peer.engines.base import Peer
from trustveil.peer.servicer import PeerServicer
from trustveil.peer.store import RatingStore, open_database
from trustveil.recommend.engines import ENGINES
from trustveil.recommend.settings import Settings
from trustveil.runtime.node import Node
from trustveil.runtime.server import Server
from trustveil.wire.v1 import peer_pb2


def mount(node: Node, server: Server) -> None:
    settings = Settings.parse(node.settings, str(node.config_file))
    database = open_database(node.folder)
    node.every(1, database.finish_purge)
    store = RatingStore(database, node.directory)
    publisher = sharing.Publisher(node, database, store, settings.disguise)
    sharing.mount(publisher, server)
    peer = Peer(node, database, store, publisher, settings)
    engines = peer.engines
    for name, spec in ENGINES.items():
        build = resolve_name(spec.on_peer)
        borrowed = [engines["trust"]] if "trust" in signature(build).parameters else []
        engines[name] = build(peer, server, *borrowed)
    # Only now, so that every listener hears of ratings whose items were listed meanwhile.
    store.adopt_newly_listed()
    server.add(peer_pb2.DESCRIPTOR.services_by_name["PeerService"], PeerServicer(peer, engines))
    node.report("users", store.users.count)
    node.warn(lambda: _unlisted_warning(node.name, store.unlisted_count()))


def _unlisted_warning(name: str, count: int) -> str | None:
    if not count:
        return None
    return (
        f"{name} holds {count:,} ratings of items that are not in the catalogue; they count once "
        "the admin runs `trustveil catalogue add`"
    )
