"""Joshi and Nuli, "Integration of Partial Information Hiding Technology with Multi-level Trust
Privacy Preserving Data Mining": its two noise generators, the diversity attack, and Figure 3."""

import numpy as np
import pyarrow as pa

from trustveil.common.progress import Progress, no_progress
from trustveil.lab.multilevel.data import choose
from trustveil.lab.multilevel.experiments import run
from trustveil.lab.multilevel.report import describe
from trustveil.reports import Report


def reproduce(
    table: pa.Table, source: str, rng: np.random.Generator, progress: Progress = no_progress
) -> Report:
    data = choose(table, source, rng)
    return describe(data, run(data, rng, progress), source)
