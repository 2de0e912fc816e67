"""The recommendation verbs, the same for every engine."""

import subprocess
import sys

import pytest

from tests.support.clusters import cli, csv_rows
from tests.support.files import saved
from trustveil.client.routing import hashed_home
from trustveil.cluster.generated import generate_ratings
from trustveil.errors import Conflict, InvalidInput, NotFound, Unavailable
from trustveil.recommend.engines import ENGINES


@pytest.fixture(scope="module", params=list(ENGINES))
def engine(request, cluster):
    cluster.cli("train", "--engine", request.param)
    return request.param


def test_predictions_keep_their_order_and_fall_back_for_strangers(cluster, engine, tmp_path):
    popular = cluster.ratings.items[cluster.ratings.rows().item_sizes().argmax()]
    pairs = [("user-9", popular), ("nobody", popular), ("user-2", "nothing"), ("user-9", popular)]
    (tmp_path / "pairs.csv").write_text("".join(f"{user},{item}\n" for user, item in pairs))
    cluster.cli(
        "predict", tmp_path / "pairs.csv", "--engine", engine, "--out", tmp_path / "out.csv"
    )
    rows = csv_rows((tmp_path / "out.csv").read_text())
    assert [(row["user"], row["item"]) for row in rows] == pairs
    assert [int(row["support"]) > 0 for row in rows] == [True, False, False, True]
    assert all(1 <= float(row["prediction"]) <= 5 for row in rows)


def test_everyone_gets_ten_items_that_they_have_not_rated(cluster, engine):
    lists = {}
    for row in csv_rows(cluster.cli("recommend", "--all", "--engine", engine).stdout):
        lists.setdefault(row["user"], []).append(row)
    assert list(lists["user-1"][0]) == ["user", "rank", "item", "score", "title"]
    for user in cluster.ratings.users[::20]:
        assert [int(row["rank"]) for row in lists[user]] == list(range(1, 11))
        rated = {rating.item for rating in cluster.client.user(user).ratings}
        assert rated.isdisjoint(row["item"] for row in lists[user])
    assert len({tuple(row["item"] for row in rows) for rows in lists.values()}) > 100


def test_a_filter_fills_the_list_and_a_stranger_gets_one_too(cluster, engine):
    for user in ("user-5", "nobody"):
        best = cluster.client.recommend(user, 5, engine, where={"genres": "Drama"})
        assert (len(best), best.unknown_user) == (5, user == "nobody")
        rest = cluster.client.recommend(user, 1000, engine, where={"genres": "Drama"})
        assert 5 < len(rest) < 60


@pytest.mark.parametrize("values", [[4], [3] * 8], ids=["one rating", "all equal"])
def test_users_with_no_spread_get_finite_answers(cluster, engine, values):
    user, items = f"flat-{len(values)}", cluster.ratings.items
    cluster.client.import_ratings((user, *cell) for cell in zip(items, values, strict=False))
    assert len(cluster.client.recommend(user, 1000, engine)) == len(items) - len(values)
    (answer,) = cluster.client.predict([(user, items[-1])], engine)
    assert 1 <= answer["prediction"] <= 5


def test_an_import_with_a_bad_row_names_it_and_changes_nothing(cluster, tmp_path):
    file = tmp_path / "ratings.csv"
    file.write_text(
        "user,item,rating\n007,film-001,1\n7,film-001,2\n007,film-001,5\n7,film-002,9\n"
    )
    assert "line 5" in cluster.cli("import", file, ok=False).stderr
    with pytest.raises(NotFound):
        cluster.client.user("007")
    file.write_text(file.read_text().replace(",9", ",3"))
    cluster.cli("import", file)
    assert [rating.rating for rating in cluster.client.user("007").ratings] == [5]
    cluster.cli("unrate", "7", "film-001")
    assert [row["item"] for row in csv_rows(cluster.cli("ratings", "7").stdout)] == ["film-002"]
    with pytest.raises(InvalidInput, match="ids are text"):
        cluster.client.recommend(7)


def test_a_user_keeps_one_home_even_after_being_forgotten(cluster):
    client = cluster.client
    peers = client.session.router.peers
    chosen, other = [peer for peer in peers if peer != hashed_home(peers, "mover")][:2]
    client.rate("mover", "film-001", 4, peer=chosen)
    with pytest.raises(Conflict, match=chosen):
        client.rate("mover", "film-002", 4, peer=other)
    client.forget("mover")
    client.rate("mover", "film-003", 2)
    assert (client.user("mover").peer, len(client.user("mover").ratings)) == (chosen, 1)


def test_with_a_peer_down_the_rest_answer_and_name_it(start_cluster):
    small = start_cluster(*generate_ratings(30, 40), peers=2, candidates=0)
    small.kill("peer-2")
    answers = small.client.predict([("user-1", "film-001"), ("user-2", "film-001")])
    assert answers.provenance.missing == ("peer-2",)
    assert "peer-2" in small.cli("recommend", "--all").stderr
    with pytest.raises(Unavailable, match="peer-2"):
        small.client.rate("user-2", "film-001", 3)


def test_negative_ratings_and_their_scale_come_from_the_file(tmp_path):
    (tmp_path / "jokes.csv").write_text("u,a,-10\nu,b,10\n")
    made = cli("init", tmp_path / "c", "--ratings", tmp_path / "jokes.csv", "--peers", "1")
    assert "-10 to 10" in made.stderr
    assert "trustveil up" in cli("-C", tmp_path / "c", "rate", "u", "a", "-3", ok=False).stderr


def test_mistakes_get_a_cure(tmp_path):
    assert "trustveil init" in cli("-C", tmp_path, "status", ok=False).stderr
    assert "epsilon" in cli("init", tmp_path / "c", "--epsilon", "-1", ok=False).stderr
    assert not (tmp_path / "c").exists()


def test_help_loads_no_heavy_library():
    heavy = "{'numpy', 'grpc', 'pyarrow', 'pydantic', 'rich'}"
    probe = f"import sys, trustveil.cli.main; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "[]"


def test_an_id_names_the_same_user_in_a_file_and_in_a_call(cluster, tmp_path):
    client, user = cluster.client, "Rene\N{COMBINING ACUTE ACCENT}\N{NO-BREAK SPACE}B"
    client.import_ratings(saved(tmp_path, f"user,item,rating\n{user},film-001,4.1\n"))
    assert client.rate(f" {user} ", "film-002 ", 2)
    assert client.sharing.choose(user, "none").notes == ()
    held = client.user("René B")
    assert ([rating.rating for rating in held.ratings], held.share) == ([4.1, 2], "none")
    client.forget(user)
    with pytest.raises(NotFound):
        client.user("René B")


def test_a_choice_for_an_unknown_user_says_that_they_are_new(cluster):
    assert "was not known" in cluster.cli("choose", "mistyped", "--share", "none").stderr
    cluster.client.forget("mistyped")


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.rate("u", "film-001", "5"),
        lambda client: client.rate("\udcff", "film-001", 5),
        lambda client: client.import_ratings([("u", "film-001")]),
        lambda client: client.import_ratings([("u", "film-001", None)]),
        lambda client: client.predict([{"user": "u", "item": "film-001"}]),
    ],
)
def test_a_malformed_call_is_refused_as_invalid(cluster, call):
    with pytest.raises(InvalidInput):
        call(cluster.client)
