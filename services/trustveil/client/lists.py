"""Asks the right peer for a list of recommendations."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from trustveil.client.results import Recommendations
from trustveil.client.routing import UserRouter
from trustveil.common.ids import require_text
from trustveil.common.list_options import (
    MAX_ENTRIES_IN_A_CALL,
    MAX_USERS_IN_A_CALL,
    ListOptions,
    item_list,
)
from trustveil.errors import Unavailable
from trustveil.wire.peer_messages import pack_options
from trustveil.wire.v1 import peer_pb2 as pb


def for_user(router: UserRouter, user: str, options: ListOptions) -> Recommendations:
    require_text(user)
    if options.is_narrowed:
        # A peer on 0.1.0 refuses this call, whereas the other would pass over the filter.
        return for_users(router, [user], options)[0]
    request = pack_options(options)
    request.user = user
    answer = router.ask(user, lambda stub: stub.Recommend(request), lambda got: got.unknown_user)
    return Recommendations.of(answer)


def for_users(
    router: UserRouter, given: Iterable[str], options: ListOptions
) -> list[Recommendations]:
    users, request = item_list(given), pack_options(options)
    size = min(MAX_USERS_IN_A_CALL, MAX_ENTRIES_IN_A_CALL // options.count)
    answers: dict[str, pb.RecommendResponse] = {}

    def ask(homes: Iterable[tuple[str, str]]) -> None:
        users_of = defaultdict(list)
        for user, home in homes:
            users_of[home].append(user)
        for home, own in users_of.items():
            for start in range(0, len(own), size):
                asked = pb.RecommendManyRequest(users=own[start : start + size], request=request)
                answers.update(
                    zip(asked.users, router.stub(home).RecommendMany(asked).lists, strict=True)
                )

    likely = {user: router.likely_home(user) for user in users}
    with suppress(Unavailable):
        ask(likely.items())
    if lost := [user for user in likely if user not in answers or answers[user].unknown_user]:
        homes = zip(lost, router.place(lost), strict=True)
        ask((user, home) for user, home in homes if home != likely[user] or user not in answers)
    return [Recommendations.of(answers[user]) for user in users]


def for_basket(
    router: UserRouter, items: Iterable[str], options: ListOptions, peer: str | None, strict: bool
) -> Recommendations:
    basket, request = item_list(items), pack_options(options)
    request.basket.CopyFrom(pb.Basket(items=basket, strict=strict))
    # The same basket goes to the same peer, so that its pages fit together.
    topic = min(basket, default="")
    return Recommendations.of(router.ask_any(topic, peer, lambda stub: stub.Recommend(request)))
