"""Pseudonyms that agree across one recipient's tables, and with no other recipient's."""

import binascii
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from trustveil.errors import listed
from trustveil.tables.levels import Level
from trustveil.tables.policy import ColumnRole, Policy

_BLOCK = 16


def with_pseudonyms(
    pieces: Iterable[pa.RecordBatch], policy: Policy, secret: bytes, recipient: str
) -> Iterator[pa.RecordBatch]:
    """A copy with the recipient's own pseudonyms in place of the stored hashes."""
    for piece in pieces:
        for name in set(policy.named(ColumnRole.PSEUDONYM)).intersection(piece.schema.names):
            texts = _pseudonyms(piece[name], secret, recipient)
            piece = piece.set_column(piece.schema.get_field_index(name), name, texts)
        yield piece


def linking_notes(policy: Policy, level: Level | None = None) -> list[str]:
    """What pseudonyms cost, if the table has any, or if this level shows any."""
    shown = policy.shown(level) if level else policy.released
    if not (names := [name for name in policy.named(ColumnRole.PSEUDONYM) if name in shown]):
        return []
    return [
        f"The pseudonyms in {listed(names)} link a person's rows, here and in every table that the "
        "same recipient gets from this owner. Linked classes can be intersected, so k does not "
        "hold for a linked person, and the recipient may be able to tell who has left. Erase a "
        "person from each linked table."
    ]


def _pseudonyms(hashes: Any, secret: bytes, recipient: str) -> "pa.Array[Any]":
    """Text for a column of identifiers' hashes: each is encrypted under the recipient's own key."""
    key = blake2b(recipient.encode(), key=secret, person=b"pseudonyms", digest_size=32).digest()
    blocks = np.zeros((len(hashes), 2), "<u8")
    blocks[:, 0] = hashes.fill_null(0).to_numpy()
    # One block at a time, AES is a pseudorandom permutation: equal inputs, and only those, agree.
    encrypted = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(blocks.tobytes())
    digits = np.frombuffer(binascii.hexlify(encrypted), np.uint8).reshape(-1, 2 * _BLOCK)
    # A letter first, so that no spreadsheet takes one for a number.
    letters = np.column_stack([np.full(len(digits), ord("p"), np.uint8), digits[:, :20]])
    texts = pa.array(letters.view(f"S{letters.shape[1]}").ravel()).cast(pa.string())
    result: pa.Array[Any] = pc.if_else(hashes.is_valid(), texts, pa.scalar(None, pa.string()))
    return result
