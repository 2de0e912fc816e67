"""Independent pieces of array work, side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

Job = TypeVar("Job")
Result = TypeVar("Result")


def on_all_cores(work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """Arrow's and NumPy's functions release the interpreter's lock, but each uses one core."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(work, jobs))
