"""A table's report, made in one process."""

import tomllib

import numpy as np

from trustveil.client.table_files import draft_policy, load_policy, load_rows
from trustveil.errors import InvalidInput
from trustveil.formats.options import AS_FOUND
from trustveil.tables.cells import eligible_rows
from trustveil.tables.release import prepare
from trustveil.tables.risk.assessment import GrantableCopy, TrueTable, assess
from trustveil.tables.synthetic.copies import synthetic_copy


def assessed(table, policy, grids=None, seed=0):
    rng = np.random.default_rng(seed)
    release = prepare(eligible_rows(table, policy, True), policy, grids or {}, rng)
    rows, named = release.truth(), release.people()
    people = np.arange(len(rows)) if named is None else np.asarray(named)

    def copy(level):
        if not level.synthetic:
            return GrantableCopy(release.copy(level, rng), people)
        whose = None if named is None else people
        try:
            return GrantableCopy(
                synthetic_copy(rows, whose, policy, level.epsilon, rng).table, None
            )
        except InvalidInput as refusal:
            return str(refusal)

    levels = policy.complete_levels()
    copies = {name: copy(level) for name, level in levels.items()}
    return assess("visits", TrueTable(rows, people, policy, grids or {}), levels, copies, rng)


def assessed_as_drafted(path, seed=0):
    policy, grids = load_policy(tomllib.loads(draft_policy(path)))
    return assessed(load_rows(path, policy, AS_FOUND), policy, grids, seed)
