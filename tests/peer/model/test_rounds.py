"""A real peer's guards, with the test in the place of the trainer and the super-peer."""

import hashlib
import secrets
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pytest

from tests.support.clusters import Cluster
from tests.support.noise import has_deviation, is_uniform
from trustveil.arrays.rows import Scale
from trustveil.common.progress import no_progress
from trustveil.errors import Conflict, InvalidInput, LimitExceeded, NotReady, Refused, Unavailable
from trustveil.network.config import CONFIG_FILE
from trustveil.network.roster import Role
from trustveil.peer.engines.model import rounds
from trustveil.peer.engines.model.messages import pack_model, pack_query
from trustveil.privacy import masking
from trustveil.privacy.accounting import cost_of
from trustveil.recommend.model.queries import Kind, Query
from trustveil.recommend.model.totals import Estimate, Totals
from trustveil.runtime.node import RESTORED_FILE, Node
from trustveil.transport.concurrency import in_background
from trustveil.wire.arrays import unpack
from trustveil.wire.v1 import model_pb2 as pb
from trustveil.wire.v1.model_pb2_grpc import ModelServiceStub, SumServiceStub

PEERS = ["peer-1", "peer-2", "peer-3", "peer-4"]
ITEMS = [f"item-{number}" for number in range(5)]
WHOLE = cost_of(1000, 1e-5)
COUNTS = Query(Kind.COUNTS, np.zeros(5), np.ones(5))


@dataclass
class Network:
    cluster: Cluster
    nodes: dict

    def round(self, names=PEERS, query=COUNTS, **changes):
        members = map(self.nodes["peer-1"].roster.member, names)
        fields = {
            "training": secrets.token_bytes(16),
            "trainer": "peer-1",
            "participants": [
                pb.Participant(name=m.name, agreement_key=bytes.fromhex(m.agreement_key))
                for m in members
            ],
            "cost": WHOLE / 1000,
            "query": pack_query(query),
        }
        return pb.Round(**fields | changes)

    def share(self, asked, name="peer-2", sealed_by=None):
        content, sealer = asked.SerializeToString(), self.nodes[sealed_by or asked.trainer]
        public = bytes.fromhex(sealer.roster.member(name).agreement_key)
        digest = hashlib.sha256(content).digest()
        seal = masking.seal(sealer.agreement_key, public, digest, asked.trainer, name)
        stub = self.nodes["superpeer-1a"].channels.stub(name, ModelServiceStub)
        return unpack(stub.Contribute(pb.ContributeRequest(round=content, seal=seal)).share, "u8")

    def rounds(self):
        trainer = self.nodes["peer-1"]
        return rounds.Rounds(trainer, trainer.roster.members(Role.PEER), no_progress)

    def spent(self, user):
        return self.cluster.client.budget(user).epsilon_spent


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """The epsilon is so high that a single user shows through the noise."""
    cluster = Cluster.create(
        tmp_path_factory.mktemp("rounds") / "cluster",
        scale=Scale(1, 5),
        peers=4,
        groups=1,
        candidates=1,
        owner=False,
        dashboard=False,
        settings={"model": {"epsilon": 1000}},
    )
    with closing(cluster):
        cluster.up().client.admin.add_items(ITEMS)
        cluster.client.admin.change("peer-4", trainer=False)
        cluster.client.rate("watched", ITEMS[0], 5, peer="peer-2")
        names = [*PEERS, "superpeer-1a"]
        yield Network(cluster, {name: Node(cluster.folder(name) / CONFIG_FILE) for name in names})


def test_private_ratings_and_users_who_opted_out_or_left_are_not_in_the_total(network):
    client = network.cluster.client
    client.rate("alone", ITEMS[1], 5, peer="peer-3")
    client.rate("alone", ITEMS[2], 5, private=True)
    client.rate("out", ITEMS[3], 5, peer="peer-1")
    client.sharing.choose("out", share="none")
    client.rate("gone", ITEMS[4], 5, peer="peer-1")
    client.forget("gone")
    total, _ = network.rounds().ask(COUNTS, WHOLE)
    assert total == pytest.approx([1, 1, 0, 0, 0], abs=0.2)
    assert (network.spent("alone"), network.spent("out")) == (1000, 0)


def test_shares_are_uniform_and_their_total_has_the_stated_noise(network):
    unlisted = np.r_[np.zeros(5), np.ones(20_000)]
    asked = network.round(query=Query(Kind.COUNTS, 0 * unlisted, unlisted), cost=0.25)
    shares = [network.share(asked, name) for name in PEERS]
    assert all(map(is_uniform, [*shares, sum(shares[:2]), sum(shares[1:])]))
    noise, stated = masking.unmasked(sum(shares)), 2 * np.sqrt(4 / 3)
    assert [has_deviation(noise, stated * off) for off in (0.7, 1, 1.3)] == [False, True, False]


def test_the_same_round_gets_the_same_bytes_and_no_charge_even_after_a_crash(network):
    asked = network.round()
    first, spent = network.share(asked), network.spent("watched")
    network.cluster.client.rate("latecomer", ITEMS[0], 1, peer="peer-2")
    network.cluster.kill("peer-2")
    network.cluster.up("peer-2")
    assert np.array_equal(network.share(asked), first)
    assert (network.spent("watched"), network.spent("latecomer")) == (spent, 0)


