"""Puts a peer together."""

import sys
from pkgutil import resolve_name

from trustveil.errors import NotReady, TrustveilError
from trustveil.network.roster import Role
from trustveil.peer import sharing
from trustveil.peer.engines.base import Peer
from trustveil.peer.servicer import PeerServicer
from trustveil.peer.store import InteractionStore, open_database
from trustveil.peer.write_keys import WriteKeys
from trustveil.recommend.engines import ENGINES
from trustveil.recommend.settings import Settings
from trustveil.runtime.node import Node
from trustveil.runtime.restore import open_journal
from trustveil.runtime.server import Server
from trustveil.wire.v1 import peer_pb2

_EXPIRY_SECONDS = 600
_THREAD_SWITCH_SECONDS = 0.0005
"""A request waits for the interpreter many times; at the default, 5 ms each during an import."""


def mount(node: Node, server: Server) -> None:
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    settings = Settings.parse(node.settings, str(node.config_file))
    database = open_database(node.folder)
    node.every(1, database.finish_purge)
    journal = open_journal(node, database)
    store = InteractionStore(database, node.directory, settings.events, journal)
    publisher = sharing.Publisher(node, database, store, settings.disguise)
    sharing.mount(publisher, server)
    peer = Peer(node, database, store, publisher, settings)
    for name, spec in ENGINES.items():
        peer.engines[name] = resolve_name(spec.on_peer)(peer, server)
    # Only now, so that every listener hears of entries whose items were listed meanwhile.
    store.adopt_newly_listed()
    write_keys = WriteKeys(database)
    server.add(peer_pb2.DESCRIPTOR.services_by_name["PeerService"], PeerServicer(peer, write_keys))
    node.every(_EXPIRY_SECONDS, store.expire_events)
    node.every(_EXPIRY_SECONDS, write_keys.expire)
    node.report("users", store.users.count)
    node.warn(lambda: _no_superpeer_warning(node))
    node.warn(lambda: _unlisted_warning(node.name, store.unlisted_count()))


def _no_superpeer_warning(node: Node) -> TrustveilError | None:
    if len(node.roster.members(Role.PEER)) < 2 or node.roster.members(Role.SUPERPEER):
        return None
    return NotReady("the network has no super-peer, so it cannot train", "add-superpeer")


def _unlisted_warning(name: str, count: int) -> TrustveilError | None:
    if not count:
        return None
    held = f"{name} holds {count:,} ratings or events of items that are not in the catalogue"
    return TrustveilError(f"{held}, and they do not count yet", "list-or-stock")
