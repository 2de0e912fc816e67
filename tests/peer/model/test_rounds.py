"""A real peer's guards, against a trainer and a super-peer who send whatever they like."""

import shutil
from contextlib import closing

import numpy as np
import pytest
from scipy import stats

from tests.support.clusters import Cluster
from tests.support.noise import has_deviation, is_uniform
from tests.support.sums import Conspirators
from trustveil.arrays.rows import Rows, Scale
from trustveil.cluster import backup
from trustveil.errors import Conflict, InvalidInput, LimitExceeded, NotReady, Refused, Unavailable
from trustveil.peer.engines.model.messages import pack_model
from trustveil.privacy import masking
from trustveil.privacy.accounting import mu_squared_of
from trustveil.recommend.model.queries import ItemQuery, Statistic
from trustveil.recommend.model.totals import Estimate, Totals
from trustveil.storage.restore_mark import RESTORED_FILE
from trustveil.wire.v1 import model_pb2 as pb
from trustveil.wire.v1.model_pb2_grpc import SumServiceStub

pytestmark = pytest.mark.rule("R5")

EVERY_PEER = [f"peer-{number}" for number in range(1, 7)]
PEERS = EVERY_PEER[:4]
"""The smallest quorum."""
ITEMS = [f"item-{number}" for number in range(5)]
WHOLE = mu_squared_of(1000, 1e-5)
LEAST = 1e-4 * WHOLE


def query(statistic, weights, *basis):
    return ItemQuery(statistic, np.zeros(len(weights)), np.asarray(weights, float), *basis)


COUNTS = query(Statistic.ITEM_COUNTS, np.ones(5))


class Network(Conspirators):
    def counts(self, names=PEERS, asked=COUNTS, mu_squared=LEAST, budget=WHOLE, **terms):
        return self.round(self.terms(names, budget, **terms), mu_squared, asked)

    def pairs(self, names=PEERS, items=range(5), mu_squared=WHOLE):
        return self.round(self.terms(names, mu_squared, pair_items=list(items)), mu_squared)

    def spent(self, user=None):
        budget = self.cluster.client.budget(user or self.watched)
        return budget.epsilon_spent, budget.pair_events

    def back_up(self, archive):
        backup.back_up(self.cluster.folder("peer-2"), archive)

    def restore(self, archive):
        self.cluster.down("peer-2")
        shutil.rmtree(self.cluster.folder("peer-2"))
        backup.restore(archive, self.cluster.folder("peer-2"))
        self.cluster.up("peer-2")
        self.nodes.clear()  # Their channels wait before they try a lost connection again.

    def add(self, user, items, peer="peer-2", **options):
        for item in items:
            self.cluster.client.record(user, ITEMS[item], peer=peer, **options)


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """The epsilon is so high that a single user shows through the noise."""
    cluster = Cluster.create(
        tmp_path_factory.mktemp("rounds") / "cluster",
        scale=Scale(1, 5),
        peers=6,
        groups=1,
        candidates=1,
        owner=False,
        dashboard=False,
        settings={"model": {"epsilon": 1000, "pairs_epsilon": 1000, "pair_items": 4}},
    )
    with closing(cluster):
        cluster.up().client.admin.add_items(ITEMS)
        cluster.client.admin.change("peer-4", trainer=False)
        yield Network(cluster)


@pytest.fixture
def network(started, request):
    """With one user who has not been seen before, and who is forgotten afterwards."""
    client, started.watched = started.cluster.client, request.node.name
    client.rate(started.watched, ITEMS[0], 5, peer="peer-2")
    yield started
    for each in client.users():
        client.forget(each)


@pytest.mark.rule("R4")
def test_private_entries_and_users_who_opted_out_or_left_are_not_in_the_total(network):
    network.add("alone", [1], "peer-3")
    network.add("alone", [2], "peer-3", private=True)
    network.add("out", [3], "peer-1")
    network.cluster.client.sharing.choose("out", share="none")
    network.add("gone", [4], "peer-1")
    network.cluster.client.forget("gone")
    assert network.total(network.counts(mu_squared=WHOLE)) == pytest.approx(
        [1, 1, 0, 0, 0], abs=0.2
    )
    assert (network.spent("alone"), network.spent("out")) == ((1000, 0), (0, 0))


