"""Each user's lifetime budget for the model, and who takes part in a training.

Whether and how strongly a user takes part depends on their own history, choice and spending, and
on public facts, but never on another user. So it is part of that user's clipped term, and is hidden
with it. Nothing here may make a peer refuse a round, for a refusal is seen without noise.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from trustveil.arrays.rows import Bools, Floats, Ints
from trustveil.privacy.accounting import epsilon_of
from trustveil.recommend.model import ModelSettings
from trustveil.recommend.model.budget_status import BudgetStatus
from trustveil.storage.checksums import with_checksum
from trustveil.storage.database import Database

_Accounts: TypeAlias = NDArray[np.void]
_ACCOUNT = np.dtype(
    [
        ("spent", "<f8"),  # As mu^2.
        ("trainings", "<i4"),  # Those that finished,
        ("history_used", "<i4"),  # and the size of the history that the last of them saw.
        ("clip_norm", "<f8"),  # In the open training; 0 for a user who is not in it.
        ("history_offered", "<i4"),
    ]
)
_PAGE_SLOTS = 1024
_USED_UP = 1e-6
"""Less than this part of a training's budget is not worth spending."""
_FIRST_SCHEMA = """
CREATE TABLE IF NOT EXISTS model_budgets (
    slot INTEGER PRIMARY KEY,
    spent REAL NOT NULL,
    trainings INTEGER NOT NULL DEFAULT 0,
    ratings_used INTEGER NOT NULL DEFAULT 0,
    open_training BLOB,
    ratings_offered INTEGER NOT NULL
)
"""


def allowance_of(settings: ModelSettings, database: Database) -> ModelSettings:
    """The settings in force. A peer that 0.1.0 made keeps an epsilon for each training."""
    covers = settings.epsilon_covers or ("training" if database.was_upgraded else "life")
    return settings.model_copy(update={"epsilon_covers": covers})


