"""The publisher on a real node's folder and database, without its server."""

import random
import threading

import numpy as np
import pytest

import trustveil
from tests.support.clusters import Cluster
from trustveil.arrays.interactions import Interactions
from trustveil.arrays.lookup import among
from trustveil.cluster.generated import generate_ratings
from trustveil.errors import Conflict, InvalidInput, NotFound, NotReady, Refused, StorageFault
from trustveil.peer.sharing import Publisher, RowLevel
from trustveil.peer.sharing import publisher as publisher_module
from trustveil.peer.sharing.grants import GrantStore
from trustveil.peer.store import InteractionStore, open_database
from trustveil.privacy.decoys import cell_keys
from trustveil.privacy.disguise import DisguiseSettings
from trustveil.privacy.zscores import zscores
from trustveil.runtime.node import Node
from trustveil.storage.restore_mark import RESTORED_FILE

BASE = RowLevel("standard", 0.0)
ITEMS = [f"film-{number:03}" for number in range(1, 201)]


class Home:
    def __init__(self, root, users=200, popularity=True, share="rows"):
        ratings, items = generate_ratings(users, len(ITEMS))
        plan = {"peers": 1, "groups": 1, "candidates": 1, "owner": False, "dashboard": False}
        cluster = Cluster.create(root, ratings, items if popularity else None, share=share, **plan)
        self.folder = cluster.folder("peer-1")
        self.database = None
        self.restart()

    def restart(self, **settings):
        if self.database:
            self.database.close()
        self.node = Node(self.folder / "config.toml")
        self.database = open_database(self.folder)
        self.store = InteractionStore(self.database, self.node.directory)
        chosen = DisguiseSettings(**settings)
        self.publisher = Publisher(self.node, self.database, self.store, chosen)

    def rate(self, user, items, values=(1, 5, 3, 4, 2), private=False):
        count = len(items)
        values = np.resize(np.array(values, np.float32), count)
        cells = [user], list(items), np.zeros(count, int), np.arange(count)
        self.store.add(Interactions(*cells, ratings=values, private=np.full(count, private)))

    def published(self, level=BASE):
        self.publisher.publish()
        return self.publisher.stored(level)

    def row(self, user, level=BASE):
        items, values = self.published(level).rows_of(self.store.users.slots_of([user])).row(0)
        return dict(zip([self.node.catalogue.items[item] for item in items], values, strict=True))

    def cells(self, level=BASE):
        seen = self.published(level)
        keys = zip(seen.pseudonyms[seen.rows.row_of_cell], seen.rows.items, strict=True)
        return dict(zip(keys, seen.rows.values, strict=True))

    def level(self, name, noise):
        self.publisher.grant(name, name, noise)
        return self.publisher.level_for(name)


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "cluster")


@pytest.fixture
def seeded(monkeypatch):
    """Statistical checks must not fail by chance."""
    rng = np.random.default_rng(3)
    monkeypatch.setattr(publisher_module, "secure_generator", lambda: rng)
    return rng


@pytest.mark.rule("R1")
def test_no_cell_changes_whatever_happens_at_home(home):
    levels = [BASE, home.level("far", 2.0)]
    seen = {level: home.cells(level) for level in levels}
    first_count = len(seen[BASE])
    chance = random.Random(0)
    for step in range(12):
        user = f"user-{chance.randint(1, 4)}"
        home.rate(user, chance.sample(ITEMS, 8), [chance.randint(1, 5) for _ in range(8)])
        home.store.remove(user, home.store.entries_of(home.store.users.slot_of(user))[0].item)
        home.store.choose(user, None, chance.random())
        if step % 4 == 0:
            home.restart(**chance.choice([{}, DisguiseSettings.PAPER, {"beta": 3}]))
        for level in levels:
            now = home.cells(level)
            assert seen[level].items() <= now.items()
            seen[level] = now
    assert len(seen[BASE]) > first_count
    assert len(home.published().pseudonyms) == 200


@pytest.mark.rule("R1")
def test_a_cell_that_could_not_be_stored_is_not_offered(home, monkeypatch):
    def full_disk(*arguments):
        raise OSError("no space left")

    with monkeypatch.context() as patch:
        patch.setattr("trustveil.peer.sharing.archive.Archive._write_values", full_disk)
        with pytest.raises(OSError):
            home.publisher.publish()
    assert not len(home.publisher.published(BASE).rows)
    assert len(home.published().rows) == 200


@pytest.mark.rule("R1")
def test_new_ratings_wait_for_a_batch_of_five_with_its_own_decoys(home):
    home.rate("new", ITEMS[:4])
    assert not home.row("new")
    home.rate("new", ITEMS[4:5])
    first = home.row("new")
    assert first.keys() > set(ITEMS[:5])
    unseen = [item for item in ITEMS if item not in first]
    home.rate("new", [*first, *unseen[:4]], [2])  # Rated again, decoys rated, and four new.
    assert home.row("new") == first
    home.rate("new", unseen[4:5])
    assert home.row("new").keys() > first.keys() | set(unseen[:5])
    assert home.published().versions.max() == 2


