"""Tables that version 0.1.0 added. Everything that treats them differently is here.

A level that 0.1.0 released keeps its copy, byte for byte. Any other level of such a table gets what
can be added without a second draw: ranges on a grid, diverse classes, hidden rare values and
quantiles that no outlier moves. Where one of the remaining leaks applies, a new grant is refused.
"""

import io
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trustveil.arrays.rows import Ints
from trustveil.errors import InvalidInput, listed
from trustveil.tables.batch import Batch, DrawKey
from trustveil.tables.cells import Cells, column_array, decode_dictionary, number_values, value_type
from trustveil.tables.combinations import ColumnGroup, dependence, dependent_pairs, headcounts
from trustveil.tables.generalisation import HIDDEN, Hierarchy, Ladder
from trustveil.tables.generalisation.bands import Bands
from trustveil.tables.generalisation.diversity import Demand, sensitive_values
from trustveil.tables.generalisation.grouping import group, joint_keys
from trustveil.tables.generalisation.hierarchy import Kind
from trustveil.tables.generalisation.stored import Arrays, pack_bands, unpack_bands
from trustveil.tables.generalisation.tree import ClassLabels, Tree
from trustveil.tables.levels import Level
from trustveil.tables.mechanisms import MECHANISMS
from trustveil.tables.mechanisms.base import Draw, Mechanism
from trustveil.tables.mechanisms.category import CategoryDomain, CategoryReplacement
from trustveil.tables.mechanisms.numeric import NumericNoise
from trustveil.tables.mechanisms.quasi import Generalisation
from trustveil.tables.numeric import NumericModel, quantiles_of
from trustveil.tables.policy import FEWEST_PEOPLE, ColumnRole, Policy

CURRENT_FORMAT = 2
_TELLING = 0.2
"""The dependence between a category and a number's emptiness at which that gives it away."""
_FAR = 0.25
"""How far, in spreads of the other quantiles, an outlier may have moved an outer one."""


def is_old(batch: Batch) -> bool:
    return "format" not in batch.parts


def mechanisms(
    policy: Policy, first: Batch, old_levels: Collection[Level]
) -> dict[ColumnRole, Mechanism]:
    kinds = MECHANISMS | {
        ColumnRole.QUASI: _Quasi,
        ColumnRole.NUMERIC: _Numeric,
        ColumnRole.CATEGORY: _Category,
    }
    made = {r: kind(policy, policy.named(r), first) for r, kind in kinds.items() if policy.named(r)}
    for mechanism in made.values():
        if isinstance(mechanism, _Upgraded):
            mechanism.old_levels = old_levels
    return made


def refuse_leaks(
    name: str, level: Level, made: Mapping[ColumnRole, Mechanism], batches: Sequence[Batch]
) -> None:
    old = [batch for batch in batches if is_old(batch)]
    upgraded = [mechanism for mechanism in made.values() if isinstance(mechanism, _Upgraded)]
    leaks = [leak for each in upgraded for batch in old for leak in each.leaks(batch, level)]
    if any(batch.headcount < FEWEST_PEOPLE for batch in old[1:]):
        leaks.append(f"an appended batch has under {FEWEST_PEOPLE} people, who stand out")
    if leaks:
        fixed = any(each.is_fixed(level) for each in upgraded)
        raise InvalidInput(
            f"{name} cannot be granted on this table, which version 0.1.0 added: "
            f"{'; '.join(list(dict.fromkeys(leaks))[:4])}. Those who hold it keep their copy. "
            + ("Grant a new level, which gets more protection, or" if fixed else "Grant")
            + " a synthetic level; a table that nobody has fetched can also be added again"
        )


class _Upgraded(Mechanism):
    """What a new level adds is measured once, and kept as a draw, since erasure changes rows."""

    old_levels: Collection[Level] = ()

    def is_fixed(self, level: Level) -> bool:
        return any(level.rank == old.rank for old in self.old_levels)

    def measure(self) -> Arrays:
        raise NotImplementedError

    def leaks(self, batch: Batch, level: Level) -> Iterator[str]:
        raise NotImplementedError

    def draws(self, batch: Batch, level: Level) -> Mapping[DrawKey, Draw]:
        def pack(_: np.random.Generator) -> NDArray[Any]:
            np.savez(file := io.BytesIO(), allow_pickle=False, **self.measured)
            return np.frombuffer(file.getvalue(), np.uint8)

        frozen = {self._key: pack} if batch is self.first and not self.is_fixed(level) else {}
        return {**frozen, **super().draws(batch, level)}

    @cached_property
    def measured(self) -> Arrays:
        if self._key not in self.first.draws:
            return self.measure()
        return dict(np.load(io.BytesIO(self.first.draws[self._key].tobytes())))

    @property
    def _key(self) -> DrawKey:
        return f"upgraded {self.policy.columns[self.names[0]].role}", CURRENT_FORMAT