class Budgets:
    """The accounts are one array, indexed by slot, which a change replaces as it commits."""

    def __init__(self, database: Database, settings: ModelSettings) -> None:
        self._database = database
        self._settings = settings
        self._training = settings.training_mu_squared
        self._lifetime = settings.lifetime_mu_squared
        database.migrate("budgets", [_FIRST_SCHEMA, _move_to_pages])
        self._committed = self._read()

    def first_clip_norms(
        self, slots: Ints, sizes: Ints, mu_squared: float, scheduled: bool
    ) -> Floats:
        """Each user's clip norm in a new training of this budget, given their history's size.

        It is 0 for a user who stays out. One who cannot afford the whole training, because a
        failed one took some of their budget, gets a smaller clip norm that they can afford.
        """
        accounts, settings = _padded(self._committed, slots)[slots], self._settings
        used = accounts["history_used"]
        needed = np.where(used > 0, used + settings.new_ratings, 1)
        needed = np.maximum(needed, settings.scheduled_history if scheduled else 1)
        joins = (sizes >= needed) & self._has_budget(accounts)
        affordable = np.minimum(1, (self._lifetime - accounts["spent"]) / mu_squared)
        return np.sqrt(np.where(joins, affordable, 0))

    def clip_norms(self, slots: Ints) -> Floats:
        """Those of the open training, whose users are fixed in its first round."""
        return np.array(_padded(self._committed, slots)["clip_norm"][slots], np.float64)

    def enrol(self, slots: Ints, clip_norms: Floats, sizes: Ints) -> None:
        """Make these users, and no others, those of the open training."""
        with self._changing(slots) as accounts:
            accounts["clip_norm"] = accounts["history_offered"] = 0
            accounts["clip_norm"][slots] = clip_norms
            accounts["history_offered"][slots] = np.where(clip_norms > 0, sizes, 0)

    def charge(self, slots: Ints, clip_norms: Floats, mu_squared: float) -> None:
        with self._changing(slots) as accounts:
            accounts["spent"][slots] += clip_norms**2 * mu_squared

    def finish_training(self) -> None:
        """The open training reached the model. Users of one that did not may join the next."""
        with self._changing() as accounts:
            joined = accounts["clip_norm"] > 0
            accounts["trainings"][joined] += 1
            accounts["history_used"][joined] = accounts["history_offered"][joined]
            accounts["clip_norm"] = accounts["history_offered"] = 0

    def forget(self, slots: Ints) -> None:
        """Erase the sizes of their histories. The spending stays, in case the user returns."""
        with self._changing(slots) as accounts:
            for field in ("history_used", "history_offered", "clip_norm"):
                accounts[field][slots] = 0

    def status(self, slots: Ints) -> BudgetStatus:
        """That of one user or, of several, the worst."""
        accounts, settings = _padded(self._committed, slots)[slots], self._settings
        lifetime = epsilon_of(self._lifetime, settings.delta)
        spent = epsilon_of(float(accounts["spent"].max(initial=0)), settings.delta)
        return BudgetStatus(
            epsilon_spent=round(spent, 4),
            epsilon_remaining=round(max(0.0, lifetime - spent), 4),
            epsilon_per_training=round(epsilon_of(self._training, settings.delta), 4),
            epsilon_lifetime=round(lifetime, 4),
            delta=settings.delta,
            trainings=int(accounts["trainings"].max(initial=0)),
            trainings_allowed=settings.trainings_allowed,
            pair_events=0,
            epsilon_per_pair_event=settings.pairs_epsilon,
        )

    def count_used_up(self, slots: Ints) -> int:
        return int(np.count_nonzero(~self._has_budget(_padded(self._committed, slots)[slots])))

    def _has_budget(self, accounts: _Accounts) -> Bools:
        affords: Bools = self._lifetime - accounts["spent"] > _USED_UP * self._training
        return affords & (accounts["trainings"] < self._settings.trainings_allowed)

    def _read(self) -> _Accounts:
        pages = self._database.query("SELECT accounts FROM budget_pages ORDER BY page")
        return np.frombuffer(b"".join(self._database.verified(page) for (page,) in pages), _ACCOUNT)

    @contextmanager
    def _changing(self, slots: Ints | None = None) -> Iterator[_Accounts]:
        with self._database.transaction() as sql:
            before = self._read()
            accounts = (before if slots is None else _padded(before, slots)).copy()
            yield accounts
            _write_pages(sql, accounts, before)
            self._database.after_commit(lambda: setattr(self, "_committed", accounts))


def _padded(accounts: _Accounts, slots: Ints) -> _Accounts:
    """With whole pages of empty accounts added, as far as these slots need."""
    missing = (int(slots.max(initial=-1)) // _PAGE_SLOTS + 1) * _PAGE_SLOTS - len(accounts)
    return np.concatenate((accounts, np.zeros(missing, _ACCOUNT))) if missing > 0 else accounts


def _write_pages(sql: sqlite3.Connection, accounts: _Accounts, before: _Accounts) -> None:
    for page, start in enumerate(range(0, len(accounts), _PAGE_SLOTS)):
        new, old = (each[start : start + _PAGE_SLOTS].tobytes() for each in (accounts, before))
        if new != old:
            sql.execute("REPLACE INTO budget_pages VALUES (?, ?)", (page, with_checksum(new)))


def _move_to_pages(sql: sqlite3.Connection) -> None:
    """A round charges every user at once, which takes far too long with a row for each."""
    found = sql.execute("SELECT slot, spent, trainings, ratings_used FROM model_budgets").fetchall()
    slots, nobody = np.array([row[0] for row in found], np.int64), np.zeros(0, _ACCOUNT)
    accounts = _padded(nobody, slots)
    accounts[slots] = np.array([(*row[1:], 0, 0) for row in found], _ACCOUNT)
    sql.execute("DROP TABLE model_budgets")
    sql.execute("CREATE TABLE budget_pages (page INTEGER PRIMARY KEY, accounts BLOB NOT NULL)")
    _write_pages(sql, accounts, nobody)