@pytest.mark.rule("R2")
def test_levels_nest_in_whatever_order_they_are_named(home, seeded):
    home.published()
    named = {noise: home.level(f"level-{noise}", noise) for noise in (2.0, 0.5)}
    for user in range(200):
        home.rate(f"late-{user}", ITEMS[:30])
    home.published()
    named[1.0] = home.level("between", 1.0)
    rows = [home.published(level).rows for level in (BASE, named[0.5], named[1.0], named[2.0])]
    assert all(np.array_equal(cell_keys(level), cell_keys(rows[0])) for level in rows)
    steps = np.diff([level.values for level in rows], axis=0)
    assert np.cov(steps) == pytest.approx(np.diag([0.5, 0.5, 1.0]), abs=0.035)
    assert np.abs(np.corrcoef(rows[0].values, steps)[0, 1:]).max() < 0.03


@pytest.mark.rule("R2")
def test_no_grant_no_row(tmp_path):
    home = Home(tmp_path / "cluster", share="sums")
    assert "shares no rows" in home.publisher.publish()[0]
    assert not len(home.publisher.published(BASE).rows)
    assert home.publisher.public_level is home.publisher.level_for("peer-1") is None
    with pytest.raises(Refused, match="takes a grant to everyone first"):
        home.publisher.grant("friend", "near", 0.5)
    assert home.publisher.terms.levels == (BASE,)
    assert home.publisher.level_for("friend") is None


@pytest.mark.rule("R2")
def test_an_old_grant_to_one_peer_shows_the_network_nothing(tmp_path):
    home = Home(tmp_path / "cluster", share="sums")
    GrantStore(home.database).set("friend", BASE)
    home.restart()
    assert home.publisher.public_level is home.publisher.level_for("friend") is None
    assert "no effect without one to everyone" in home.node.status()["warnings"][0]


@pytest.mark.rule("R21")
def test_answering_does_not_wait_for_a_writer(home):
    before = len(home.published().rows)
    home.rate("new", ITEMS[:9])
    home.restart()

    def answer():
        home.publisher.publish_if_idle()
        seen.append(len(home.publisher.published(BASE).rows))

    seen = []
    with home.database.transaction():
        reader = threading.Thread(target=answer)
        reader.start()
        reader.join(60)
    answer()
    assert seen == [before, before + 1]


@pytest.mark.rule("R17")
@pytest.mark.parametrize("change", ["published_values SET cells", "published_rows SET items"])
def test_damaged_cells_are_not_served(home, change):
    home.published()
    home.restart()
    with home.database.transaction() as sql:
        sql.execute(f"UPDATE {change} = zeroblob(length({change.split()[-1]})) WHERE slot = 7")
    with pytest.raises(StorageFault, match=r"peer\.db is damaged"):
        home.publisher.published(BASE)


@pytest.mark.rule("R2")
def test_the_least_trusted_level_stays_the_public_one(home):
    far = home.level("far", 2.0)
    home.level("near", 0.5)
    home.publisher.revoke("far")
    home.restart()
    assert home.publisher.public_level == far
    assert home.publisher.level_for("far") is None
    assert home.publisher.level_for("anyone") == BASE
    home.publisher.revoke("*")
    assert home.publisher.public_level is home.publisher.level_for("near") is None


def test_a_level_is_checked_and_never_changes(home):
    home.level("far", 2.0)
    with pytest.raises(Conflict, match="never changes"):
        home.level("far", 1.0)
    with pytest.raises(NotFound, match="standard, far"):
        home.level("unknown", None)
    for name, noise in [("bad", -1), ("bad", np.nan), ("bad", np.inf), ("=A1", 1), ("", 1)]:
        with pytest.raises(InvalidInput):
            home.level(name, noise)


@pytest.mark.rule("R3")
def test_like_nodes_share_no_noise_and_no_pseudonym(tmp_path):
    def published(name):
        random.seed(0)
        np.random.seed(0)
        return Home(tmp_path / name).published()

    first, second = published("first"), published("second")
    assert not set(first.pseudonyms) & set(second.pseudonyms)
    assert len(np.intersect1d(first.rows.values, second.rows.values)) < 50
    assert np.all(first.pseudonyms[1:] > first.pseudonyms[:-1])
    assert abs(np.corrcoef(first.slots, np.arange(200))[0, 1]) < 0.45


