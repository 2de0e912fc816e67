import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trustveil.errors import Conflict, InvalidInput, NotFound
from trustveil.network.catalogue import Catalogue
from trustveil.network.certificates import Issuer
from trustveil.network.directory import Directory, seal
from trustveil.peer.store import RatingStore, open_database
from trustveil.peer.users import Choice
from trustveil.storage.service_state import create_first_state

CA = Issuer.create("test")
USERS, ITEMS = ["7", "007", "é"], ["a", "b", "c", "d"]


def open_store(folder):
    directory = Directory(folder, CA.certificate)
    directory.accept(catalogue=seal(Catalogue().extended(["c"]), CA))
    create_first_state(folder, "peer")
    return RatingStore(open_database(folder), directory), directory


def rate(store, user, item, value, private=False):
    first = np.zeros(1, int)
    store.put([user], [item], first, first, np.array([value], np.float32), private)


steps = st.tuples(
    st.sampled_from(["rate", "rate", "hide", "unrate", "forget", "list"]),
    st.sampled_from(USERS),
    st.sampled_from(ITEMS),
    st.integers(1, 5),
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(steps, max_size=25))
def test_the_store_agrees_with_a_dictionary(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("store")
    store, directory = open_store(folder)
    expected = {}
    for verb, user, item, value in steps:
        if verb in ("rate", "hide"):
            private = verb == "hide" or expected.get(user, {}).get(item, (0, False))[1]
            rate(store, user, item, value, verb == "hide")
            expected.setdefault(user, {})[item] = (value, private)
        elif verb == "list":
            directory.accept(catalogue=seal(directory.catalogue.extended([item]), CA))
        elif verb == "forget" and user in expected:
            store.forget(user)
            del expected[user]
        elif item in expected.get(user, {}):
            store.remove(user, item)
            del expected[user][item]
        else:
            with pytest.raises(NotFound):
                store.remove(user, item)
    store, directory = open_store(folder)
    assert set(store.users.page()) == set(expected)
    listed = directory.catalogue.items
    for user, slot in store.users.page().items():
        assert {r.item: (r.rating, r.private) for r in store.ratings_of(slot)} == expected[user]
        shareable = {listed[at] for at in store.rows(np.array([slot]), shareable=True).items}
        assert shareable == {i for i, (_, hid) in expected[user].items() if i in listed and not hid}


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


@pytest.mark.parametrize(("user", "value"), [("u", 99), ("u", np.nan), ("", 3), ("u" * 300, 3)])
def test_a_bad_rating_changes_nothing(tmp_path, user, value):
    store, _ = open_store(tmp_path)
    with pytest.raises(InvalidInput):
        rate(store, user, "c", value)
    assert store.users.count() == 0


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
