"""k-anonymity at every k at once: one ladder of nested classes, fixed by the table."""

from trustveil.tables.generalisation.hierarchy import Hierarchy, hierarchy_for, hierarchy_from_grid
from trustveil.tables.generalisation.ladder import Ladder, Method, build_ladder
from trustveil.tables.generalisation.rungs import RUNGS, rung_for
from trustveil.tables.generalisation.tree import HIDDEN

__all__ = [
    "HIDDEN",
    "RUNGS",
    "Hierarchy",
    "Ladder",
    "Method",
    "build_ladder",
    "hierarchy_for",
    "hierarchy_from_grid",
    "rung_for",
]
