"""The parts of a ladder as named arrays, and back."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trustveil.arrays.rows import Ints
from trustveil.tables.generalisation.domains import Domain, Ranges, Texts, Tree
from trustveil.tables.generalisation.hierarchy import Hierarchy, Kind
from trustveil.tables.generalisation.profiles import Profiles
from trustveil.tables.generalisation.rungs import Rung

Arrays: TypeAlias = dict[str, NDArray[Any]]


def narrowed(numbers: Ints) -> Ints:
    """Non-negative numbers in the smallest type that holds them."""
    return numbers.astype(np.min_scalar_type(numbers.max()))


def pack_columns(hierarchies: Sequence[Hierarchy], domains: Sequence[Domain]) -> Arrays:
    arrays = {"columns": np.array([(h.column, str(h.kind)) for h in hierarchies])}
    for at, (hierarchy, domain) in enumerate(zip(hierarchies, domains, strict=True)):
        arrays[f"levels_{at}"] = _pack_texts(hierarchy.levels)
        arrays[f"names_{at}"] = _pack_texts([domain.names])
        if isinstance(domain, Tree):
            arrays[f"ancestors_{at}"] = domain.ancestors
    return arrays


def unpack_columns(arrays: Arrays) -> tuple[list[Hierarchy], list[Domain]]:
    hierarchies = []
    domains: list[Domain] = []
    for at, (column, kind) in enumerate(arrays["columns"].tolist()):
        hierarchies.append(Hierarchy(column, Kind(kind), _unpack_texts(arrays[f"levels_{at}"])))
        (names,), ancestors = _unpack_texts(arrays[f"names_{at}"]), arrays.get(f"ancestors_{at}")
        domains.append(Ranges(names) if ancestors is None else Tree(ancestors, names))
    return hierarchies, domains


def pack_profiles(profiles: Profiles) -> Arrays:
    arrays = {"leaves": narrowed(profiles.leaves), "sizes": narrowed(profiles.sizes)}
    return arrays if profiles.people is None else arrays | {"people": narrowed(profiles.people)}


def unpack_profiles(arrays: Arrays) -> Profiles:
    leaves, sizes = arrays["leaves"].astype(np.int32), arrays["sizes"].astype(np.int64)
    people = arrays["people"].astype(np.int64) if "people" in arrays else None
    return Profiles(leaves, sizes, people, np.arange(len(sizes)))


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


def _pack_texts(columns: Sequence[Texts]) -> NDArray[np.uint8]:
    table = pa.table({str(at): column for at, column in enumerate(columns)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue().to_pybytes(), np.uint8)


def _unpack_texts(packed: NDArray[np.uint8]) -> tuple[Texts, ...]:
    table = pa.ipc.open_stream(packed.tobytes()).read_all()
    return tuple(column.combine_chunks() for column in table.columns)
