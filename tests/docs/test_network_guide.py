import pytest

from tests.support.manual import steps
from trustveil.network.ports import free_address


@pytest.mark.extended
def test_joining_a_network(run):
    address = free_address()
    lines = [step.replace("127.0.0.1:17401", address) for step in steps("docs/guides/network.md")]
    assert f"library,peer,1,{address}" in run(lines)
