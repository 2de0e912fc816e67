import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trustveil.arrays.interactions import Interactions
from trustveil.cluster.generated import generate_events
from trustveil.common.interaction import Interaction
from trustveil.common.list_options import ListOptions
from trustveil.errors import Conflict, InvalidInput, NotFound, StorageFault
from trustveil.network.catalogue import Catalogue
from trustveil.network.certificates import Issuer
from trustveil.network.directory import Directory, seal
from trustveil.peer import store as store_module
from trustveil.peer.answering import Answerer
from trustveil.peer.items import StockItem
from trustveil.peer.store import InteractionStore, open_database
from trustveil.peer.users import Choice
from trustveil.peer.write_keys import KEPT_SECONDS, WriteKeys
from trustveil.recommend.answers import Rankings, best_allowed
from trustveil.recommend.engines import DEFAULT_ENGINE
from trustveil.recommend.events import DAY, EventSettings, profiles_of
from trustveil.storage.erasures import ErasureJournal, parse_journal
from trustveil.storage.service_state import create_first_state

CA = Issuer.create("test")
USERS, ITEMS = ["7", "007", "é"], ["a", "b", "c", "d"]


def open_store(folder, items=("c",), **events):
    folder.mkdir(exist_ok=True)
    directory = Directory(folder, CA.certificate)
    directory.accept(catalogue=seal(Catalogue().extended(items), CA))
    create_first_state(folder, "peer")
    database = open_database(folder)
    journal = ErasureJournal(database, folder, "peer-1")
    store = InteractionStore(database, directory, EventSettings(**events), journal)
    store.database = database
    return store, directory


def add(store, *records, **how):
    return store.add(Interactions.from_records(records), **how)


def rate(store, user, item, value, private=False):
    add(store, Interaction(user, item, value, private=private))


def list_items(directory, *items):
    directory.accept(catalogue=seal(directory.catalogue.extended(items), CA))


def held(store, user):
    return store.entries_of(store.users.slot_of(user))


def strengths(store, user, **how):
    profile = store.profiles(store.users.slots_of([user]), **how).history
    return dict(zip((store.items.ids[at] for at in profile.items), profile.values, strict=True))