@pytest.mark.parametrize("mu_squared", [LEAST, WHOLE])
def test_shares_are_uniform_and_their_total_has_the_stated_noise(network, mu_squared):
    unlisted = query(Statistic.ITEM_COUNTS, np.r_[np.zeros(5), np.ones(20_000)])
    asked = network.counts(asked=unlisted, mu_squared=mu_squared)
    shares = [network.share(asked, name) for name in PEERS]
    assert all(map(is_uniform, [*shares, sum(shares[:2]), sum(shares[1:])]))
    noise, stated = masking.unmasked(sum(shares)), np.sqrt(4 / 3 / mu_squared)
    assert [has_deviation(noise, stated * off) for off in (0.7, 1, 1.3)] == [False, True, False]
    low_bits = (sum(shares)[: -masking.CHECK_WORDS] % 16).astype(int)
    assert stats.chisquare(np.bincount(low_bits)).pvalue > 1e-7


@pytest.mark.rule("R6")
def test_fresh_trainings_without_end_get_no_more_than_one_lifetime(network):
    seen = [network.total(network.counts(mu_squared=0.6 * WHOLE))[0] for _ in range(3)]
    assert seen == pytest.approx([1, 0.4**0.5, 0.16**0.5], abs=0.25)
    assert network.spent()[0] < 1000
    network.total(network.counts(mu_squared=WHOLE))
    assert network.total(network.counts(mu_squared=WHOLE))[0] == pytest.approx(0, abs=0.2)
    assert network.spent() == (1000, 0)


@pytest.mark.rule("R6")
def test_the_same_round_gets_the_same_bytes_and_no_charge_even_after_a_crash(network):
    asked = network.counts()
    first, spent = network.share(asked), network.spent()
    network.add("latecomer", [0])
    network.cluster.kill("peer-2")
    network.cluster.up("peer-2")
    assert np.array_equal(network.share(asked), first)
    assert network.spent() == spent
    network.share(network.round(asked.training, 2 * LEAST, COUNTS))
    assert network.spent("latecomer") == (0, 0)


@pytest.mark.rule("R6")
@pytest.mark.parametrize(
    "change",
    [
        {"previous_total": b"another"},
        {"mu_squared": 2 * LEAST},
        {"query": query(Statistic.ITEM_COUNTS, np.full(5, 2))},
    ],
    ids=lambda change: next(iter(change)),
)
def test_any_change_makes_a_new_round_with_a_new_charge_and_other_masks(network, change):
    asked = network.counts()
    shares, spent = [network.share(asked, name) for name in PEERS], network.spent()
    changed = network.round(asked.training, **{"mu_squared": LEAST, "query": COUNTS} | change)
    other = network.share(changed)
    assert network.spent() > spent
    with pytest.raises(Conflict, match="did not cancel"):
        masking.unmasked(sum(shares) - shares[1] + other)


def test_a_round_whose_share_was_dropped_is_refused_rather_than_answered_anew(network):
    asked = network.counts()
    network.share(asked)
    network.share(network.counts())
    with pytest.raises(Conflict, match="has closed this training"):
        network.share(asked)


def test_a_training_keeps_to_its_budget_and_its_participants(network):
    first = network.counts(mu_squared=0.6 * WHOLE)
    network.share(first)
    with pytest.raises(Refused, match="past peer-2's epsilon"):
        network.share(network.round(first.training, 0.5 * WHOLE, COUNTS))
    others = network.counts(EVERY_PEER)
    others.training.id = first.training.id
    with pytest.raises(Refused, match="cannot change"):
        network.share(others)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"mu_squared": 1e-12}, Refused, "less than the least"),
        ({"mu_squared": 0.99 * LEAST, "budget": LEAST}, Refused, "less than the least"),
        ({"mu_squared": np.nan}, Refused, "less than the least"),
        ({"mu_squared": np.inf}, Refused, "epsilon"),
        ({"budget": 1.01 * WHOLE}, Refused, "epsilon"),
        ({"budget": np.nan}, Refused, "epsilon"),
        ({"names": PEERS[:3]}, Refused, "quorum of 4 peers, and the round has 3"),
        ({"trainer": "peer-4"}, Refused, "not name peer-4 as a trainer"),
        ({"names": [*PEERS[:3], "peer-3"]}, InvalidInput, "once each"),
        ({"names": EVERY_PEER[2:], "trainer": "peer-3"}, InvalidInput, "must list peer-2"),
        ({"names": EVERY_PEER[1:]}, InvalidInput, "its trainer"),
        ({"names": [*PEERS[:3], "superpeer-1a"]}, Refused, "roster"),
        ({"asked": query(Statistic.ITEM_COUNTS, [np.nan])}, InvalidInput, "finite"),
        ({"asked": query(Statistic.SECOND_MOMENTS, np.ones(2000))}, LimitExceeded, "at most"),
        ({"asked": query(Statistic.PREFERENCES, [1], np.ones((4, 2)))}, InvalidInput, "one row"),
    ],
)
def test_a_bad_round_is_refused_and_costs_nothing(network, change, error, message):
    with pytest.raises(error, match=message):
        network.share(network.counts(**change))
    assert network.spent() == (0, 0)


