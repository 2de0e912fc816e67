"""The engines, as the command line, the client, the peer, the lab and the dashboard know them.

An engine's code is named rather than imported, so that reading this list costs nothing.
"""

from dataclasses import dataclass

from trustveil.errors import InvalidInput


@dataclass(frozen=True)
class EngineSpec:
    name: str
    summary: str
    on_peer: str
    """`module:Class`, where the class is a `peer.engines.base.Engine`."""
    in_lab: str
    """`module:function`, where the function fits the engine in one process."""
    needs_rows: bool = False
    """Whether it works on the disguised rows that members grant each other."""
    trains_network: bool = False
    """Whether one trainer runs its `train_network` before every peer runs its `train`."""
    ranks_own_items: bool = False
    """Whether it also sees the items that only this member has, which must stay on the peer."""


DEFAULT_ENGINE = "model"
ENGINES = {
    engine.name: engine
    for engine in (
        EngineSpec(
            "model",
            "learns from this peer's users and from the network's noised sums",
            on_peer="trustveil.peer.engines.home:HomeEngine",
            in_lab="trustveil.lab.runs.home:fit",
            trains_network=True,
            ranks_own_items=True,
        ),
        EngineSpec(
            "trust",
            "asks the users whom a user trusts most, by their disguised rows",
            on_peer="trustveil.peer.engines.trust:TrustEngine",
            in_lab="trustveil.lab.runs.trust:fit",
            needs_rows=True,
        ),
        EngineSpec(
            "neighbours",
            "asks each peer group for the most similar users, by their disguised rows",
            on_peer="trustveil.peer.engines.neighbours:NeighboursEngine",
            in_lab="trustveil.lab.runs.neighbours:fit",
            needs_rows=True,
        ),
    )
}


def engine_named(name: str) -> EngineSpec:
    """The empty name stands for the default engine."""
    if name and name not in ENGINES:
        raise InvalidInput(f"there is no engine {name!r}; the engines are {', '.join(ENGINES)}")
    return ENGINES[name or DEFAULT_ENGINE]
