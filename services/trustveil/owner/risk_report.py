"""A table's report, from its present edition. Like a preview, it releases nothing."""

from dataclasses import replace

import numpy as np

from trustveil.arrays.rows import Ints
from trustveil.common.progress import Progress
from trustveil.errors import NotReady
from trustveil.owner.releases import ReleaseService
from trustveil.owner.state import TableView
from trustveil.privacy.randomness import secure_generator
from trustveil.tables import legacy
from trustveil.tables.levels import Level
from trustveil.tables.release import Release
from trustveil.tables.risk.assessment import GrantableCopy, TrueTable, assess
from trustveil.tables.risk.results import TableReport

_OLD_COPIES = (
    "This table was added with version 0.1.0. Its copies lack protections that the attacked trial "
    "copies have, so their true risk may be higher than the figures here."
)


def risk_report(releases: ReleaseService, name: str, progress: Progress) -> TableReport:
    view = releases.inspect(name)
    if not (view.levels or view.refusals):
        raise NotReady(f"{name} has no level to report on; name some in its policy")
    release, present = view.release, view.present()
    if not present.any():
        raise NotReady(f"{name} has no rows left")
    rows = release.truth().filter(present)
    truth = TrueTable(rows, _people(release)[present], view.table.policy, release.grids)
    copies = {level_name: _copy(view, level) for level_name, level in view.levels.items()}
    levels = view.levels | {refused: level for refused, (level, _) in view.refusals.items()}
    reasons = {refused: f"{reason}." for refused, (_, reason) in view.refusals.items()}
    found = assess(name, truth, levels, copies | reasons, secure_generator(), progress)
    if legacy.is_old(release.batches[0]):
        return replace(found, notes=(*found.notes, _OLD_COPIES))
    return found


def _copy(view: TableView, level: Level) -> GrantableCopy:
    if level.synthetic:
        return GrantableCopy(view.copy(level), None)
    in_level = replace(view.release, batches=tuple(view.release.batches_in(level)))
    return GrantableCopy(view.copy(level), _people(in_level)[view.shown(level)])


def _people(release: Release) -> Ints:
    people = release.people()
    return np.arange(sum(map(len, release.batches))) if people is None else np.asarray(people)
