"""The model engine through real clusters, as an operator meets it."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tests.faults.outages import frozen
from tests.support.clusters import eventually
from trustveil.arrays.rows import Scale
from trustveil.cluster.generated import generate_ratings
from trustveil.cluster.ports import free_address
from trustveil.errors import Conflict, Unavailable
from trustveil.lab.runs.model import fit
from trustveil.network.config import CONFIG_FILE
from trustveil.network.membership import Membership
from trustveil.network.roster import Role
from trustveil.recommend.answers import Profiles
from trustveil.recommend.settings import Settings
from trustveil.wire.v1.peer_pb2 import TrainRequest


def peers(cluster):
    return {each["name"]: each for each in cluster.client.status() if each["role"] == "peer"}


def spent(cluster):
    return {n: p["budget"]["epsilon_spent"] for n, p in peers(cluster).items() if p["healthy"]}


def figures(training):
    (only,) = training.figures.values()
    return only


def test_one_training_serves_new_ratings_users_items_and_peers_and_outlives_the_network(
    start_cluster,
):
    ratings, items = generate_ratings(900)
    cluster = start_cluster(ratings, items)
    client = cluster.client
    client.rate("fan", "film-001", 5, peer="peer-1")
    assert "no model has been trained" in client.recommend("fan").provenance.notes[0]

    done = figures(client.train())
    assert (done["epsilon"], done["peers"], done["trainings"]) == (8, 3, 1)
    assert done["noised_users"] == pytest.approx(901, abs=90)
    assert set(spent(cluster).values()) == {8}
    with closing(sqlite3.connect(cluster.folder("peer-2") / "peer.db")) as stored:
        counts = [f"SELECT count(*) FROM model_{table}" for table in ("rounds", "shares")]
        assert [stored.execute(count).fetchone()[0] for count in counts] == [7, 0]
    standing = json.loads(cluster.cli("budget", "fan", "--json").stdout)
    assert (standing["epsilon_spent"], standing["trainings"]) == (8, 1)
    assert standing["epsilon_remaining"] == pytest.approx(7.86, abs=0.01)

    assert "earlier model stays" in client.train().provenance.notes[0]
    assert set(spent(cluster).values()) == {8}

    client.admin.add_items(["sequel"])
    (new_item,) = client.predict([("fan", "sequel")])
    assert new_item["support"] == 0
    assert 3.2 < new_item["prediction"] <= 5

    (narrow,) = client.predict([("stranger", "film-001")])
    client.admin.add_items([], scale=Scale(0, 10))
    (wide,) = client.predict([("stranger", "film-001")])
    assert wide["prediction"] == pytest.approx(narrow["prediction"], abs=0.2)

    folder = Membership(cluster.root)
    request = folder.request("peer-9", Role.PEER, free_address(set()))
    folder.accept(client.admin.add_member(request, "1"))
    folder.write_operator_credential(folder.authority().directory)
    vars(cluster).pop("client").close()
    client = cluster.up("peer-9").client
    eventually(lambda: peers(cluster)["peer-9"].get("model_trainings") == 1)
    client.rate("newcomer", "film-002", 5, peer="peer-9")

    cluster.down()
    cluster.up("peer-9")
    before = client.recommend("newcomer", reasons=2)
    assert len(before) == 10
    assert not before.provenance.notes
    for liked in before[5:]:
        client.rate("newcomer", liked.item, 5)
    after = client.recommend("newcomer", reasons=2)
    own = {rating.item for rating in client.user("newcomer").ratings}
    assert [entry.score for entry in after[:5]] != [entry.score for entry in before[:5]]
    assert not own & {entry.item for entry in after}
    assert set() < {reason.id for entry in after for reason in entry.because} <= own
    assert client.budget("newcomer").epsilon_spent == 0


def test_services_that_are_down_are_named_and_waste_nobodys_budget(start_cluster):
    cluster = start_cluster(*generate_ratings(900), peers=4, groups=2)
    cluster.down("peer-3", "peer-4")
    with pytest.raises(Unavailable, match=r"peer-3, peer-4 cannot take part.*no budget was spent"):
        cluster.client.train()
    assert set(spent(cluster).values()) == {0}

    cluster.up("peer-3")
    with frozen(cluster, "superpeer-2a"):
        first = cluster.client.train()
    assert first.provenance.missing == ("peer-4",)
    assert first.provenance.notes[0].startswith("superpeer-2a did not answer")
    assert figures(first)["peers"] == 3

    cluster.up("peer-4")
    eventually(lambda: peers(cluster)["peer-4"]["model_trainings"] == 1)
    assert spent(cluster) == {"peer-1": 8, "peer-2": 8, "peer-3": 8, "peer-4": 0}
    second = figures(cluster.client.train())
    assert second["noised_users"] == pytest.approx(peers(cluster)["peer-4"]["users"], abs=90)
    assert second["trainings"] == 2
    assert set(spent(cluster).values()) == {8}


def test_a_single_users_node_takes_part_and_its_stricter_limit_holds_for_all(start_cluster):
    ratings, items = generate_ratings(600)
    cluster = start_cluster(items=items, scale=ratings.scale)
    cluster.down("peer-3")
    with (cluster.folder("peer-3") / CONFIG_FILE).open("a") as config:
        config.write("\n[model]\nepsilon = 4\n")
    client = cluster.up("peer-3").client
    client.rate("alone", "film-001", 5, peer="peer-3")
    assert "too small" in client.train().provenance.notes[-1]
    census = client.budget("alone").epsilon_spent
    assert 0 < census < 0.3

    client.import_ratings(ratings, peer="peer-1")
    training = client.train()
    assert training.provenance.notes == ("the training ran at epsilon 4, peer-3's limit",)
    assert spent(cluster) == pytest.approx({"peer-1": 4, "peer-2": 0, "peer-3": 4.01}, abs=0.005)
    assert client.recommend("alone").provenance.notes == ()


def test_a_cluster_predicts_what_the_lab_does_from_the_same_ratings(start_cluster):
    """At this epsilon the noise, which differs between the two, is small."""
    ratings, items = generate_ratings(1500, 60)
    plan = {"model": {"epsilon": 1000}}
    client = start_cluster(ratings, items, settings=plan).client
    client.train()
    rows = ratings.rows()
    lab = fit(rows, ratings.scale, Settings.parse(plan, "test"), np.random.default_rng(0))
    profiles = Profiles(np.arange(len(rows)), rows)
    expected = lab.predict(profiles, ratings.user_index, ratings.item_index).values
    served = client.predict(ratings).table["prediction"].to_numpy()
    assert np.abs(served - expected).mean() < 0.005


def test_two_peers_say_that_they_are_too_few_and_fall_back(start_cluster):
    ratings, items = generate_ratings(200)
    cluster = start_cluster(ratings, items, peers=2)
    assert "need 3 peers and it has 2" in cluster.cli("train").stderr
    assert set(spent(cluster).values()) == {0}
    own = {rating.item: rating.rating for rating in cluster.client.user("user-1").ratings}
    answers = cluster.client.predict([("user-1", "film-001")])
    assert "too small" in answers.provenance.notes[0]
    (answer,) = answers
    assert answer["prediction"] == pytest.approx(np.mean(list(own.values())), abs=0.01)
    assert answer["support"] == 0
    popular = [items.ids[at] for at in np.argsort(-items.popularity) if items.ids[at] not in own]
    assert [entry.item for entry in cluster.client.recommend("user-1")] == popular[:10]


def test_a_second_trainer_stands_back_so_that_users_pay_for_one_training(start_cluster):
    cluster = start_cluster(*generate_ratings(600))

    def train_at(peer):
        return iter(cluster.client.session.router.stub(peer).Train(TrainRequest(engine="model")))

    with frozen(cluster, "superpeer-1a"):
        first = train_at("peer-1")
        assert next(first).HasField("progress")
        with pytest.raises(Conflict, match="peer-1 is starting or running"):
            list(train_at("peer-2"))
    assert list(first)[-1].report.figures["trainings"] == 1
    assert set(spent(cluster).values()) == {8}
