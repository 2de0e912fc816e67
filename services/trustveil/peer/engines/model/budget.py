"""Each user's privacy budget, and who may take part in a round.

Whether and how strongly a user takes part depends on their own ratings, choice and spending, and
on public facts, but never on another user. So it is part of that user's clipped term, and is hidden
with it. Nothing here may make a node refuse a round, for a refusal is seen without noise.
"""

import json
from collections.abc import Sequence

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.privacy.accounting import epsilon_of, mu_squared_of
from trustveil.recommend.model import ModelSettings
from trustveil.recommend.model.budget_status import BudgetStatus
from trustveil.storage.database import Database

_USED_UP = 1e-6
"""Less than this part of a training's cost is not worth spending."""
_SCHEMA = """
CREATE TABLE IF NOT EXISTS model_budgets (
    slot INTEGER PRIMARY KEY,
    spent REAL NOT NULL,
    -- Finished trainings, and the number of ratings that the last of them saw.
    trainings INTEGER NOT NULL DEFAULT 0,
    ratings_used INTEGER NOT NULL DEFAULT 0,
    -- The same for a training that is not known to have finished.
    open_training BLOB,
    ratings_offered INTEGER NOT NULL
)
"""


class Budgets:
    def __init__(self, database: Database, settings: ModelSettings) -> None:
        self._database = database
        self._settings = settings
        self.training_cost = mu_squared_of(settings.epsilon, settings.delta)
        self._lifetime_cost = settings.trainings_allowed * self.training_cost
        database.migrate("budgets", [_SCHEMA])

    def charge(
        self, slots: Ints, sizes: Ints, training: bytes, cost: float, training_left: float
    ) -> Floats:
        """Charge for one round, and give the part of the clip that each user may reach.

        `sizes` counts the ratings that each user offers, and `training_left` is what the training
        may still cost, this round included. A user who cannot afford that, because a failed
        training took some of their budget, joins with a smaller clip that they can afford.
        """
        with self._database.transaction() as sql:
            spent, trainings, used = self._accounts(slots)
            left = self._lifetime_cost - spent
            needed = np.where(used > 0, used + self._settings.new_ratings, 1)
            joins = (sizes >= needed) & self._has_budget(spent, trainings)
            parts = np.where(joins, np.minimum(1, left / training_left), 0)
            charges = (slots[joins].tolist(), (parts * cost)[joins].tolist(), sizes[joins].tolist())
            sql.executemany(
                "INSERT INTO model_budgets (slot, spent, ratings_offered, open_training)"
                " VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE"
                " SET spent = spent + ?2, ratings_offered = ?3, open_training = ?4",
                ((*charge, training) for charge in zip(*charges, strict=True)),
            )
        return np.sqrt(parts)

    def settle(self, finished: Sequence[bytes]) -> None:
        """Note that these trainings reached the model. Users of a failed one may join the next."""
        with self._database.transaction() as sql:
            opened = sql.execute("SELECT DISTINCT open_training FROM model_budgets").fetchall()
            sql.executemany(
                "UPDATE model_budgets SET trainings = trainings + 1,"
                " ratings_used = ratings_offered, open_training = NULL WHERE open_training = ?",
                (row for row in opened if row[0] in finished),
            )

    def forget(self, slots: Ints) -> None:
        """Erase the counts of ratings. The spending stays, in case the user returns."""
        with self._database.transaction() as sql:
            sql.executemany(
                "UPDATE model_budgets SET ratings_used = 0, ratings_offered = 0 WHERE slot = ?",
                ([slot] for slot in slots.tolist()),
            )

    def standing(self, slots: Ints) -> BudgetStatus:
        """That of one user or, of several, the worst."""
        spent, trainings, _ = self._accounts(slots)
        settings = self._settings
        lifetime = epsilon_of(self._lifetime_cost, settings.delta)
        epsilon = epsilon_of(float(spent.max(initial=0)), settings.delta)
        return BudgetStatus(
            epsilon_spent=round(epsilon, 4),
            epsilon_remaining=round(max(0.0, lifetime - epsilon), 4),
            epsilon_per_training=settings.epsilon,
            epsilon_lifetime=round(lifetime, 4),
            delta=settings.delta,
            trainings=int(trainings.max(initial=0)),
            trainings_allowed=settings.trainings_allowed,
        )

    def count_used_up(self, slots: Ints) -> int:
        spent, trainings, _ = self._accounts(slots)
        return int(np.count_nonzero(~self._has_budget(spent, trainings)))

    def _has_budget(self, spent: Floats, trainings: Floats) -> Bools:
        affords = self._lifetime_cost - spent > _USED_UP * self.training_cost
        return affords & (trainings < self._settings.trainings_allowed)

    def _accounts(self, slots: Ints) -> Floats:
        """Three rows: the cost spent, the finished trainings, and the ratings they used."""
        found = self._database.query(
            "SELECT coalesce(spent, 0), coalesce(trainings, 0), coalesce(ratings_used, 0)"
            " FROM json_each(?) AS asked LEFT JOIN model_budgets ON slot = asked.value"
            " ORDER BY asked.key",
            [json.dumps(slots.tolist())],
        )
        return np.array(found, np.float64).reshape(-1, 3).T