def test_a_superpeer_can_neither_start_a_round_nor_swap_a_key_nor_hold_a_training_back(network):
    with pytest.raises(Refused, match="without the seal of peer-1"):
        network.share(network.counts(), sealed_by="superpeer-1a")
    asked, own = network.counts(), network.node("superpeer-1a").agreement_key.public_key()
    asked.training.participants[0].agreement_key = own.public_bytes_raw()
    with pytest.raises(Refused, match="keys are not those in peer-2's roster"):
        network.share(asked)
    held_back, later = network.counts(), network.counts()
    for each in (held_back, later):
        network.enlist(each.training, "peer-2")
    with pytest.raises(Unavailable, match="not been enlisted"):
        network.share(held_back, enlist=False)
    assert network.spent() == (0, 0)


def test_a_peer_that_is_no_trainer_can_neither_ask_for_sums_nor_install_a_model(network):
    peer = network.stub("peer-4", "peer-2")
    for call, request in (
        (peer.Enlist, pb.EnlistRequest()),
        (peer.InstallModel, pb.InstallModelRequest()),
        (peer.CollectPairTotal, pb.CollectPairTotalRequest()),
        (network.stub("peer-4", "superpeer-1a", SumServiceStub).Sum, pb.SumRequest()),
    ):
        with pytest.raises(Refused, match="trained by peer-1, peer-2, peer-3"):
            call(request)


def test_a_trainer_on_the_first_release_is_told_to_upgrade(network):
    with pytest.raises(Refused, match=r"peer-1 runs Trustveil 0\.1\.0, and must be upgraded"):
        network.stub("peer-1", "peer-2").Enlist(pb.EnlistRequest(roster_version=1))


@pytest.mark.parametrize(("value", "precision", "items"), [(3e38, 1, 5), (0, -1, 5), (0, 1, 6)])
def test_a_model_that_cannot_be_used_is_not_installed(network, value, precision, items):
    estimate = Estimate(np.full((items, 1), value), np.full(items, precision))
    model = pack_model(
        Totals(100, 100, 0, *[estimate] * 4, Rows.empty(items, items)), [b"id"], Scale(1, 5)
    )
    stub = network.stub("peer-1", "peer-2")
    with pytest.raises(InvalidInput):
        stub.InstallModel(pb.InstallModelRequest(model=model))
    assert not stub.GetModel(pb.GetModelRequest()).HasField("model")


@pytest.mark.rule("R12")
def test_a_restored_peer_releases_no_share_until_it_is_confirmed(network):
    asked, mark = network.counts(), network.cluster.folder("peer-2") / RESTORED_FILE
    first = network.share(asked)
    mark.touch()
    try:
        with pytest.raises(NotReady, match="restored from a backup"):
            network.share(asked, enlist=False)
    finally:
        mark.unlink()
    assert np.array_equal(network.share(asked), first)


