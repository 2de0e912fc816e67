"""Shares of a sum that can be read only all together, and then only with noise.

Each pair of nodes agrees on a secret and expands it, with the round's digest, into a mask that
one adds and the other subtracts, modulo 2^64. Masks cancel only among nodes that were told exactly
the same round. A few zero words follow the sum, so a total in which they did not cancel is noticed.
"""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import TypeAlias

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from trustveil.arrays.rows import Floats
from trustveil.errors import Conflict, Refused
from trustveil.privacy.clipping import UNIT
from trustveil.privacy.discrete_gaussian import discrete_gaussian
from trustveil.privacy.randomness import keyed_generator

MaskedShare: TypeAlias = NDArray[np.uint64]

MIN_NODES = 3
CHECK_WORDS = 2
LEAST_MU_SQUARED = 1e-9
"""No peer answers a round below this, whatever its settings. The noise then stays below 2^50."""
_ROUNDING_VARIANCE = 256
"""With this much to spare, a sum of discrete Gaussians is a continuous Gaussian of the needed
variance that was then rounded at random, so the continuous accounting holds for it."""


def noised(
    total: NDArray[np.int64], mu_squared: float, nodes: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """A node's sum with its part of the noise: enough even if another node tells its own."""
    return total + discrete_gaussian(share_variance(mu_squared, nodes), len(total), rng)


def share_variance(mu_squared: float, nodes: int) -> int:
    """The variance of one node's noise, in fixed point."""
    if nodes < MIN_NODES:
        raise Refused(f"a masked sum needs at least {MIN_NODES} nodes, not {nodes}")
    return math.ceil(UNIT**2 / Fraction(mu_squared) / (nodes - 1)) + _ROUNDING_VARIANCE


def total_deviation(mu_squared: float, nodes: int) -> float:
    """The noise in the total of all nodes' shares, in units of the clip norm."""
    return math.sqrt(nodes * share_variance(mu_squared, nodes)) / UNIT


def masked(
    total: NDArray[np.int64],
    name: str,
    key: X25519PrivateKey,
    public_keys: Mapping[str, bytes],
    digest: bytes,
    part: int = 0,
) -> MaskedShare:
    """One part of the share of the node `name`, in the round with this digest."""
    share = np.append(total, np.zeros(CHECK_WORDS, np.int64)).view(np.uint64)
    for other, public_key in public_keys.items():
        if other != name:
            # Without the names, a member who enrolled with another's public key could make two
            # of this node's masks equal, and so cancel them.
            seed = _secret(key, public_key, digest, "mask", str(part), *sorted((name, other)))
            mask = keyed_generator(seed).bit_generator.random_raw(len(share))
            (np.add if name < other else np.subtract)(share, mask, out=share)
    return share


def unmasked(total: MaskedShare) -> Floats:
    """The network's noised total, in units of the clip norm."""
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
