"""What a level promises, and what it does not, in words for people outside the field."""

import math
from collections.abc import Sequence

from trustveil.errors import listed
from trustveil.tables.levels import Level
from trustveil.tables.policy import ColumnRole, Policy
from trustveil.tables.synthetic.grid import DELTA


def guarantee(policy: Policy, level: Level) -> str:
    if level.epsilon is not None:
        return (
            "No row belongs to a real person. The rows are drawn from a model of counts to which "
            f"noise was added, with differential privacy (epsilon {level.epsilon:g}, delta "
            f"{DELTA:g}). Whatever someone concludes from this copy, that conclusion is at most "
            f"{math.exp(min(level.epsilon, 99)):,.3g} times as likely as it would be had any one "
            "person been left out, with all of their rows, but for a chance of delta. This holds "
            "whatever else they know, "
            "unless they also hold a copy of real rows."
        )
    shown = policy.shown(level)
    named = {role: [name for name in policy.named(role) if name in shown] for role in ColumnRole}
    return " ".join(
        [
            "Every row belongs to a real person, so this copy is still personal data.",
            *_protections(named, level),
            "There is no promise against someone who already knows many of a person's values: "
            "the attacks show what they achieve.",
        ]
    )


def _protections(named: dict[ColumnRole, list[str]], level: Level) -> Sequence[str]:
    sentences = {
        ColumnRole.QUASI: f"At least {level.k} people share each combination of {{}}."
        if level.k > 1
        else "Nothing hides {}.",
        ColumnRole.NUMERIC: f"Numbers get noise of {level.noise**0.5:.0%} of their usual spread."
        if level.noise
        else "Numbers are exact.",
        ColumnRole.CATEGORY: f"Each category has a {level.replace:.0%} chance of being replaced at "
        "random, so no one cell is proof. Undeclared rare values are hidden or left empty."
        if level.replace
        else "Categories are not replaced.",
        ColumnRole.KEEP: "Released unchanged, and able to single people out: {}.",
        ColumnRole.PSEUDONYM: "The pseudonyms in {} link a person's rows across tables.",
    }
    said = [text.format(listed(named[role])) for role, text in sentences.items() if named[role]]
    if level.l > 1:
        said.append(f"People who look alike have at least {level.l} values of each secret.")
    if level.t < 1:
        said.append(f"Their secrets' shares differ from the table's by at most {level.t:.0%}.")
    return said


def treatment(policy: Policy, role: ColumnRole, level: Level) -> str:
    """What happens to a column that is in the level's copy, in a few words."""
    if level.synthetic:
        return "synthetic"
    said = {
        ColumnRole.QUASI: f"generalised until {level.k} people look alike" if level.k > 1 else "",
        ColumnRole.NUMERIC: "rotated and noised" if policy.rotate else "noised" * bool(level.noise),
        ColumnRole.WEIGHT: "noised" * bool(level.noise),
        ColumnRole.CATEGORY: f"{level.replace:.0%} replaced" if level.replace else "",
        ColumnRole.PSEUDONYM: "a pseudonym for each recipient",
        ColumnRole.KEEP: "",
    }
    return said.get(role, role.value) or "unchanged"
