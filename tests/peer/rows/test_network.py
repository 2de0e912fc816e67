"""Both row engines between real processes."""

import os
import signal
from contextlib import closing

import numpy as np
import pytest

from tests.support.clusters import Cluster, csv_rows, eventually
from tests.support.row_engines import rows_of
from trustveil.arrays.rows import Scale
from trustveil.cluster.generated import generate_ratings
from trustveil.errors import LimitExceeded, NotReady
from trustveil.formats.catalogue import Items
from trustveil.lab.runs import neighbours, trust
from trustveil.lab.runs.network import SimulatedNetwork
from trustveil.peer.store import open_database
from trustveil.recommend.answers import Profiles, RankingRequest
from trustveil.recommend.settings import Settings

ENGINES = ("trust", "neighbours")
SHORT = {
    "trust": {"trustees": 12, "like_minded": 20},
    "neighbours": {"nearest": 9, "like_minded": 24},
}


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    plan = {"peers": 4, "owner": False, "dashboard": False, "share": "rows", "settings": SHORT}
    root = tmp_path_factory.mktemp("rows") / "cluster"
    cluster = Cluster.create(root, *generate_ratings(160, 60), **plan)
    with closing(cluster):
        cluster.up().client.train("trust")
        yield cluster


def user_on(cluster, peer):
    return next(u for u in cluster.client.users() if cluster.client.session.home_of(u) == peer)


def pairs_compared(cluster):
    figures = cluster.client.train("trust").figures
    return sum(each["pairs_compared"] for each in figures.values())


def assert_lab_agrees(cluster, settings):
    """The lab is given the cluster's ratings, disguised rows, homes and groups."""
    client, settings = cluster.client, Settings.parse(settings, "the test")
    directory = client.session.folder.directory()
    users, items = client.users(), list(directory.catalogue.items)
    held = [client.user(user) for user in users]
    ratings = rows_of(
        [{items.index(r.item): r.rating for r in u.ratings} for u in held], len(items)
    )
    cells = {user: {} for user in users}
    for cell in client.sharing.disclosed():
        cells[cell["user"]][items.index(cell["item"])] = cell["value"]
    homes = np.unique([user.peer for user in held], return_inverse=True)[1]
    groups = [directory.roster.member(user.peer).group for user in held]
    network = SimulatedNetwork(
        ratings, directory.catalogue.scale, rows_of(cells.values(), len(items)), homes
    )
    grouping = neighbours.Grouping(np.unique(groups, return_inverse=True)[1])
    labs = {
        "trust": trust.recommender(
            network, trust.shake_hands(network, settings.trust), settings.trust
        ),
        "neighbours": neighbours.recommender(
            network, grouping, settings.neighbours, np.random.default_rng(0)
        ),
    }
    everyone = Profiles(np.arange(len(users)), ratings)
    rows, columns = np.divmod(np.arange(len(users) * len(items)), len(items))
    for engine, lab in labs.items():
        served = client.predict([(u, i) for u in users for i in items], engine).table
        expected = lab.predict(everyone, rows, columns)
        # Figures cross the wire with three digits, and rounding can swap two at a list's end.
        close = np.abs(served["prediction"].to_numpy() - expected.values) < 0.03
        close &= served["support"].to_numpy() == expected.support
        best = {row["user"]: row["score"] for row in client.recommend_all(1, engine)}
        scores = lab.recommend(RankingRequest(everyone, 1)).scores[:, 0]
        alike = np.isclose([best[user] for user in users], scores, rtol=0.01)
        differing = ~(close.reshape(len(users), -1).all(axis=1) & alike)
        assert differing.sum() <= 1, engine


def test_the_lab_gives_the_same_answers_from_the_same_rows(network):
    assert_lab_agrees(network, SHORT)


