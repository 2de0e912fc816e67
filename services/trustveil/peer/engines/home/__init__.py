"""The default engine, `model`: `recommend.home` on a peer, around the network's masked sums."""

from trustveil.peer.engines.home.engine import HomeEngine

__all__ = ["HomeEngine"]