class _Category(_Upgraded, CategoryReplacement):
    """Its cells were stored as codes over every value, and only synonyms were grouped."""

    def measure(self) -> Arrays:
        holders = {}
        for at, name in enumerate(self.names):
            cells = self._coded(name)
            counts = np.zeros(len(cells.dictionary), np.int64)
            held = headcounts(np.asarray(cells.indices), self.first.people)
            counts[: len(held)] = held
            declared = [str(value) for value in self.policy.columns[name].values]
            texts = cells.dictionary.cast(pa.string()).fill_null("")
            counts[np.asarray(pc.is_in(texts, pa.array(declared, pa.string())))] = 2**31
            holders[str(at)] = counts
        return holders

    @cached_property
    def domains(self) -> list[CategoryDomain]:
        columns = enumerate(self.names)
        return [
            CategoryDomain(self._coded(n).dictionary, self.measured[str(at)]) for at, n in columns
        ]

    @cached_property
    def groups(self) -> list[ColumnGroup]:
        synonyms: dict[tuple[int, bytes], list[int]] = {}
        for at, cells in enumerate(map(self._coded, self.names)):
            codes = np.asarray(cells.indices).tobytes()
            synonyms.setdefault((len(cells.dictionary), codes), []).append(at)
        return [
            ColumnGroup(columns, np.tile(np.arange(size), (len(columns), 1)))
            for (size, _), columns in synonyms.items()
        ]

    def k_at(self, level: Level) -> int:
        return 0 if self.is_fixed(level) else max(level.k, self.policy.fewest_holders)

    def taken(self, cells: Cells, rows: Cells) -> Cells:
        # The first batch's dictionary is the domain from which released cells were drawn.
        if isinstance(cells, pa.DictionaryArray):
            codes: Any = cells.indices.take(rows)
            return pa.DictionaryArray.from_arrays(codes.fill_null(0), cells.dictionary)
        return cells.take(rows)

    def leaks(self, batch: Batch, level: Level) -> Iterator[str]:
        codes = [number_values(batch.truth[name])[1] for name in self.names]
        leaders = [each.columns[0] for each in self.groups]
        for _, one, other in (
            dependent_pairs([codes[at] for at in leaders]) if level.replace else ()
        ):
            names = self.names[leaders[one]], self.names[leaders[other]]
            yield f"{listed(names)} depend on each other, but are replaced one by one"
        for name, domain, own in zip(self.names, self.domains, codes, strict=True):
            if self.is_fixed(level) and domain.holders.min() < max(
                level.k, self.policy.fewest_holders
            ):
                yield f"its copy shows values of {name!r} that few people hold"
            if level.replace and headcounts(own, batch.people).sum() < len(batch):
                yield f"a person's repeated value of {name!r} is replaced afresh in each row"
        if (
            self.policy.sensitive
            and sensitive_values(self.policy, batch, self.first).diversity.min() < level.l
        ):
            yield f"a batch has fewer than l = {level.l} values of a category"
        if self.policy.person and level.replace and batch is not self.first:
            yield "a person's repeated value is replaced afresh in each batch"

    def _coded(self, name: str) -> "pa.DictionaryArray[Any, Any]":
        cells = column_array(self.first.truth, name)
        assert isinstance(cells, pa.DictionaryArray)
        return cells


class _Numeric(_Upgraded, NumericNoise):
    """Its quantiles followed outliers, and an empty cell stayed empty."""

    def measure(self) -> Arrays:
        quantiles = self.model.quantiles.copy()
        for at, values in enumerate(self.values(self.first.truth) if self.model.ranked else ()):
            if len(ascending := np.sort(values[~np.isnan(values)])):
                table = quantiles_of(values, ascending, quantiles.shape[1], self.first.people)
                quantiles[at] = self.model.resolution(at).round(table)
        return {"quantiles": quantiles}

    def model_at(self, level: Level) -> NumericModel:
        return self.model if self.is_fixed(level) else replace(self.model, **self.measured)

    def leaks(self, batch: Batch, level: Level) -> Iterator[str]:
        secrets = [number_values(batch.truth[name])[1] for name in self.policy.sensitive]
        for at, name in enumerate(self.names):
            empty = batch.truth[name].is_null().to_numpy().astype(np.int8)
            if empty.any() and any(dependence(empty, codes) >= _TELLING for codes in secrets):
                yield f"which cells of {name!r} are empty gives a category away"
            if self.is_fixed(level) and self.model.ranked:
                robust = self.measured["quantiles"][at]
                if np.abs(self.model.quantiles[at] - robust).max() > _FAR * np.ptp(robust):
                    yield f"the extremes of {name!r} in its copy give an outlier away"