@pytest.mark.parametrize(
    "change",
    [
        {"names": PEERS[:3]},
        {"previous_total": b"another"},
        {"cost": WHOLE / 999},
        {"query": Query(Kind.COUNTS, np.zeros(5), np.full(5, 2))},
    ],
    ids=lambda change: next(iter(change)),
)
def test_any_change_makes_a_new_round_with_a_new_charge_and_other_masks(network, change):
    training = secrets.token_bytes(16)
    shares = [network.share(network.round(training=training), name) for name in PEERS]
    spent = network.spent("watched")
    other = network.share(network.round(training=training, **change))
    assert network.spent("watched") > spent
    with pytest.raises(Conflict, match="did not cancel"):
        masking.unmasked(sum(shares) - shares[1] + other)


def test_a_round_whose_share_was_dropped_is_refused_rather_than_answered_anew(network):
    asked = network.round()
    network.share(asked)
    for _ in range(32):
        network.share(network.round(cost=1e-6))
    with pytest.raises(Conflict, match="will not again"):
        network.share(asked)


def test_a_training_cannot_go_past_the_nodes_own_epsilon(network):
    first = network.round(cost=0.6 * WHOLE)
    network.share(first, "peer-4")
    with pytest.raises(Refused, match="past peer-4's epsilon"):
        network.share(network.round(training=first.training, cost=0.5 * WHOLE), "peer-4")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"trainer": "peer-4"}, Refused, "not name peer-4 as a trainer"),
        ({"names": PEERS[:2]}, Refused, "at least 3"),
        ({"names": ["peer-1", "peer-2", "peer-2"]}, InvalidInput, "once each"),
        ({"names": ["peer-1", "peer-3", "peer-4"]}, InvalidInput, "must list peer-2"),
        ({"names": ["peer-1", "peer-2", "superpeer-1a"]}, Refused, "roster"),
        ({"cost": float("nan")}, InvalidInput, "positive cost"),
        ({"cost": -1}, InvalidInput, "positive cost"),
        ({"cost": float("inf")}, Refused, "epsilon"),
        ({"query": Query(Kind.COUNTS, np.zeros(5), np.full(5, np.nan))}, InvalidInput, "finite"),
        ({"query": Query(Kind.PAIRS, np.zeros(2000), np.ones(2000))}, LimitExceeded, "at most"),
        (
            {"query": Query(Kind.LIKINGS, np.zeros(5), np.ones(5), np.ones((4, 2)))},
            InvalidInput,
            "one row for each",
        ),
    ],
)
def test_a_bad_round_is_refused_and_costs_nothing(network, change, error, message):
    spent = network.spent("watched")
    with pytest.raises(error, match=message):
        network.share(network.round(**change))
    assert network.spent("watched") == spent


def test_a_superpeer_can_neither_start_a_round_nor_swap_a_key(network):
    with pytest.raises(Refused, match="without the seal of peer-1"):
        network.share(network.round(), sealed_by="superpeer-1a")
    asked = network.round()
    own_key = network.nodes["superpeer-1a"].agreement_key.public_key().public_bytes_raw()
    asked.participants[0].agreement_key = own_key
    with pytest.raises(Refused, match="keys are not those in peer-2's roster"):
        network.share(asked)


def test_a_peer_that_is_no_trainer_can_neither_ask_for_sums_nor_install_a_model(network):
    channels = network.nodes["peer-4"].channels
    peer, superpeer = (
        channels.stub("peer-2", ModelServiceStub),
        channels.stub("superpeer-1a", SumServiceStub),
    )
    for call, request in (
        (peer.Enlist, pb.EnlistRequest()),
        (peer.InstallModel, pb.InstallModelRequest()),
        (superpeer.Sum, pb.SumRequest()),
    ):
        with pytest.raises(Refused, match="trained by peer-1, peer-2, peer-3"):
            call(request)


@pytest.mark.parametrize(("value", "precision", "items"), [(3e38, 1, 5), (0, -1, 5), (0, 1, 6)])
def test_a_model_that_cannot_be_used_is_not_installed(network, value, precision, items):
    estimate = Estimate(np.full((items, 1), value), np.full(items, precision))
    model = pack_model(Totals(100, 0, *[estimate] * 4), [b"id"], Scale(1, 5))
    stub = network.nodes["peer-1"].channels.stub("peer-2", ModelServiceStub)
    with pytest.raises(InvalidInput):
        stub.InstallModel(pb.InstallModelRequest(model=model))
    assert not stub.GetModel(pb.GetModelRequest()).HasField("model")


def test_a_restored_peer_repeats_what_it_stored_but_spends_nothing(network):
    asked, mark = network.round(), network.cluster.folder("peer-2") / RESTORED_FILE
    first = network.share(asked)
    mark.touch()
    try:
        assert np.array_equal(network.share(asked), first)
        with pytest.raises(NotReady, match="restored from a backup"):
            network.share(network.round())
    finally:
        mark.unlink()


def test_a_peer_that_drops_out_costs_a_clear_failure_or_a_free_retry(network, monkeypatch):
    cluster, training = network.cluster, network.rounds()
    cluster.client.rate("patient", ITEMS[0], 5, peer="peer-1")
    cluster.kill("peer-3")
    with monkeypatch.context() as patch:
        patch.setattr(rounds, "_PATIENCE_SECONDS", 0.3)
        with pytest.raises(Unavailable, match=r"^peer-3 did not answer in round 1 .* abandoned"):
            training.ask(COUNTS, WHOLE)
    assert network.spent("patient") == 1000
    retry = in_background(lambda: training.ask(COUNTS, WHOLE))
    cluster.up("peer-3")
    total, _ = retry.result()
    assert total[0] > 1.8
    assert network.spent("patient") == 1000