@pytest.mark.rule("R6", "R12")
def test_a_restored_peer_charges_the_same_users_again_and_repeats_no_round(network, tmp_path):
    first = network.counts(mu_squared=WHOLE / 8)
    network.share(first)
    network.add("opted-out", [1])
    network.cluster.client.sharing.choose("opted-out", "none")
    network.back_up(tmp_path / "backup.tar.gz")
    second = network.round(first.training, WHOLE / 4, COUNTS)
    network.share(second)
    network.add("newcomer", [1])
    network.share(third := network.counts(mu_squared=WHOLE / 2))
    users = [network.watched, "newcomer", "opted-out"]
    spent = list(map(network.spent, users))
    assert spent[0] > spent[1] > spent[2] == (0, 0)

    network.restore(tmp_path / "backup.tar.gz")
    confirmed = network.cluster.client.operations.confirm_restore("peer-2")
    assert confirmed["peer-2"].applied == {"round": 2}
    network.add("newcomer", [1])
    assert list(map(network.spent, users)) == spent
    for asked in (second, third):
        with pytest.raises(Conflict, match="has closed this training"):
            network.share(asked)


class TestPairCounts:
    @pytest.fixture(autouse=True)
    def granted(self, network):
        for name in PEERS:
            network.cluster.client.sharing.grant_pairs(name)
        yield
        network.cluster.client.sharing.revoke_pairs()

    @pytest.mark.rule("R4", "R6")
    def test_only_unspent_events_that_may_leave_are_counted(self, network):
        client, counted = network.cluster.client, range(4)
        network.add("ann", [0, 1, 4])
        network.add("ann", [2], private=True)
        for user in ("sums", "none", "returned"):
            network.add(user, [2, 3])
        for share in ("sums", "none"):
            client.sharing.choose(share, share=share)
        client.forget("returned")
        network.add("returned", [2, 3])
        first = network.total(network.pairs(items=counted))
        assert first == pytest.approx([0.5**0.5, 0, 0, 0, 0, 0], abs=0.2)
        assert [network.spent(user) for user in ("ann", "sums")] == [(0, 2), (0, 0)]

        client.unrate("ann", ITEMS[1])
        network.add("ann", [1, 3])
        second = network.total(network.pairs(items=[0, 1, 3, 4]))
        assert second == pytest.approx([0, 0, 0, 0, 0, 0.5**0.5], abs=0.2)
        assert client.export("ann")["disclosed"]["pairs"]["items"] == [
            ITEMS[n] for n in (0, 1, 3, 4)
        ]

    @pytest.mark.rule("R6", "R12")
    def test_a_restore_is_refused_once_events_have_been_spent(self, network, tmp_path):
        confirm = network.cluster.client.operations.confirm_restore
        network.back_up(tmp_path / "backup.tar.gz")
        network.share(network.pairs(items=range(3)))
        network.restore(tmp_path / "backup.tar.gz")
        with pytest.raises(Conflict, match="peer-2 spent events on pair counts"):
            confirm("peer-2")
        confirm("peer-2", allow_second_draw=True)

    def test_a_peer_answers_only_within_its_grant_its_limits_and_its_quorum(self, network):
        sharing, few = network.cluster.client.sharing, range(3)
        with pytest.raises(Refused, match="peer-5 has not granted"):
            network.share(network.pairs(EVERY_PEER, few), "peer-5")
        with pytest.raises(LimitExceeded, match="at most 4 items"):
            network.share(network.pairs())
        with pytest.raises(InvalidInput, match="ascending"):
            network.share(network.pairs(items=[0, 0, 1]))
        with pytest.raises(Refused, match="epsilon"):
            network.share(network.pairs(items=few, mu_squared=2 * WHOLE))
        sharing.grant_pairs()
        with pytest.raises(Refused, match="quorum of 4"):
            network.share(network.pairs(PEERS[:3], few))
        assert network.spent() == (0, 0)
        sharing.revoke_pairs("peer-6")
        asked = network.pairs(PEERS[:3], few, WHOLE / 2)
        asked.training.mu_squared = WHOLE
        network.share(asked)
        assert network.spent() == (0, 1)
        with pytest.raises(LimitExceeded, match="all the rounds"):
            network.share(network.round(asked.training, WHOLE / 4))

    def test_cutting_a_peer_off_does_not_lower_the_quorum(self, network):
        network.cluster.client.sharing.grant_pairs("peer-5")
        network.cluster.kill("peer-6")
        try:
            with pytest.raises(Refused, match="quorum of 4"):
                network.share(network.pairs(PEERS[:3], range(3)))
        finally:
            network.cluster.up("peer-6")
