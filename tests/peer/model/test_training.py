"""The network's trainings through real clusters, as an operator meets them."""

import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from tests.faults.outages import frozen
from tests.support.clusters import csv_rows, eventually
from tests.support.sums import (
    Conspirators,
    most_spent,
    network_figures,
    peer_statuses,
    standing_in,
    start_training,
    train_at,
)
from trustveil.arrays.rows import Scale
from trustveil.client.routing import hashed_home
from trustveil.cluster.generated import generate_events, generate_ratings
from trustveil.errors import Conflict, NotFound, NotReady, Unavailable
from trustveil.lab.runs.model import fit
from trustveil.network.config import CONFIG_FILE
from trustveil.network.membership import Membership
from trustveil.network.ports import free_address
from trustveil.network.roster import Role
from trustveil.peer.engines.model.messages import unpack_totals
from trustveil.peer.engines.model.pair_store import PairStore
from trustveil.peer.store import open_database
from trustveil.privacy.clipping import UNIT
from trustveil.privacy.pair_counts import count_pairs
from trustveil.recommend.answers import Profiles
from trustveil.recommend.model.item_model import ItemModel
from trustveil.recommend.model.queries import among_items
from trustveil.recommend.settings import Settings
from trustveil.runtime.server import allow
from trustveil.wire.v1 import model_pb2 as pb

pytestmark = pytest.mark.rule("R6")


def newest_model(cluster, peer="peer-2"):
    return Conspirators(cluster).stub("peer-1", peer).GetModel(pb.GetModelRequest()).model


def test_one_training_takes_a_users_lifetime_and_reaches_a_peer_that_joins_later(start_cluster):
    cluster = start_cluster(*generate_ratings(600))
    client = cluster.client
    client.rate("fan", "film-001", 5, peer="peer-1")
    done = network_figures(client.train())
    assert (done["epsilon"], done["lifetime_epsilon"], done["peers"]) == (8, 8, 3)
    assert done["noised_users"] == pytest.approx(601, abs=110)
    with closing(sqlite3.connect(cluster.folder("peer-2") / "peer.db")) as stored:
        assert stored.execute("SELECT count(*) FROM stored_shares").fetchone() == (0,)
    status = json.loads(cluster.cli("budget", "fan", "--json").stdout)
    assert (status["epsilon_spent"], status["epsilon_remaining"], status["trainings"]) == (8, 0, 1)
    assert client.export("fan")["disclosed"]["sums"] == status
    assert "nothing was trained: the earlier model stays" in cluster.cli("train", ok=False).stderr

    client.admin.add_items(["sequel"], scale=Scale(0, 10))
    (new_item,) = client.predict([("fan", "sequel")])
    assert 3 < new_item["prediction"] <= 6

    folder = Membership(cluster.root)
    request = folder.request("peer-9", Role.PEER, free_address(set()))
    folder.accept(client.admin.add_member(request, "1"))
    folder.write_operator_credential(folder.authority().directory)
    vars(cluster).pop("client").close()
    cluster.up("peer-9")
    eventually(lambda: peer_statuses(cluster)["peer-9"].get("model_trainings") == 1)


@pytest.mark.rule("R5", "R13")
@pytest.mark.extended
def test_peers_that_are_down_or_outdated_are_named_and_waste_nobodys_budget(start_cluster):
    cluster = start_cluster(*generate_ratings(900, 60), peers=4, groups=2)
    cluster.down("peer-3", "peer-4")
    with pytest.raises(Unavailable, match=r"no budget was spent.*peer-3.*quorum of 3 peers"):
        cluster.client.train()
    assert set(most_spent(cluster).values()) == {0}

    def first_release(node):
        """It knows no protocol versions, so its answers name none."""
        answer = allow(Role.PEER)(lambda *_: pb.EnlistResponse(training_mu_squared=1))
        methods = pb.DESCRIPTOR.services_by_name["ModelService"].methods
        return SimpleNamespace(**{method.name: answer for method in methods})

    cluster.up("peer-3")
    with (
        standing_in(cluster, "peer-4", "ModelService", first_release),
        frozen(cluster, "superpeer-2a"),
    ):
        first = train_at(cluster, "peer-1")
    assert first.provenance.missing == ["peer-4"]
    outdated, silent = first.provenance.notes
    assert outdated.startswith("peer-4 runs Trustveil 0.1.0, and must be upgraded")
    assert silent.startswith("superpeer-2a did not answer")

    cluster.up("peer-4")
    eventually(lambda: peer_statuses(cluster)["peer-4"]["model_trainings"] == 1)
    assert most_spent(cluster) == {"peer-1": 8, "peer-2": 8, "peer-3": 8, "peer-4": 0}
    second = network_figures(cluster.client.train())
    assert second["noised_users"] == pytest.approx(
        peer_statuses(cluster)["peer-4"]["users"], abs=110
    )
    assert set(most_spent(cluster).values()) == {8}

    models = cluster.client.models
    old, new = (
        row["name"] for row in csv_rows(cluster.cli("model", "list", "--peer", "peer-2").stdout)
    )
    asked = [("user-1", f"film-{number:03}") for number in range(1, 30)]
    latest = cluster.client.predict(asked).table
    with pytest.raises(NotFound, match="no version"):
        models.use("0123")
    cluster.cli("model", "use", old)
    assert {each.name for each in models.versions() if each.in_use} == {old}
    assert "latest model aside" in peer_statuses(cluster)["peer-2"]["warnings"][0]
    eventually(lambda: cluster.client.predict(asked).table != latest)
    models.use("latest")
    assert {each.name for each in models.versions() if each.in_use} == {new}