steps = st.tuples(
    st.sampled_from(["rate", "hide", "record", "import", "unrate", "forget", "list", "stock"]),
    st.sampled_from(USERS),
    st.sampled_from(ITEMS),
    st.integers(1, 3),
)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(steps, min_size=10, max_size=30))
def test_the_store_agrees_with_a_dictionary(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("store")
    store, directory = open_store(folder)
    expected, hidden, forgotten, stocked = {}, set(), set(), set()
    for verb, user, item, value in steps:
        if verb in ("rate", "hide"):
            rate(store, user, item, value, verb == "hide")
            expected.setdefault(user, Counter())[item, None] = value
            hidden |= {(user, item)} if verb == "hide" else set()
            forgotten.discard(user)
        elif verb == "record":
            add(store, Interaction(user, item, time=value))
            expected.setdefault(user, Counter())[item, value] += 1
            forgotten.discard(user)
        elif verb == "import":
            done = add(store, *[Interaction(user, item, time=value)] * 2, importing=True)
            assert done.skipped == 2 * (user in forgotten)
            if user not in forgotten:
                expected.setdefault(user, Counter())[item, value] = 2
        elif verb == "list":
            list_items(directory, item)
        elif verb == "stock":
            store.set_stock([StockItem(item)], {})
            stocked.add(item)
        elif verb == "forget" and user in {*expected, *forgotten}:
            store.forget(user)
            expected.pop(user, None)
            forgotten.add(user)
            hidden -= {(user, item) for item in ITEMS}
        elif gone := [key for key in expected.get(user, {}) if key[0] == item]:
            store.remove(user, item)
            hidden.discard((user, item))
            for key in gone:
                del expected[user][key]
        else:
            with pytest.raises(NotFound):
                store.remove(user, item)
    store.database.close()
    store, directory = open_store(folder)
    assert set(store.users.page()) == set(expected)
    listed = set(directory.catalogue.items)
    for user, entries in expected.items():
        found = held(store, user)
        assert {(e.item, None if e.kind is None else e.time): e.value for e in found} == entries
        assert all(e.private == ((user, e.item) in hidden) for e in found)
        met = {item for item, _ in entries}
        shareable = {item for item in met & listed if (user, item) not in hidden}
        assert set(strengths(store, user, shareable=True)) == shareable
        assert set(strengths(store, user, items=store.items)) == met & (listed | stocked)
    waiting = [i for entries in expected.values() for i, _ in entries if i not in listed | stocked]
    assert store.unlisted_count() == len(waiting)
    store.database.close()


def test_a_peer_and_the_lab_give_events_the_same_strengths(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "_ENTRIES_IN_A_BLOCK", 500)
    events, items = generate_events(100, 40)
    store, _ = open_store(tmp_path, items.ids)
    for _ in range(2):
        assert store.add(events, importing=True).events == len(events)
    stored = store.profiles(store.users.slots_of(events.users)).events.dense()
    in_lab = profiles_of(events).events.dense()
    np.testing.assert_allclose(stored[:, store.items.positions(events.items)], in_lab, rtol=1e-5)


def test_repeats_kinds_and_recency_count(tmp_path):
    store, _ = open_store(tmp_path, list("abcdefgh"), kinds={"Loan": 3})
    now = partial(Interaction, "u", time=1000 * DAY)
    events = [now("a"), *[now("b")] * 3, now("c", kind="View"), now("d", kind="loan")]
    add(store, *events, now("e", kind="dislike"), now("f", time=635 * DAY), now("g", count=1023))
    add(store, now("b", 5), now("h", 5), now("h", kind="view"))
    assert strengths(store, "u") == pytest.approx(
        {"a": 1, "b": 2, "c": np.log2(1.25), "d": 2, "e": 0, "f": np.log2(1.625), "g": 10, "h": 1}
    )


@pytest.mark.rule("R4")
def test_what_stays_home_has_no_bearing_on_what_may_leave(tmp_path):
    store, _ = open_store(tmp_path, ["a", "b"])
    store.set_stock([StockItem("own")], {})
    add(store, Interaction("u", "a", time=DAY))
    before = strengths(store, "u", shareable=True)
    add(store, Interaction("u", "own", 4), Interaction("u", "own"), Interaction("u", "waiting"))
    add(store, Interaction("u", "b", private=True), Interaction("u", "b", 5))
    assert strengths(store, "u", shareable=True) == before == {"a": 1}
    ratings = store.rows(store.users.slots(), shareable=True)
    assert (len(ratings.items), ratings.item_count) == (0, 2)


def test_aliases_apply_to_earlier_entries_once_and_outlast_the_stock(tmp_path):
    store, _ = open_store(tmp_path, ["1", "2"])
    add(store, Interaction("u", "sku", time=5), Interaction("u", "1", time=5))
    store.set_stock([StockItem("1"), StockItem("2")], {"sku": "1", "1": "2"})
    assert [(entry.item, entry.value) for entry in held(store, "u")] == [("sku", 2)]
    add(store, Interaction("v", "1"))
    assert strengths(store, "v") == {"2": 1}
    index = store.set_stock([StockItem("sku")], {})
    assert (index.in_stock.tolist(), index.shown_ids) == ([True, False], ("sku", "1"))
    store.set_stock([StockItem("2")], {"sku": "2"})
    assert set(strengths(store, "u")) == {"1"}


def test_an_own_item_keeps_its_history_when_the_catalogue_grows_or_takes_it_in(tmp_path):
    store, directory = open_store(tmp_path)
    store.set_stock([StockItem("x"), StockItem("y", "Y", {"shelf": ("Top",)})], {"old": "x"})
    add(store, Interaction("u", "old"), Interaction("u", "y"))
    list_items(directory, "a", "b")
    assert set(strengths(store, "u", items=store.items)) == {"x", "y"}
    store.set_stock([StockItem("a"), StockItem("y")], {"x": "a"})
    list_items(directory, "y")
    assert set(strengths(store, "u", shareable=True)) == {"a", "y"}
    assert store.items.resolved(["old"]) == ["a"]
    allowed = store.items.allowed(ListOptions(where=(("Shelf", "top|low"),)))
    assert [store.items.titles[at] for at in np.flatnonzero(allowed)] == ["Y"]


def test_an_answer_is_made_again_if_the_items_change_under_it(tmp_path):
    store, directory = open_store(tmp_path, ["a", "b"])

    def recommend(request):
        if len(store.items) == 2:
            list_items(directory, "c")
        scores = np.arange(len(store.items), dtype=np.float32)[None]
        return Rankings(*best_allowed(scores, request))

    engines = {DEFAULT_ENGINE: SimpleNamespace(recommend=recommend)}
    answerer = Answerer(SimpleNamespace(store=store, engines=engines), "")
    ranked = answerer.for_basket(["a"], ListOptions(2), strict=True)
    assert [answerer.items.ids[at] for at in ranked.items[0]] == ["c", "b"]


def test_old_events_expire_and_ratings_do_not(tmp_path, monkeypatch):
    store, _ = open_store(tmp_path, retention_days=30)
    today = time.time()
    event = partial(Interaction, "u")
    batch = [event("a-findable-item"), event("c", 4), event("c", time=today - 31 * DAY)]
    done = add(store, *batch, event("c", time=today + 20 * DAY), importing=True)
    assert (done.ratings, done.events, done.expired) == (1, 2, 1)
    monkeypatch.setattr(time, "time", lambda: today + 31 * DAY)
    store.expire_events()
    assert [(entry.item, entry.kind) for entry in held(store, "u")] == [("c", None), ("c", "")]
    assert not any(b"a-findable" in path.read_bytes() for path in tmp_path.iterdir())


def test_a_write_with_a_key_counts_once_for_a_day(tmp_path, monkeypatch):
    store, _ = open_store(tmp_path)
    keys = WriteKeys(store.database)

    def buy(caller="shop", content=b"order"):
        once = partial(keys.once, caller, "key", content)
        return add(store, Interaction("u", "c", time=1), once=once), held(store, "u")[0].value

    assert buy() == buy()
    with pytest.raises(Conflict, match="different write"):
        buy(content=b"another order")
    assert buy("another shop")[1] == 2
    later = time.time() + KEPT_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    keys.expire()
    assert buy()[1] == 3


def back_up(store, folder):
    store.journal.complete()
    folder.mkdir()
    with store.database.snapshot() as sql, closing(sqlite3.connect(folder / "peer.db")) as copy:
        sql.backup(copy)


@pytest.mark.rule("R4", "R12")
def test_removed_and_private_items_and_stronger_disguises_outlast_a_restore(tmp_path):
    store, _ = open_store(tmp_path / "live")
    for user in ("ann-smith", "bob-jones"):
        for item in ("c", "unlisted-item", "old-name"):
            rate(store, user, item, 3)
    back_up(store, tmp_path / "restored")
    size = store.journal.path.stat().st_size
    rate(store, "newcomer", "c", 3)
    rate(store, "newcomer", "unlisted-item", 3, private=True)
    assert store.journal.path.stat().st_size == size
    store.remove("newcomer", "c")
    store.choose("newcomer", extra_noise=2)
    store.remove("ann-smith", "unlisted-item")
    rate(store, "ann-smith", "c", 3, private=True)
    store.set_stock([], {"old-name": "c"})
    store.remove("bob-jones", "c")

    restored, _ = open_store(tmp_path / "restored")
    content = store.journal.path.read_bytes()
    assert not any(word in content for word in (b"smith", b"newcomer", b"unlisted", b"old-name"))
    applied = restored.journal.replay(parse_journal(content, "the journal"))
    assert applied == {"unrate": 3, "choose": 1, "make-private": 1}
    marks = {(entry.item, entry.private) for entry in held(restored, "ann-smith")}
    assert marks == {("c", True), ("old-name", False)}
    assert [entry.item for entry in held(restored, "bob-jones")] == ["unlisted-item"]
    assert not add(restored, Interaction("newcomer", "c"), importing=True).skipped
    assert restored.choose("newcomer") == Choice("rows", 2)


@pytest.mark.rule("R4", "R12")
def test_an_erasure_outlasts_a_choice_an_import_and_a_restore(tmp_path):
    store, _ = open_store(tmp_path / "live")
    rate(store, "early", "c", 3)
    back_up(store, tmp_path / "restored")
    rate(store, "late", "c", 3)
    for user in ("early", "late", "late"):
        store.forget(user)
    assert store.choose("early", "sums") == Choice("sums")
    restored, _ = open_store(tmp_path / "restored")
    assert restored.users.count() == 1
    entries = parse_journal(store.journal.path.read_bytes(), "the journal")
    assert restored.journal.replay(entries) == {"erase": 2, "choose": 1}
    for each in (store, restored):
        done = add(
            each, *(Interaction(user, "c") for user in ("early", "late", "new")), importing=True
        )
        assert (done.skipped, list(each.users.page())) == (2, ["new"])


@pytest.mark.rule("R19")
def test_listeners_hear_of_whatever_must_leave_a_model(tmp_path):
    store, _ = open_store(tmp_path)
    heard = []
    store.on_withdraw(heard.append)
    for step, withdraws in [
        (lambda: rate(store, "u", "c", 3), False),
        (lambda: rate(store, "u", "d", 3, private=True), False),
        (lambda: rate(store, "u", "c", 3, private=True), True),
        (lambda: store.choose("u", "sums"), False),
        (lambda: store.choose("u", "none"), True),
        (lambda: store.remove("u", "c"), True),
        (lambda: store.forget("u"), True),
    ]:
        heard.clear()
        step()
        assert len(heard) == withdraws


@pytest.mark.rule("R21")
def test_no_read_waits_for_an_import(tmp_path):
    store, _ = open_store(tmp_path)
    rate(store, "u", "c", 3)
    writing, read = threading.Event(), threading.Event()
    waited_out = []
    store.on_change(lambda _: (writing.set(), waited_out.append(not read.wait(30))))
    importer = threading.Thread(target=lambda: add(store, Interaction("v", "d"), importing=True))
    importer.start()
    writing.wait()
    assert (strengths(store, "u", items=store.items), len(held(store, "u"))) == ({"c": 1}, 1)
    assert (store.users.count(), store.unlisted_count(), store.users.knows("v")) == (1, 0, False)
    read.set()
    importer.join()
    assert waited_out == [False]


@pytest.mark.rule("R17")
def test_a_damaged_history_is_refused_when_it_is_read(tmp_path):
    store, _ = open_store(tmp_path)
    rate(store, "u", "c", 3)
    with closing(sqlite3.connect(tmp_path / "peer.db")) as sql, sql:
        sql.execute("UPDATE histories SET entries = zeroblob(length(entries))")
    with pytest.raises(StorageFault, match=r"peer\.db"):
        store.rows(store.users.slots())


@pytest.mark.rule("R12")
def test_the_ratings_of_the_first_release_become_histories(tmp_path):
    with closing(sqlite3.connect(tmp_path / "peer.db")) as sql, sql:
        sql.executescript(
            """
            PRAGMA user_version = 1;
            CREATE TABLE users (slot INTEGER PRIMARY KEY, id_hash BLOB NOT NULL UNIQUE,
                id TEXT UNIQUE, share TEXT NOT NULL DEFAULT 'rows',
                extra_noise REAL NOT NULL DEFAULT 0);
            CREATE TABLE ratings (slot INTEGER PRIMARY KEY, items, ratings, private);
            CREATE TABLE unlisted_ratings (slot, item, rating REAL, private);
            INSERT INTO users (id_hash, id) VALUES (x'01', 'u'), (x'02', 'v'), (x'03', NULL);
            INSERT INTO ratings VALUES (1, x'0000000001000000', x'0000803f00009040', x'01000000');
            INSERT INTO unlisted_ratings VALUES (1, 'y', 2, 1), (1, 'x', 3, 0), (2, 'x', 4, 0);
            """
        )
    store, directory = open_store(tmp_path, ["a", "b"])
    assert {e.item: (e.value, e.private, e.unlisted, e.time) for e in held(store, "u")} == {
        "a": (1, False, False, None),
        "b": (4.5, True, False, None),
        "x": (3, False, True, None),
        "y": (2, True, True, None),
    }
    list_items(directory, "x")
    assert store.rows(store.users.slots(), shareable=True).dense().tolist() == [
        [1, 0, 3],
        [0, 0, 4],
    ]
    assert store.unlisted_count() == 1


@pytest.mark.rule("R4")
def test_forgetting_leaves_no_trace_of_the_id_and_keeps_slot_and_choice(tmp_path):
    store, _ = open_store(tmp_path)
    rate(store, "a-findable-user", "a-findable-item", 3)
    store.choose("a-findable-user", "none")
    slot = store.users.slot_of("a-findable-user")
    assert any(b"a-findable" in path.read_bytes() for path in tmp_path.iterdir())
    store.forget("a-findable-user")
    assert not any(b"a-findable" in path.read_bytes() for path in tmp_path.iterdir())
    rate(store, "a-findable-user", "c", 1)
    assert store.users.slot_of("a-findable-user") == slot
    assert store.users.choices(np.array([slot])) == [Choice("none")]


@pytest.mark.parametrize(
    ("user", "value"),
    [("u", 99), ("u", np.nan), ("u", 10**400), ("", 3), ("u" * 300, 3), ("a\x1bb", 3)],
)
def test_a_bad_rating_changes_nothing(tmp_path, user, value):
    store, _ = open_store(tmp_path)
    with pytest.raises(InvalidInput):
        rate(store, user, "c", value)
    assert store.users.count() == 0


def test_an_id_is_not_cut_short_at_a_nul(tmp_path):
    store, _ = open_store(tmp_path)
    rate(store, "u", "waiting", 3)
    for user, item in [("u", "waiting\0"), ("u\0", "waiting"), ("u", "\0")]:
        with pytest.raises(NotFound):
            store.remove(user, item)
    assert not store.users.knows("u\0")


def test_a_database_of_a_later_format_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "peer.db")) as later:
        later.execute("PRAGMA user_version = 99")
    with pytest.raises(Conflict, match="later Trustveil"):
        open_database(tmp_path)


def test_a_forgotten_user_leaves_the_disk_once_a_backup_has_stopped_reading(tmp_path):
    def on_disk():
        return any(b"a-findable" in path.read_bytes() for path in tmp_path.glob("peer.db*"))

    store, _ = open_store(tmp_path)
    rate(store, "a-findable-user", "c", 3)
    with closing(sqlite3.connect(tmp_path / "peer.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM users").fetchall()
        store.forget("a-findable-user")
    assert on_disk()
    open_database(tmp_path).finish_purge()
    assert not on_disk()