@pytest.mark.rule("R4")
def test_private_and_unshared_ratings_leave_no_trace_in_any_row(tmp_path, monkeypatch):
    def cells(name, secret_items, secret_value):
        monkeypatch.setattr(publisher_module, "secure_generator", lambda: np.random.default_rng(1))
        home = Home(tmp_path / name, popularity=False)
        home.rate("open", ITEMS[:10])
        home.rate("open", secret_items, [secret_value], private=True)
        home.store.choose("shy", "sums", None)
        home.rate("shy", secret_items, [secret_value])
        home.rate("waiting", secret_items[:4], [secret_value])
        assert home.row("open") and not home.row("shy")
        return home.cells()

    assert cells("first", ITEMS[10:90], 1) == cells("second", ITEMS[120:], 5)


@pytest.mark.rule("R4")
def test_a_user_gets_the_extra_noise_they_chose(home, seeded):
    for user in range(1, 101):
        home.store.choose(f"user-{user}", None, 3.0)
    slots = home.store.users.slots_of([f"user-{user}" for user in range(1, 201)])
    truth, seen = zscores(home.store.rows(slots)), home.published().rows_of(slots)
    noise = seen.values[among(cell_keys(seen), cell_keys(truth))] - truth.values
    chose = truth.row_of_cell < 100
    assert (noise[chose].var(), noise[~chose].var()) == pytest.approx((4, 1), rel=0.1)


@pytest.mark.rule("R4")
def test_opting_out_retracts_the_row_and_opting_in_brings_back_the_same(home):
    heard = []
    home.publisher.on_retract(lambda peer, pseudonyms: heard.append((peer, pseudonyms.tolist())))
    before = home.cells()
    home.store.choose("user-1", "none", None)
    assert not home.row("user-1")
    (gone,) = {pseudonym for pseudonym, _ in before.keys() - home.cells().keys()}
    assert heard == [("peer-1", [gone])]
    home.store.choose("user-1", "rows", None)
    assert home.cells() == before
    assert not len(home.publisher.retracted("peer-1"))


@pytest.mark.rule("R4")
def test_a_forgotten_user_is_erased_and_gets_no_second_row(home):
    row = np.array(list(home.row("user-1").values()), "<f4").tobytes()

    def on_disk():
        return any(row[:32] in path.read_bytes() for path in home.folder.glob("peer.db*"))

    assert on_disk()
    home.store.forget("user-1")
    assert not on_disk()
    assert len(home.published().rows) == 199
    assert len(home.publisher.retracted("peer-1")) == 1
    home.restart()
    home.rate("user-1", ITEMS[:20])
    assert not home.row("user-1")


@pytest.mark.rule("R4")
def test_a_returning_user_keeps_what_they_had_chosen(home):
    home.store.choose("user-1", "none", None)
    home.store.forget("user-1")
    assert home.store.choose("user-1", None, 1.0).share == "none"


def test_a_small_node_without_popularity_declines_until_it_has_twenty_users(tmp_path):
    home = Home(tmp_path / "cluster", users=19, popularity=False)
    (note,) = home.publisher.publish()
    assert "only 19 of the 20 users" in note and "popularity" in note
    assert note in home.node.status()["warnings"]
    assert not len(home.published().rows)
    home.rate("twentieth", home.node.catalogue.items[:5])
    assert len(home.published().rows) == 20
    assert note not in home.node.status()["warnings"]


def test_one_user_is_enough_with_the_catalogues_popularity(tmp_path):
    assert Home(tmp_path / "cluster", users=1).row("user-1")


@pytest.mark.parametrize(("users", "popularity"), [(200, True), (200, False), (15, True)])
def test_items_listed_later_get_their_share_of_decoys(tmp_path, seeded, users, popularity):
    home = Home(tmp_path / "cluster", users, popularity)
    home.published()
    new = [f"new-{number}" for number in range(30)]
    with trustveil.connect(tmp_path / "cluster") as client:
        client.admin.add_items(new)
        home.node.directory.copy_from(client.session.require_folder().authority().directory)
    cells = 0
    for user in [f"user-{number}" for number in range(1, 16)]:
        home.rate(user, seeded.choice(new, 8, replace=False).tolist())
        cells += len(set(new).intersection(home.row(user)))
    assert 15 * 8 / cells == pytest.approx(2 / 3, abs=0.07)


@pytest.mark.rule("R12")
def test_a_restored_node_keeps_what_it_stored_but_serves_and_draws_nothing(home):
    before = home.cells()
    (home.folder / RESTORED_FILE).touch()
    home.rate("new", ITEMS[:9])
    assert "restored from a backup" in home.publisher.publish()[0]
    assert home.cells() == before
    with pytest.raises(NotReady):
        home.publisher.published(BASE)
    with pytest.raises(NotReady):
        home.level("far", 2.0)
    assert home.publisher.terms.levels == (BASE,)
    (home.folder / RESTORED_FILE).unlink()
    assert home.row("new")