@pytest.mark.extended
def test_the_lab_agrees_on_the_papers_formulas_too(start_cluster):
    settings = {"preset": "paper", "trust": {"trustees": 3, "t": 10}, "neighbours": {"nearest": 15}}
    cluster = start_cluster(*generate_ratings(90, 50), share="rows", settings=settings)
    figures = cluster.client.train("trust").figures
    assert [each["pairs_compared"] for each in figures.values()] == [30 * 90] * 3
    assert_lab_agrees(cluster, settings)
    gone = cluster.ratings.users[0]
    cluster.client.forget(gone)
    cluster.client.train("trust")
    assert_lab_agrees(cluster, settings)


def test_lists_survive_a_crash_and_only_what_changed_is_redone(network):
    client = network.client
    client.train("trust")
    network.kill("peer-2")
    network.up("peer-2")
    eventually(lambda: not client.train("trust").provenance.missing)
    assert pairs_compared(network) == 0

    users = len(client.users())
    client.import_ratings(
        [("new", item, 1 + n % 5) for n, item in enumerate(network.ratings.items[:9])]
    )
    waiting = client.recommend("new", engine="trust")
    assert len(waiting) == 10
    assert "no trustees yet" in waiting.provenance.notes[0]
    assert pairs_compared(network) == 2 * users + 1
    assert not client.recommend("new", engine="trust").provenance.notes
    assert_lab_agrees(network, SHORT)


def stored(cluster, peer, statement):
    database = open_database(cluster.folder(peer))
    try:
        return [value for (value,) in database.query(statement)]
    finally:
        database.close()


def test_a_forgotten_user_leaves_every_trust_list_even_on_a_peer_that_was_down(network):
    network.client.train("trust")
    pseudonyms = "SELECT pseudonym FROM published_rows"
    before = set(stored(network, "peer-1", pseudonyms))
    user = user_on(network, "peer-1")
    network.down("peer-3")
    network.client.forget(user)
    (gone,) = before - set(stored(network, "peer-1", pseudonyms))

    def remembers(peer):
        lists = stored(network, peer, "SELECT content FROM trust_lists")
        return any(gone.to_bytes(8, "little") in content for content in lists)

    assert remembers("peer-3")
    network.up("peer-3")
    eventually(lambda: not any(remembers(f"peer-{number}") for number in range(1, 5)))
    eventually(lambda: not network.client.train("trust").provenance.missing)
    assert_lab_agrees(network, SHORT)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_user_who_shares_nothing_still_gets_their_own_recommendations(network, engine):
    client, tastes = network.client, {}
    for name, items in (
        (f"early-{engine}", network.ratings.items[:25]),
        (f"late-{engine}", network.ratings.items[25:50]),
    ):
        client.sharing.choose(name, "none", peer="peer-1")
        client.import_ratings([(name, item, 1 + n % 5) for n, item in enumerate(items)])
        tastes[name] = {best.item: best.score for best in client.recommend(name, 60, engine)}
        assert not len(client.sharing.disclosed(name))
    (answer,) = client.predict([(f"early-{engine}", network.ratings.items[55])], engine)
    assert answer["support"] > 0
    unrated = network.ratings.items[50:]
    # Popularity alone would give both the same scores, up to a factor.
    early, late = tastes.values()
    factors = np.array([early[item] / late[item] for item in unrated])
    assert np.ptp(factors) > 1e-3 * abs(factors[0])
    for name in tastes:
        client.forget(name)


def test_the_rest_answer_and_name_a_peer_that_is_down(network):
    client, pair = network.client, (user_on(network, "peer-1"), network.ratings.items[0])
    whole = {engine: next(iter(client.predict([pair], engine))) for engine in ENGINES}
    network.kill("peer-4")
    try:
        assert client.train("trust").provenance.missing == ("peer-4",)
        for engine in ENGINES:
            answer = client.predict([pair], engine)
            assert answer.provenance.missing == ("peer-4",)
            assert 0 < next(iter(answer))["support"] < whole[engine]["support"]
    finally:
        network.up("peer-4")
    for engine in ENGINES:
        eventually(lambda engine=engine: not client.predict([pair], engine).provenance.missing)


