"""What a peer's operator has granted, and the disguised rows that it shows under those grants."""

from trustveil.peer.sharing.archive import Published
from trustveil.peer.sharing.grants import PairsGrant, RowLevel, grant_everyone, grant_pairs
from trustveil.peer.sharing.publisher import Publisher
from trustveil.peer.sharing.servicer import mount

__all__ = [
    "PairsGrant",
    "Published",
    "Publisher",
    "RowLevel",
    "grant_everyone",
    "grant_pairs",
    "mount",
]
