"""A year of a running network: users daily, items weekly, some forgetting, a training a month."""

from dataclasses import dataclass, replace

import numpy as np

from tests.support.sums import network_figures
from trustveil.errors import NotReady
from trustveil.formats.catalogue import Items

DAYS = 364
MONTH = 30


@dataclass(frozen=True)
class Month:
    number: int
    users: int
    items: int
    joined: int
    """How many users the training took, counted with noise; 0 if it found too few."""
    mae: float
    own_mean_mae: float
    most_spent: float


class Year:
    """A fifth of the users are there on day 0 and a fifth of the items come out during the year.

    Each user gives half their ratings on arrival and the rest over the days that remain. A fifth
    of all ratings are held out. Each month 1% of users are forgotten, and half of them return.
    """

    def __init__(self, ratings, seed=0):
        self.ratings, self.rng = ratings, np.random.default_rng(seed)
        rng, users, items = self.rng, len(ratings.users), len(ratings.items)
        self.arrival = np.where(rng.random(users) < 0.2, 0, rng.integers(1, DAYS, users))
        self.release = np.where(rng.random(items) < 0.8, 0, 7 * rng.integers(1, DAYS // 7, items))
        first = np.maximum(self.arrival[ratings.user_index], self.release[ratings.item_index])
        self.day = np.where(rng.random(len(first)) < 0.5, first, rng.integers(first, DAYS))
        self.held_out = rng.random(len(first)) < 0.2
        self.since = np.zeros(users, int)
        """The day from which a user's ratings are stored; past the year if they left for good."""

    def first_items(self):
        return Items(self._released_on(0), None, None)

    def run(self, cluster, days_at_once=1):
        client = cluster.client
        for day in range(DAYS):
            if day and (items := self._released_on(day)):
                client.admin.add_items(items)
            month_ends = day % MONTH == MONTH - 1
            if day % days_at_once == days_at_once - 1:
                due = self._stored(day) & (self.day > day - days_at_once)
                if due.any():
                    client.import_ratings(self._part(due))
            if month_ends:
                yield self._train(client, day)
                self._forget_some(client, day)

    def budgets(self, client, limit=10_000):
        """The budgets of users who are there at the end, those who returned included."""
        return [client.budget(user) for user in client.users(limit=limit)]

    def _train(self, client, day):
        try:
            figures = network_figures(client.train())
        except NotReady:
            figures = {}
        ratings, stored = self.ratings, self._stored(day)
        counts = np.bincount(ratings.user_index[stored], minlength=len(ratings.users))
        sums = np.bincount(ratings.user_index[stored], ratings.values[stored], len(counts))
        tested = self.held_out & (self.day <= day) & (counts[ratings.user_index] > 0)
        truth, users = ratings.values[tested], ratings.user_index[tested]
        predicted = client.predict(self._part(tested)).table["prediction"].to_numpy()
        return Month(
            number=day // MONTH + 1,
            users=np.count_nonzero(counts),
            items=np.count_nonzero(self.release <= day),
            joined=int(figures.get("noised_users", 0)),
            mae=float(np.abs(predicted - truth).mean()),
            own_mean_mae=float(np.abs(sums[users] / counts[users] - truth).mean()),
            most_spent=max(s["budget"]["epsilon_spent"] for s in client.status() if "budget" in s),
        )

    def _forget_some(self, client, day):
        present = np.unique(self.ratings.user_index[self._stored(day)])
        for turn, user in enumerate(self.rng.choice(present, len(present) // 100, replace=False)):
            client.forget(self.ratings.users[user])
            self.since[user] = DAYS if turn % 2 else day + 1
            if not turn % 2:  # An import does not bring a forgotten user back, but an event does.
                client.record(self.ratings.users[user], self._released_on(0)[0])

    def _stored(self, day):
        return (
            ~self.held_out & (self.day <= day) & (self.day >= self.since[self.ratings.user_index])
        )

    def _released_on(self, day):
        return [self.ratings.items[item] for item in np.flatnonzero(self.release == day)]

    def _part(self, cells):
        ratings = self.ratings
        users, user_index = np.unique(ratings.user_index[cells], return_inverse=True)
        return replace(
            ratings,
            users=[ratings.users[user] for user in users],
            user_index=user_index.astype(np.int32),
            item_index=ratings.item_index[cells],
            values=ratings.values[cells],
        )