class _ExactRanges(Tree):
    """Ranges that end at the lowest and the highest value in each class."""

    def label(self, low: Ints, high: Ints, floor: int, suppressed: Ints) -> ClassLabels:
        codes, firsts = group(joint_keys((low, high), len(low)))
        low, high, last = low[firsts], high[firsts], len(self) - 1
        pieces: list[Any] = [self.names.take(low), self.names.take(high), " to "]
        hidden = (high - low == last) | np.asarray(pieces[1].is_null())
        wide = pc.if_else(pa.array(hidden), HIDDEN, pc.binary_join_element_wise(*pieces))
        losses = np.where(hidden & (low < high), 1, (high - low) / max(last, 1))
        return ClassLabels(pc.if_else(pa.array(low == high), pieces[0], wide), losses, codes)


@dataclass(eq=False)
class _Quasi(_Upgraded, Generalisation):
    """Its ranges ended at people's values, and a class could consist of one value."""

    def measure(self) -> Arrays:
        ranged = (h.column for h in self.stored_ladder(self.first).hierarchies if _is_exact(h))
        return {
            name: pack_bands(Bands.fit(decode_dictionary(column_array(self.first.truth, name))))
            for name in ranged
        }

    def draws(self, batch: Batch, level: Level) -> Mapping[DrawKey, Draw]:
        return {} if is_old(batch) and self.is_fixed(level) else super().draws(batch, level)

    def stored_ladder(self, batch: Batch) -> Ladder:
        arrays = dict(batch.arrays("ladder"))
        for at in range(len(self.names)):
            arrays.setdefault(f"bands_{at}", pack_bands(None))
            arrays.setdefault(f"ancestors_{at}", np.zeros(0))
        ladder = Ladder.from_arrays(arrays)
        trees = [
            _ExactRanges(np.arange(len(tree.names))[None], tree.names)
            if _is_exact(hierarchy) and ladder.method == "partition"
            else tree
            for hierarchy, tree in zip(ladder.hierarchies, ladder.trees, strict=True)
        ]
        return replace(ladder, trees=trees)

    def ladder(self, batch: Batch) -> Ladder:
        """The same classes, labelled on a grid."""
        ladder = super().ladder(batch)
        hierarchies, trees = list(ladder.hierarchies), list(ladder.trees)
        exact = np.array(list(map(_is_exact, hierarchies)))
        for at in np.flatnonzero(exact).tolist():
            name, names = self.names[at], trees[at].names.take(trees[at].ancestors[0])
            hierarchies[at] = Hierarchy(name, Kind.FLAT)
            trees[at] = Tree.from_codes([(np.arange(len(names)), names)])
            with suppress(pa.ArrowNotImplementedError):  # Times of day cannot be read back.
                values = names.cast(value_type(column_array(batch.truth, name)))
                if bands := unpack_bands(self.measured[name]):
                    hierarchies[at] = Hierarchy(name, Kind.RANGES, (), bands)
                    trees[at] = bands.tree(values, names)[0]
        rungs = {
            k: replace(r, floors=np.where(exact, 0, r.floors)) for k, r in ladder.rungs.items()
        }
        return replace(ladder, hierarchies=hierarchies, trees=trees, rungs=rungs)

    def ladder_at(self, batch: Batch, level: Level) -> Ladder:
        return super().ladder(batch) if self.is_fixed(level) else self.ladder(batch)

    def fixed_classes(self, batch: Batch, level: Level) -> dict[Demand, Ints]:
        ladder = super().ladder(batch)
        coarser = [old for old in self.old_levels if level.covers(old) and is_old(batch)]
        fixed = {Demand.of(old): ladder.classes(old.k) for old in coarser}
        return super().fixed_classes(batch, level) | fixed

    def leaks(self, batch: Batch, level: Level) -> Iterator[str]:
        ladder = super().ladder(batch)
        ranged = [hierarchy.column for hierarchy in ladder.hierarchies if _is_exact(hierarchy)]
        if ranged and level.k > 1 and self.is_fixed(level):
            yield f"the ranges of {listed(ranged)} in its copy end at people's own values"
        for old in self.old_levels if self.policy.sensitive else ():
            rows = ladder.classes(old.k)[ladder.profile_of_row]
            sensitive = sensitive_values(self.policy, batch, self.first)
            if level.covers(old) and not sensitive.meets(rows, Demand.of(level)).all():
                yield f"a class that was released at k = {old.k} has just one value of a category"


def _is_exact(hierarchy: Hierarchy) -> bool:
    return hierarchy.kind == Kind.RANGES and hierarchy.bands is None
