from types import SimpleNamespace

import pytest

from trustveil.errors import InvalidInput, Unavailable
from trustveil.peer.engines.model import schedule as module
from trustveil.peer.engines.model.journal import TrainingJournal
from trustveil.peer.engines.model.schedule import Schedule
from trustveil.peer.engines.model.shares import ShareStore
from trustveil.storage.database import Database
from trustveil.storage.erasures import Journal
from trustveil.wire.v1 import model_pb2 as pb

pytestmark = pytest.mark.rule("R6")


@pytest.fixture
def days_of_trainings(tmp_path, monkeypatch):
    """Run a weekly schedule hour by hour, with trainings of the given numbers of rounds."""
    database, clock, started = Database.create(tmp_path / "peer.db"), SimpleNamespace(now=0), []
    shares = ShareStore(database)
    monkeypatch.setattr(module.time, "time", lambda: clock.now)
    monkeypatch.setattr(module, "trainers", lambda roster: ["peer-1"])

    def run(outcomes):
        def train(*_, **__):
            started.append(clock.now / 86_400)
            if not (rounds := outcomes[len(started) - 1]):
                raise Unavailable("peer-2 did not answer")
            terms = pb.TrainingTerms(id=bytes([len(started)]))
            for _ in range(rounds):
                shares.add(pb.Round(training=terms), b"", [])

        trainer = SimpleNamespace(
            train=train,
            pairs_grant=SimpleNamespace(is_given=False),
            journals={False: TrainingJournal(database, False)},
        )
        node = SimpleNamespace(name="peer-1", roster=None)
        schedule = Schedule(node, database, shares, trainer, Journal())
        schedule.set_days(7)
        while len(started) < len(outcomes):
            schedule.train_if_due()
            clock.now += 3600
        return started, schedule

    return run


def test_each_failed_head_count_doubles_the_wait_until_a_training_succeeds(days_of_trainings):
    started, _ = days_of_trainings([4, 1, 1, 1, 1, 4, 4])
    assert started == [0, 7, 21, 49, 105, 161, 168]


def test_a_training_that_could_not_start_is_tried_again_soon_and_shows_until_then(
    days_of_trainings,
):
    started, schedule = days_of_trainings([0, 0])
    assert started == [0, 1 / 24]
    assert "peer-2 did not answer" in schedule.warning()
    with pytest.raises(InvalidInput):
        schedule.set_days(float("nan"))
