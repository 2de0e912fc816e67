import pytest

from trustveil.errors import InvalidInput, Unavailable
from trustveil.transport.failover import Failover


def scripted(**outcomes):
    """Each candidate gives its outcomes in turn: an error to raise, or an answer."""
    asked = []

    def ask(name):
        asked.append(name)
        outcome = outcomes[name].pop(0)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return ask, asked


@pytest.mark.rule("R13")
def test_a_candidate_that_came_back_while_the_other_went_down_still_answers():
    ask, _ = scripted(a=[Unavailable(), "from a"], b=[Unavailable()])
    assert Failover().first_answer(["a", "b"], ask) == ("from a", ["b"])


@pytest.mark.rule("R13")
def test_a_group_that_has_only_just_gone_down_is_tried_until_one_is_back():
    ask, _ = scripted(a=[*[Unavailable()] * 4, "from a"], b=[Unavailable()] * 4)
    assert Failover().first_answer(["a", "b"], ask) == ("from a", ["b"])


def test_after_that_only_silence_earns_a_second_try(monkeypatch):
    monkeypatch.setattr("trustveil.transport.failover._HANDOVER_SECONDS", 0)
    ask, asked = scripted(a=[InvalidInput()], b=[Unavailable(), Unavailable()])
    assert Failover().first_answer(["a", "b"], ask) == (None, ["a", "b"])
    assert asked == ["a", "b", "b"]


def test_one_that_failed_lately_goes_last():
    failover, (ask, asked) = Failover(), scripted(a=[Unavailable()], b=[1, 2])
    assert [failover.first_answer(["a", "b"], ask)[0] for _ in range(2)] == [1, 2]
    assert asked == ["a", "b", "b"]


def test_a_request_that_always_fails_ends_although_others_are_answered(monkeypatch):
    monkeypatch.setattr("trustveil.transport.failover._HANDOVER_SECONDS", 0.1)
    failover, asked = Failover(), []

    def expired(name):
        asked.append(name)
        assert len(asked) < 20
        failover.first_answer([name], lambda _: "another request's answer")
        raise Unavailable

    assert failover.first_answer(["a", "b"], expired) == (None, ["a", "b"])