def test_a_failed_head_count_costs_only_its_round_and_the_strictest_limit_holds(start_cluster):
    ratings, items = generate_ratings(600, 60)
    cluster = start_cluster(items=items, scale=ratings.scale)
    cluster.down("peer-3")
    with (cluster.folder("peer-3") / CONFIG_FILE).open("a") as config:
        config.write("\n[model]\nepsilon = 4\n")
    client = cluster.up("peer-3").client
    client.rate("alone", "film-001", 5, peer="peer-3")
    with pytest.raises(NotReady, match="nothing was trained: the network is too small"):
        client.train()
    status = client.budget("alone")
    assert 0 < status.epsilon_spent < 0.3
    assert status.trainings == 0

    client.import_ratings(ratings, peer="peer-1")
    assert "the training ran at epsilon 4, peer-3's limit" in client.train().provenance.notes
    assert most_spent(cluster) == {"peer-1": 4, "peer-2": 0, "peer-3": 4}


@pytest.mark.extended
def test_a_cluster_learns_what_the_lab_does_from_the_same_ratings(start_cluster):
    """At this epsilon the model's noise, which differs between the two, is small."""
    ratings, items = generate_ratings(1500, 60)
    plan = {"model": {"epsilon": 1000}}
    cluster = start_cluster(ratings, items, settings=plan, share="pairs")
    cluster.client.train()
    rows = ratings.rows()
    assert ratings.items == sorted(items.ids)
    totals = unpack_totals(newest_model(cluster), rows.item_count, ratings.scale)
    asked = Profiles(np.arange(len(rows)), rows), ratings.user_index, ratings.item_index
    lab = fit(rows, ratings.scale, Settings.parse(plan, "test"), np.random.default_rng(0))
    served = ItemModel.from_totals(totals, ratings.scale)
    assert np.abs(served.predict(*asked).values - lab.predict(*asked).values).mean() < 0.005

    peers = cluster.client.session.router.peers
    elsewhere = [hashed_home(peers, user) != "peer-2" for user in ratings.users]
    cluster.down()
    held = PairStore(None, open_database(cluster.folder("peer-2")), None).counts()
    others = count_pairs(among_items(rows.take(np.flatnonzero(elsewhere)), held.items)) / UNIT
    assert np.mean((held.triangle - others) ** 2) == pytest.approx(held.noise_variance, rel=0.2)


@pytest.mark.extended
def test_two_peers_say_that_they_are_too_few(start_cluster):
    cluster = start_cluster(*generate_ratings(60, 30), peers=2)
    with pytest.raises(NotReady, match="need 3 peers and it has 2"):
        cluster.client.train()
    assert set(most_spent(cluster).values()) == {0}


@pytest.mark.extended
def test_a_second_trainer_stands_back_so_that_users_pay_for_one_training(start_cluster):
    cluster = start_cluster(*generate_ratings(450, 60))

    with frozen(cluster, "superpeer-1a"):
        first = start_training(cluster, "peer-1")
        assert next(first).HasField("progress")
        with pytest.raises(Conflict, match="peer-1 is starting or running"):
            train_at(cluster, "peer-2")
    assert list(first)[-1].report.figures["trainings"] == 1
    assert set(most_spent(cluster).values()) == {8}


@pytest.mark.extended
def test_pair_counts_go_on_learning_from_events_once_enough_members_grant_them(start_cluster):
    events, items = generate_events(900, 60)
    early = np.arange(len(events)) % 2 == 0
    cluster = start_cluster(events.take(early), items)
    client = cluster.client
    cluster.cli("share", "grant", "--pairs", "--on", "peer-1")
    with pytest.raises(NotReady, match=r"the model was trained, but not the pair counts.*quorum"):
        client.train()
    assert client.budget("user-1").pair_events == 0
    client.sharing.grant_pairs()
    assert network_figures(client.train())["pairs_epsilon"] == 8
    first = client.budget("user-1").pair_events
    with pytest.raises(NotReady, match="too few new events"):
        client.train()
    client.import_events(events.take(~early))
    assert "peers" not in network_figures(client.train())
    assert client.budget("user-1").pair_events > first > 0
    assert client.budget("user-1").epsilon_spent == 8
    kept = client.models.versions("peer-2")
    assert [(each.kind, each.in_use) for each in kept] == [
        ("model", True),
        ("pairs", False),
        ("pairs", True),
    ]


@pytest.mark.extended
def test_a_scheduled_training_spends_only_the_budgets_of_long_histories(start_cluster):
    settings = {"model": {"scheduled_history": 3}}
    cluster = start_cluster(*generate_ratings(600, 60), settings=settings)
    cluster.client.record("newcomer", "film-001")
    assert {row["days"] for row in csv_rows(cluster.cli("model", "schedule").stdout)} == {"off"}
    models = cluster.client.models
    assert models.schedule(7) == {"peer-1": 7, "peer-2": 7, "peer-3": 7}
    eventually(
        lambda: {each["model_trainings"] for each in peer_statuses(cluster).values()} == {1}, 60
    )
    assert set(most_spent(cluster).values()) == {8}
    assert cluster.client.budget("newcomer").epsilon_spent == 0
