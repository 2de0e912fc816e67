"""Shares of a sum that can be read only all together, and then only with noise.

Each pair of nodes agrees on a secret and expands it, with the round's digest, into a mask that
one adds and the other subtracts, modulo 2^64. Masks cancel only among nodes that were told exactly
the same round. A few zero words follow the sum, so a total in which they did not cancel is noticed.
"""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from trustveil.arrays.rows import Floats
from trustveil.errors import Conflict, Refused
from trustveil.privacy.accounting import deviation_of
from trustveil.privacy.clipping import UNIT
from trustveil.privacy.randomness import keyed_generator

Share: TypeAlias = NDArray[np.uint64]

MIN_NODES = 3
CHECK_WORDS = 2


def noised(
    total: NDArray[np.int64], cost: float, nodes: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """A node's sum with its part of the noise: enough even if another node tells its own."""
    if nodes < MIN_NODES:
        raise Refused(f"a masked sum needs at least {MIN_NODES} nodes, not {nodes}")
    deviation = UNIT * deviation_of(cost) / np.sqrt(nodes - 1)
    return total + np.rint(rng.normal(0, deviation, total.shape)).astype(np.int64)


def total_deviation(cost: float, nodes: int) -> float:
    """The noise in the total of all nodes' shares, in units of the clip."""
    return deviation_of(cost) * float(np.sqrt(nodes / (nodes - 1)))


def masked(
    total: NDArray[np.int64],
    name: str,
    key: X25519PrivateKey,
    public_keys: Mapping[str, bytes],
    digest: bytes,
) -> Share:
    """The share of the node `name` in the round with this digest and these participants."""
    share = np.append(total, np.zeros(CHECK_WORDS, np.int64)).view(np.uint64)
    for other, public_key in public_keys.items():
        if other != name:
            # Without the names, a member who enrolled with another's public key could make two
            # of this node's masks equal, and so cancel them.
            seed = _secret(key, public_key, digest, "mask", *sorted((name, other)))
            mask = keyed_generator(seed).bit_generator.random_raw(len(share))
            (np.add if name < other else np.subtract)(share, mask, out=share)
    return share


def unmasked(total: Share) -> Floats:
    """The network's noised total, in units of the clip."""
    if total[-CHECK_WORDS:].any():
        raise Conflict("the masks did not cancel, so the round's total was thrown away")
    return total[:-CHECK_WORDS].view(np.int64) / UNIT


def seal(key: X25519PrivateKey, public_key: bytes, digest: bytes, trainer: str, node: str) -> bytes:
    """Proof to one node that a round is the trainer's. Each of the two can work it out."""
    return _secret(key, public_key, digest, "seal", trainer, node)


def _secret(key: X25519PrivateKey, public_key: bytes, digest: bytes, *purpose: str) -> bytes:
    shared = key.exchange(X25519PublicKey.from_public_bytes(public_key))
    info = "/".join(("trustveil sums 1", *purpose)).encode()
    return HKDF(SHA256(), 16, salt=digest, info=info).derive(shared)
