"""The audit of a release, as the owner's service runs it."""

import numpy as np

from trustveil.tables.audit import LevelCopy, audit_copies
from trustveil.tables.findings import level_figures


def audit_of(release, nested=True, seed=1):
    """With `nested` false every copy is drawn by itself, which is the fault the audit looks for."""
    rng = np.random.default_rng(seed)
    levels = release.policy.complete_levels()
    for level in levels.values():
        release.draw(level, rng)
    copies = [
        LevelCopy(
            name,
            level.noise,
            level.k,
            level.replace,
            level_figures(release, name, level).loss,
            (release if nested else release.undrawn()).copy(level, rng, rotate=False),
        )
        for name, level in levels.items()
    ]
    roles = {name: release.policy.columns[name].role for name in release.policy.released}
    ordered = list(levels.values())

    def independent(at):
        return release.undrawn().copy(ordered[at], rng, rotate=False)

    return audit_copies(release.truth(), copies, roles, release.people(), independent, rng)