def test_a_catalogue_that_grows_needs_no_new_training(network):
    client, user = network.client, user_on(network, "peer-2")
    client.admin.add_items(["sequel"], popularity=[0.1])
    for engine in ENGINES:
        assert "sequel" in [best.item for best in client.recommend(user, 100, engine)]
        (answer,) = client.predict([(user, "sequel")], engine)
        assert answer["support"] == 0
        assert 1 <= answer["prediction"] <= 5


def test_super_peers_take_turns_and_stand_in_for_each_other(network):
    user = user_on(network, "peer-1")

    def elected(requests):
        answers = [network.client.recommend(user, engine="neighbours") for _ in range(requests)]
        assert all(len(answer) == 10 and not answer.provenance.missing for answer in answers)
        return {group.superpeer for answer in answers for group in answer.provenance.groups}

    assert elected(25) == {"superpeer-1a", "superpeer-1b", "superpeer-2a", "superpeer-2b"}
    frozen = network.pid("superpeer-1a")
    os.kill(frozen, signal.SIGSTOP)
    try:
        network.kill("superpeer-2b")
        assert elected(10) == {"superpeer-1b", "superpeer-2a"}
        network.kill("superpeer-2a")
        alone = network.client.recommend(user, engine="neighbours")
        assert (len(alone), alone.provenance.missing) == (10, ("superpeer-2a", "superpeer-2b"))
    finally:
        os.kill(frozen, signal.SIGCONT)
        network.up()
    eventually(lambda: not network.client.recommend(user, 1, "neighbours").provenance.missing)


def test_single_user_peers_are_grouped_by_trust_and_ask_the_group_they_trust(start_cluster):
    items = [f"item-{number}" for number in range(400)]
    cluster = start_cluster(
        None,
        Items(items, None, np.ones(400)),
        Scale(1, 5),
        peers=4,
        groups=2,
        share="rows",
        settings={"neighbours": {"groups_asked": 1}, "trust": {"most_users": 4}},
    )
    client = cluster.client
    tastes = {"ann": items[:18], "bob": items[1:19], "cyd": items[20:38], "dee": items[21:39]}
    for number, (user, rated) in enumerate(tastes.items(), 1):
        ratings = [(user, item, 1 + items.index(item) % 5) for item in rated]
        client.import_ratings(ratings, peer=f"peer-{number}")
    with pytest.raises(NotReady, match="no trust lists"):
        client.recommend("ann", engine="trust")
    assert "train --engine trust" in cluster.cli("group", "seed", ok=False).stderr
    assert len(client.recommend("ann", engine="neighbours").provenance.groups) == 2

    client.train("neighbours")
    groups = {row["peer"]: row["group"] for row in csv_rows(cluster.cli("group", "seed").stdout)}
    assert groups["peer-1"] == groups["peer-2"] != groups["peer-3"] == groups["peer-4"]
    (asked,) = client.recommend("cyd", engine="neighbours").provenance.groups
    assert (asked.group, asked.neighbours) == (groups["peer-3"], 1)
    for engine in ENGINES:
        assert len(client.recommend("ann", 5, engine)) == 5
        (answer,) = client.predict([("ann", items[18])], engine)
        assert answer["support"] > 0

    client.import_ratings([("eve", item, 3) for item in items[:6]], peer="peer-1")
    with pytest.raises(LimitExceeded, match="up to 4 rows, but there are 5"):
        client.train("trust")


def test_a_network_that_shares_no_rows_says_so(start_cluster):
    cluster = start_cluster(*generate_ratings(30, 20), peers=1)
    for engine in ENGINES:
        assert "shares no rows" in cluster.client.train(engine).provenance.notes[0]
        with pytest.raises(NotReady, match="shares no rows"):
            cluster.client.recommend(cluster.ratings.users[0], engine=engine)
