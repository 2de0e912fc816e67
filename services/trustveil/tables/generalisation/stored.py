"""The parts of a ladder as named arrays, and back."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from trustveil.arrays.rows import Ints
from trustveil.tables.cells import packed, unpacked
from trustveil.tables.generalisation.bands import Bands
from trustveil.tables.generalisation.hierarchy import Hierarchy, Kind
from trustveil.tables.generalisation.profiles import QuasiProfiles
from trustveil.tables.generalisation.rungs import Rung
from trustveil.tables.generalisation.tree import Tree

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
_BANDS: TypeAdapter[Bands | None] = TypeAdapter(Bands | None)


def narrowed(numbers: Ints) -> Ints:
    """Non-negative numbers in the smallest type that holds them."""
    return numbers.astype(np.min_scalar_type(numbers.max()))


def pack_columns(hierarchies: Sequence[Hierarchy], trees: Sequence[Tree]) -> Arrays:
    arrays = {"columns": np.array([(h.column, str(h.kind)) for h in hierarchies])}
    for at, (hierarchy, tree) in enumerate(zip(hierarchies, trees, strict=True)):
        arrays[f"levels_{at}"] = packed(hierarchy.levels)
        arrays[f"bands_{at}"] = pack_bands(hierarchy.bands)
        arrays[f"names_{at}"] = packed([tree.names])
        arrays[f"ancestors_{at}"] = tree.ancestors
    return arrays


def unpack_columns(arrays: Arrays) -> tuple[list[Hierarchy], list[Tree]]:
    hierarchies, trees = [], []
    for at, (column, kind) in enumerate(arrays["columns"].tolist()):
        levels, bands = unpacked(arrays[f"levels_{at}"]), unpack_bands(arrays[f"bands_{at}"])
        hierarchies.append(Hierarchy(column, Kind(kind), levels, bands))
        trees.append(Tree(arrays[f"ancestors_{at}"], unpacked(arrays[f"names_{at}"])[0]))
    return hierarchies, trees


def pack_bands(bands: Bands | None) -> NDArray[np.str_]:
    return np.array(_BANDS.dump_json(bands).decode())


def unpack_bands(text: NDArray[np.str_]) -> Bands | None:
    return _BANDS.validate_json(text.item())


def pack_profiles(profiles: QuasiProfiles) -> Arrays:
    arrays = {"leaves": narrowed(profiles.leaves), "sizes": narrowed(profiles.sizes)}
    return arrays if profiles.people is None else arrays | {"people": narrowed(profiles.people)}


def unpack_profiles(arrays: Arrays) -> QuasiProfiles:
    leaves, sizes = arrays["leaves"].astype(np.int32), arrays["sizes"].astype(np.int64)
    people = arrays["people"].astype(np.int64) if "people" in arrays else None
    return QuasiProfiles(leaves, sizes, people, np.arange(len(sizes)))


def pack_rungs(rungs: Mapping[int, Rung]) -> Arrays:
    return {
        "rungs": np.array([(k, rung.suppresses, *rung.floors) for k, rung in rungs.items()]),
        **{f"parents_{k}": rung.parents.astype(np.int32) for k, rung in rungs.items()},
    }


def unpack_rungs(arrays: Arrays) -> dict[int, Rung]:
    return {
        k: Rung(arrays[f"parents_{k}"], np.array(floors), bool(suppresses))
        for k, suppresses, *floors in arrays["rungs"].tolist()
    }
