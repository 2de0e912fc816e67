"""Categories: retention replacement, of dependent columns together, with rare values hidden.

Values that hardly anyone holds are pooled as one hidden value before anything is drawn, so that a
tail of free text does not take the cover from the others. A level then also hides, after
replacement, the values that under its k people hold, which needs no more randomness.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.rows import Ints
from trustveil.errors import InvalidInput, listed
from trustveil.tables import replacement
from trustveil.tables.batch import Batch, DrawKey, Part
from trustveil.tables.cells import (
    Cells,
    column_array,
    compact,
    decode_dictionary,
    number_values,
    packed,
    retyped,
    unpacked,
    value_type,
)
from trustveil.tables.combinations import (
    ColumnGroup,
    dependent_pairs,
    grouped,
    headcounts,
    pack_groups,
    unpack_groups,
)
from trustveil.tables.generalisation import HIDDEN
from trustveil.tables.levels import Level
from trustveil.tables.manifest_fields import ColumnNote, Replacement
from trustveil.tables.mechanisms.base import Draw, Mechanism, Preparation, Reader
from trustveil.tables.policy import FEWEST_PEOPLE
from trustveil.tables.repeats import PersonDraws

_ENOUGH_TO_JUDGE = 50
_DECLARED = 2**31
"""In place of the number of holders of a value that the policy declares."""


@dataclass(frozen=True, eq=False)
class CategoryDomain:
    """The values of a column that some level may show. The code after theirs is the hidden one."""

    values: Cells
    holders: Ints

    @classmethod
    def of(cls, values: Cells, holders: Ints, declared: Cells, fewest: int) -> Self:
        common = values.filter(pa.array(holders >= fewest))
        kept = pa.concat_arrays([common, declared]).unique().sort()
        counts: Any = pa.array(holders).take(pc.index_in(kept, values))
        return cls(kept, np.where(pc.is_in(kept, declared), _DECLARED, counts.fill_null(0)))

    @property
    def hidden(self) -> int:
        return len(self.values)

    def codes(self, cells: Cells) -> Ints:
        values, places = number_values(cells)
        found: Any = pc.index_in(values, self.values)
        return np.asarray(found.fill_null(self.hidden)).take(places)

    def is_shown(self, k: int) -> Any:
        return np.append(self.holders >= k, False)

    def shown(self, k: int) -> Cells:
        """How each code reads: a hidden one as `*` or, where the values are not text, as empty."""
        kind = self.values.type
        hidden: Any = pa.scalar(HIDDEN if kind == pa.string() else None, kind)
        values = pa.concat_arrays([self.values, pa.nulls(1, kind)])
        shown: Cells = pc.if_else(pa.array(self.is_shown(k)), values, hidden)
        return shown


class CategoryReplacement(Mechanism):
    ROW_AXES = {"replacement": 1}  # noqa: RUF012

    @classmethod
    def stored(cls, name: str, cells: Cells, first: "Cells | None") -> Cells:
        if first is None:
            return compact(cells)
        cells = decode_dictionary(retyped(name, cells, value_type(first)))
        if cells.type != pa.string():
            return cells
        # A workbook's true is TRUE once it is saved as CSV.
        values, codes = number_values(first)
        counts = np.bincount(codes, minlength=len(values))
        # The commonest spelling, and never one that would tell of a single person.
        common = values.take(np.argsort(-counts)[: np.count_nonzero(counts >= FEWEST_PEOPLE)])
        alike = common.take(pc.index_in(pc.utf8_lower(cells), pc.utf8_lower(common)))
        respelt: Cells = pc.coalesce(values.take(pc.index_in(cells, values)), alike, cells)
        return respelt

    def parts(self, batch: Batch, preparation: Preparation) -> Mapping[str, Part]:
        if batch is not self.first:
            for group in self.groups:
                self._require_known(batch, group)
            return {}
        people, fewest = batch.people, self.policy.fewest_holders
        numbered = [number_values(batch.truth[name]) for name in self.names]
        self.domains = [
            self._domain(name, values, headcounts(codes, people))
            for name, (values, codes) in zip(self.names, numbered, strict=True)
        ]
        codes = np.stack([self._codes(batch, at) for at in range(len(self.names))])
        pairs = [
            (1.0, self.names.index(one), self.names.index(other))
            for names in self.policy.together
            for one, other in pairwise(names)
        ] + dependent_pairs([true for _, true in numbered])
        groups = [
            self._completed(ColumnGroup.of(columns, codes[columns], people, fewest), codes[columns])
            for columns in grouped(pairs, list(codes), people, fewest)
        ]
        domains = {
            f"domain_{at}": packed([domain.values, pa.array(domain.holders)])
            for at, domain in enumerate(self.domains)
        }
        return {"categories": domains | pack_groups(groups)}

    def draws(self, batch: Batch, level: Level) -> Mapping[DrawKey, Draw]:
        if not level.replace:
            return {}
        # A state has a row for each column, and a group uses that of its first.
        led = {group.columns[0]: group for group in self.groups}
        sizes = [len(led[at]) if at in led else 1 for at in range(len(self.names))]

        key = "replacement", level.replace

        def draw(rng: np.random.Generator) -> replacement.State:
            # Where people have several rows, a group's coarsest column decides if it is replaced.
            def codes(at: int) -> Ints:
                return self._codes(batch, led[at].coarsest if at in led else at)

            state = self.replacements(batch, key, sizes, codes, rng)
            if draws := self.person_draws(batch):
                for at, group in led.items():
                    if len(group.columns) > 1:
                        self._vary_details(batch, group, state[at], draws)
            return state

        return {key: draw}

    def reader(self, batch: Batch, level: Level) -> Reader:
        state = batch.draws["replacement", level.replace] if level.replace else None
        groups = [
            (group.columns[0], self._combinations(batch, group), self._shown(group, level))
            for group in self.groups
        ]

        def read(rows: slice) -> dict[str, Cells]:
            cells: dict[str, Cells] = {}
            for at, true, shown in groups:
                codes = (
                    true[rows] if state is None else replacement.apply(true[rows], state[at, rows])
                )
                cells |= {name: values.take(codes) for name, values in shown.items()}
            return cells

        return read

    def describe(self, name: str, level: Level, batches: Sequence[Batch]) -> ColumnNote:
        at, in_copy = self.names.index(name), self.shown(level)
        group = next(group for group in self.groups if at in group.columns)
        domain, steps, correction = self.domains[at], [], ""
        if level.replace:
            others = [self.names[n] for n in group.columns if n != at and self.names[n] in in_copy]
            steps.append(
                f"replaced with probability {level.replace:g} by a random value"
                + (f", together with {listed(others, 20)}" if others else "")
            )
            correction = (
                f"Estimate a value's true share as (share - {level.replace:g} x its chance) / "
                f"{1 - level.replace:g}; the manifest lists the chances. Differences between "
                "groups formed by this column look smaller than they are."
                if level.replace < 1
                else "Nothing of the true values is left."
            )
        if not domain.is_shown(self.k_at(level))[group.combinations[group.columns.index(at)]].all():
            fewest = max(level.k, self.policy.fewest_holders)
            steps.append(
                f"a value that under {fewest} people held when the table was added"
                + (", or one in a rare combination," if len(group.columns) > 1 else "")
                + (" reads *" if domain.values.type == pa.string() else " is left empty")
            )
        return self.note(name, "; ".join(steps) or "unchanged", correction)

    def declare(self, level: Level, batches: Sequence[Batch]) -> Mapping[str, Any]:
        in_copy, declared = self.shown(level), []
        for group in self.groups:
            shown = {n: cells for n, cells in self._shown(group, level).items() if n in in_copy}
            if shown and level.replace:
                texts = [cells.cast(pa.string()).to_pylist() for cells in shown.values()]
                chances = [(row, 1 / len(group)) for row in zip(*texts, strict=True)]
                declared.append(Replacement.of(tuple(shown), level.replace, chances))
        return {"replacements": tuple(declared)}

    def hidden_shares(self, batch: Batch, level: Level) -> Mapping[str, float]:
        shares = {}
        for group in self.groups:
            rows = np.bincount(self._combinations(batch, group), minlength=len(group)) / len(batch)
            for at, codes in zip(group.columns, group.combinations, strict=True):
                hidden = ~self.domains[at].is_shown(self.k_at(level))[codes]
                shares[self.names[at]] = float(rows @ hidden)
        return shares

    def table_notes(self) -> Iterator[str]:
        leader = {at: group.columns[0] for group in self.groups for at in group.columns}
        for group in self.groups:
            names = [self.names[at] for at in group.columns]
            if len(names) > 1:
                yield f"{listed(names, 20)} depend on each other, and are replaced together."
            elif len(group) == 1:
                yield f"The category column {names[0]!r} is constant, so replacement hides nothing."
        true = [number_values(self.first.truth[name])[1] for name in self.names]
        if apart := [(a, b) for _, a, b in dependent_pairs(true) if leader[a] != leader[b]]:
            yield (
                f"{listed([f'{self.names[a]} and {self.names[b]}' for a, b in apart], 4)} are "
                "related, but have too many rare combinations to be replaced together, so cells "
                "that agree are more often true. Leave one out, or name them under `together`."
            )

    def batch_notes(self, batch: Batch) -> Iterator[str]:
        shares = self.hidden_shares(batch, Level())
        if hidden := [name for name, share in shares.items() if share]:
            yield f"Some new values of {listed(hidden)} were rare at first, and are hidden."

    def k_at(self, level: Level) -> int:
        """The fewest holders of a value that the level shows."""
        return level.k

    @cached_property
    def domains(self) -> list[CategoryDomain]:
        arrays = self.first.arrays("categories")
        stored = (unpacked(arrays[f"domain_{at}"]) for at in range(len(self.names)))
        return [CategoryDomain(values, holders.to_numpy()) for values, holders in stored]

    @cached_property
    def groups(self) -> list[ColumnGroup]:
        return unpack_groups(self.first.arrays("categories"))

    def _domain(self, name: str, values: Cells, holders: Ints) -> CategoryDomain:
        alone, rows = np.count_nonzero(holders == 1), len(self.first)
        if rows >= _ENOUGH_TO_JUDGE and alone > 0.8 * rows:
            raise InvalidInput(
                f"the category column {name!r} has a value of its own in {alone:,} of {rows:,} "
                'rows, so nothing of it could be shown; give it the role "identifier" or "quasi", '
                "or group its values"
            )
        declared = [
            retyped(name, pa.array([None if value == "" else value]), values.type)
            for value in self.policy.columns[name].values
        ]
        promised = pa.concat_arrays([values[:0], *declared])
        return CategoryDomain.of(values, holders, promised, self.policy.fewest_holders)

    def _completed(self, group: ColumnGroup, codes: Ints) -> ColumnGroup:
        """With what rare combinations become, and one for each declared value that has none."""
        group = group.including(self._only_declared(group, codes[:, group.find(codes) < 0]))
        for place, at in enumerate(group.columns):
            declared = np.flatnonzero(self.domains[at].holders == _DECLARED)
            absent = np.setdiff1d(declared, group.combinations[place])
            alone = np.repeat([[self.domains[n].hidden] for n in group.columns], len(absent), 1)
            alone[place] = absent
            group = group.including(alone)
        return group

    def _only_declared(self, group: ColumnGroup, codes: Ints) -> Ints:
        domains = (self.domains[at] for at in group.columns)
        return np.array(
            [
                np.where(domain.is_shown(_DECLARED)[own], own, domain.hidden)
                for domain, own in zip(domains, codes, strict=True)
            ]
        )

    def _vary_details(
        self, batch: Batch, group: ColumnGroup, cells: replacement.State, draws: PersonDraws
    ) -> None:
        """A person's replaced rows share their coarsest value, and differ where true rows do."""
        of_row = draws.seeds(f"details {group.coarsest}", self._combinations(batch, group))
        chances = draws.uniform(draws.seeds("when", cells["when"].astype(np.float64), of_row))
        cells["value"] = group.alike(cells["value"], chances)

    def _codes(self, batch: Batch, at: int) -> Ints:
        return self.domains[at].codes(column_array(batch.truth, self.names[at]))

    def _combinations(self, batch: Batch, group: ColumnGroup) -> Ints:
        # Only the cells of erased rows can be unknown.
        return self._find(batch, group).clip(min=0)

    def _find(self, batch: Batch, group: ColumnGroup) -> Ints:
        """Each row's true combination, or what is left of it once its rare parts are hidden."""
        codes = np.stack([self._codes(batch, at) for at in group.columns])
        found = group.find(codes)
        if len(rare := np.flatnonzero(found < 0)):
            found[rare] = group.find(self._only_declared(group, codes[:, rare]))
        return found

    def _require_known(self, batch: Batch, group: ColumnGroup) -> None:
        if len(strange := np.flatnonzero(self._find(batch, group) < 0)):
            names = [self.names[at] for at in group.columns]
            new = batch.truth.select(names).take(strange[:100]).to_pylist()
            texts = sorted(
                {" with ".join(str("" if c is None else c) for c in r.values()) for r in new}
            )
            raise InvalidInput(
                f"the category column {listed(names)} has {listed(texts)}, which it did not have "
                "when the table was added; no replacement gives that, so it would be known to be "
                "true. Add these rows as a new table; `values` in a policy declares such values "
                "ahead"
            )

    def _shown(self, group: ColumnGroup, level: Level) -> dict[str, Cells]:
        """How each of a group's combinations reads, by column."""
        return {
            self.names[at]: self.domains[at].shown(self.k_at(level)).take(codes)
            for at, codes in zip(group.columns, group.combinations, strict=True)
        }
