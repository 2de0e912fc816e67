"""A list that is kept must be the list that ranking again would give."""

from types import SimpleNamespace

import numpy as np
import pytest

from trustveil.cluster.generated import generate_events
from trustveil.common.list_options import ListOptions
from trustveil.peer import list_cache
from trustveil.wire.v1.peer_pb2 import RecommendResponse


@pytest.mark.rule("R4", "R19")
def test_lists_follow_every_kind_of_change(start_cluster):
    events, listed = generate_events(60, 40)
    client = start_cluster(events, listed, peers=1, candidates=0).client
    user, seen = events.users[0], []

    def check():
        ranked_now = {}
        for row in client.recommend_all(10):
            ranked_now.setdefault(row["user"], []).append(row["item"])
        for other in list(ranked_now)[-10:]:  # Enough to have the rest ranked ahead.
            client.recommend(other, 10)
        given = client.recommend_many(ranked_now, 10)
        assert [[entry.item for entry in own] for own in given] == list(ranked_now.values())
        assert ranked_now not in seen[-1:], "the change was too small to show anything"
        seen.append(ranked_now)

    check()
    first = seen[0][user][0]
    client.record(user, first)
    check()
    client.unrate(user, first)
    check()
    client.forget(events.users[1])
    check()
    client.stock(listed.ids[:25])
    check()
    client.import_events((f"new-{n}", item) for n in range(9) for item in listed.ids[15:25])
    client.train(network=False)
    check()


def lone_peer(listeners, users=200):
    everyone = SimpleNamespace(count=lambda: users, slots=lambda: np.arange(users))
    hooks = {"on_change": listeners.append, "on_forget": listeners.append}
    return SimpleNamespace(
        store=SimpleNamespace(items=(), users=everyone, **hooks),
        engines={"model": SimpleNamespace(model_in_use=())},
        database=SimpleNamespace(after_commit=lambda action: action()),
        node=SimpleNamespace(every=lambda seconds, chore: None),
    )


def test_a_small_peer_that_is_in_demand_ranks_everyone_ahead_once(monkeypatch):
    def rank(slots):
        ranked.extend(slots.tolist())
        return [RecommendResponse() for _ in slots]

    monkeypatch.setattr(list_cache, "in_background", lambda work: work())
    ranked, cache = [], list_cache.ListCache(lone_peer([]))
    for slot in range(200):
        cache.lists(np.array([slot]), ListOptions(), rank)
        assert len(ranked) == (slot + 1 if slot < 7 else 200)


def test_a_list_is_ranked_once_unless_its_user_changes_meanwhile_or_room_runs_out(monkeypatch):
    def rank(slots):
        ranked.extend(slots.tolist())
        if 2 in slots:
            listeners[0](slots)
        return [RecommendResponse() for _ in slots]

    ranked, listeners = [], []
    peer = lone_peer(listeners)
    monkeypatch.setattr(list_cache, "MAX_BYTES", 1500)
    cache = list_cache.ListCache(peer)
    for slot in (1, 1, 2, 2, 3, 1, 4, 1, 3):
        cache.lists(np.array([slot]), ListOptions(), rank)
    assert ranked == [1, 2, 2, 3, 4, 3]
