import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from tests.support.noise import has_deviation, is_uniform
from trustveil.errors import Conflict, Refused
from trustveil.privacy.clipping import UNIT
from trustveil.privacy.masking import masked, noised, total_deviation, unmasked

pytestmark = pytest.mark.rule("R5")

KEYS = {name: X25519PrivateKey.from_private_bytes(name.encode() * 32) for name in "abcd"}
PUBLIC = {name: key.public_key().public_bytes_raw() for name, key in KEYS.items()}
ZEROS = np.zeros(20_000, np.int64)


def share(name, total=ZEROS, public=PUBLIC, digest=b"round"):
    return masked(total, name, KEYS[name], public, digest)


def test_masks_cancel_in_the_total_of_all_nodes():
    sums = dict(zip(KEYS, np.random.default_rng(0).integers(-UNIT, UNIT, (4, 50)), strict=True))
    total = unmasked(sum(share(name, sums[name]) for name in KEYS))
    assert np.array_equal(total * UNIT, sum(sums.values()))


@pytest.mark.parametrize("names", ["a", "d", "ab", "bcd"])
def test_a_nodes_or_a_groups_message_is_uniform(names):
    assert is_uniform(sum(share(name) for name in names))


def test_the_uniformity_test_rejects_noise_without_masks():
    assert not is_uniform(noised(ZEROS, 1, 3, np.random.default_rng(0)).view(np.uint64))


def test_a_node_that_was_told_another_round_spoils_the_total_and_is_noticed():
    total = sum(share(name) for name in "abc") + share("d", digest=b"other")
    assert is_uniform(total)
    with pytest.raises(Conflict, match="did not cancel"):
        unmasked(total)


def test_the_parts_of_a_share_have_different_masks():
    first, second = (masked(ZEROS, "a", KEYS["a"], PUBLIC, b"round", part) for part in (0, 1))
    assert is_uniform(first - second)


def test_a_member_with_a_copied_public_key_cannot_cancel_a_nodes_masks():
    assert is_uniform(share("b", public=PUBLIC | {"a": PUBLIC["c"], "d": PUBLIC["c"]}))
    assert is_uniform(share("b", public={"a": PUBLIC["c"], "b": PUBLIC["b"], "c": PUBLIC["c"]}))


@pytest.mark.parametrize("nodes", [3, 6])
def test_the_noise_has_the_stated_scale_even_without_one_nodes_part(nodes):
    rng = np.random.default_rng(nodes)
    parts = [noised(ZEROS, 0.25, nodes, rng) / UNIT for _ in range(nodes)]
    assert has_deviation(sum(parts[1:]), 2)
    assert has_deviation(sum(parts), total_deviation(0.25, nodes))
    assert not has_deviation(sum(parts[1:]) * 0.7, 2)
    assert not has_deviation(sum(parts[1:]) * 1.3, 2)


def test_two_nodes_are_too_few():
    with pytest.raises(Refused, match="at least 3"):
        noised(ZEROS, 1, 2, np.random.default_rng(0))
