"""One service's outage as its callers see it, for processes and containers alike."""

import os
import signal
import time
from contextlib import contextmanager
from dataclasses import dataclass

from tests.faults.load import Outcome, load
from tests.support.clusters import eventually

_REQUESTS = 12
_PATIENCE = 120


@dataclass(frozen=True)
class Outage:
    victim: str
    outcomes: list[Outcome]
    """Every request that ended after the fault began."""
    during: list[Outcome]
    """Those that both began and ended while the victim was down."""
    back_after: float
    """Seconds from the victim's return to the end of the first whole answer."""

    @property
    def slowest(self):
        return max(outcome.ended - outcome.began for outcome in self.outcomes)

    def check(self):
        assert [outcome.error for outcome in self.outcomes if outcome.error] == []
        if self.victim.startswith("superpeer"):
            # Its stand-in answers, so nobody is missing and no group is.
            assert {(len(o.superpeers), *o.missing) for o in self.outcomes} == {(2,)}
            assert not any(self.victim in outcome.superpeers for outcome in self.during)
        else:
            assert {tuple(outcome.missing) for outcome in self.during} == {(self.victim,)}


def watch(outcomes, victim, fault, lasting=0):
    """Hold `fault` for some requests and seconds. `outcomes` gives those of a running load."""

    def since(moment):
        return [outcome for outcome in outcomes() if outcome.began > moment]

    def whole(outcome):
        return not outcome.error and not outcome.missing

    def takes_part(outcome):
        return whole(outcome) and (victim.startswith("peer") or victim in outcome.superpeers)

    ready = time.time()
    eventually(lambda: any(map(takes_part, since(ready))), _PATIENCE)
    began = time.time()
    with fault:
        down = time.time()
        time.sleep(lasting)
        eventually(lambda: len(since(down)) >= _REQUESTS, _PATIENCE)
        during, lifted = since(down), time.time()
    returned = time.time()
    eventually(lambda: any(map(whole, since(returned))), _PATIENCE)
    back = min(outcome.ended for outcome in since(lifted) if whole(outcome))
    seen = [outcome for outcome in outcomes() if outcome.ended > began]
    return Outage(victim, seen, during, max(back - returned, 0))


@contextmanager
def steady_load(cluster, users):
    """Requests by some users of peer-1, which no fault may hit. Gives their outcomes so far."""
    client, outcomes = cluster.client, []
    homes = client.session.router.place(cluster.ratings.users)
    own = [
        user for user, home in zip(cluster.ratings.users, homes, strict=True) if home == "peer-1"
    ]
    with load(client, own[:users], outcomes.append):
        yield outcomes.copy


@contextmanager
def killed(cluster, name):
    cluster.kill(name)
    try:
        yield
    finally:
        cluster.up(name)


@contextmanager
def frozen(cluster, name):
    """Its connections stay open and fall silent, as when a cable is cut."""
    pid = cluster.pid(name)
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
