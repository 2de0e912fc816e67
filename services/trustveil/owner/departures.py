"""Which rows each level of real rows has lost, because people were erased or have gone (R20)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from trustveil.arrays.rows import Bools, Ints
from trustveil.owner.parts import PartName
from trustveil.owner.store import EDITION_PREFIX, StoredBatch
from trustveil.privacy.randomness import secure_generator
from trustveil.tables.batch import Batch
from trustveil.tables.editions import RowKeys, departed, departure_groups, is_uniform
from trustveil.tables.hashing import HashedRows, Hashes
from trustveil.tables.levels import Level
from trustveil.tables.policy import ColumnRole
from trustveil.tables.release import Release

_GROUPS = EDITION_PREFIX + "groups"


@dataclass(frozen=True, eq=False)
class Departures:
    """Until a level `is_drawn`, its methods may store parts, and so need the table's lock."""

    release: Release
    batches: Sequence[StoredBatch]
    planned: Mapping[StoredBatch, RowKeys] = field(default_factory=dict)
    """The keys that some batches will have in the next edition, if that is the one to describe."""
    _anonymity_sets: dict[Level, Hashes] = field(default_factory=dict, init=False)

    def is_drawn(self, level: Level) -> bool:
        batches = [stored for stored in self.batches if stored.batch.is_in(level)]
        undrawn = [stored for stored in batches if _name(level) not in stored.parts]
        return not any(stored.absent for stored in undrawn) and not any(
            self._leaving(stored, level).any() for stored in undrawn
        )

    def shown(self, stored: StoredBatch, level: Level) -> Bools:
        """Which of a batch's rows the level still has."""
        leaving = self._leaving(stored, level)
        return ~(departed(self.groups(stored, level), leaving) if leaving.any() else leaving)

    def shown_when_added(self, batch: Batch, keys: RowKeys, level: Level) -> Bools:
        """The same for a batch that is not stored yet."""
        leaving = np.isin(keys.person, self._anonymity_set(level))
        return ~(departed(self._group(batch, keys, level), leaving) if leaving.any() else leaving)

    def groups(self, stored: StoredBatch, level: Level) -> Ints:
        """Stored when first needed: they depend on true cells, which an erasure overwrites."""
        if _name(level) not in stored.parts:
            names = [name for name in stored.parts if name[0].startswith(_GROUPS)]
            others = [stored.parts[name] for name in names if stored.absent]
            groups = self._group(stored.batch, stored.keys, level, others)
            stored.parts[_name(level)] = groups.astype(np.int32)
        found: Ints = stored.parts[_name(level)]
        return found

    def _leaving(self, stored: StoredBatch, level: Level) -> Bools:
        """The rows that take their groups out of the level."""
        people = self._anonymity_set(level)
        if not (len(people) or stored.absent or stored in self.planned):
            return np.zeros(stored.size, bool)
        keys = self.planned.get(stored, stored.keys)
        return keys.absent | np.isin(keys.person, people)

    def _anonymity_set(self, level: Level) -> Hashes:
        """The people, of all the sets together, who have no row in the level and never will."""
        if level not in self._anonymity_sets:
            people = [np.zeros(0, np.uint64)]
            for stored in (each for each in self.batches if each.absent or each in self.planned):
                keys = self.planned.get(stored, stored.keys)
                if keys.representative.any():
                    # A batch that is too small for a level is one group there.
                    is_in = stored.batch.is_in(level)
                    groups = self.groups(stored, level) if is_in else np.zeros(stored.size, int)
                    people.append(keys.person[departed(groups, keys.representative)])
            self._anonymity_sets[level] = np.concatenate(people)
        return self._anonymity_sets[level]

    def _group(
        self, batch: Batch, keys: RowKeys, level: Level, others: Sequence[Ints] = ()
    ) -> Ints:
        """`others` are the batch's groups at other levels."""
        release, first = self.release, self.release.batches[0]
        replace(release, batches=(first, *({batch} - {first}))).draw(level, secure_generator())
        finest = release.finest_classes(batch)
        if finest is None:
            finest = np.zeros(len(keys), np.int64)
        classes = release.classes(batch, level)
        if classes is None or (level.k, level.l, level.t) == (1, 1, 1):
            classes = finest
        quasi = release.policy.named(ColumnRole.QUASI)
        quasi_cells = HashedRows(batch.truth, release.policy, b"").content_of(quasi)

        def is_sound(groups: Ints) -> Bools:
            sound: Bools = release.diverse(batch, level, groups)[groups]
            # A level that comes later must not bring back part of a group that has left another.
            for other in others:
                sound &= ~departed(other, keys.absent) | is_uniform(other, groups.astype(np.uint64))
            return sound

        # An absent row holds another row's cells, so it takes those of its own class here.
        of_class, present = np.zeros(classes.max() + 1, np.uint64), ~keys.absent
        of_class[classes[present]] = quasi_cells[present]
        divisible = is_uniform(classes, np.where(present, quasi_cells, of_class[classes]))
        return departure_groups(classes, finest, keys.person, divisible, level.k, is_sound)


def _name(level: Level) -> PartName:
    return f"{_GROUPS} k={level.k} l={level.l} t={level.t!r}", 0
