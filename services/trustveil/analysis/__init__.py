"""Estimates of what the true table would give, from a released copy and its manifest alone.

Every estimate is a function of the true table's second moments. Each mechanism has a module that
turns released cells into values whose products are unbiased for the true ones (`replaced`, `noised`
and `generalised`). `moments` joins them, `estimators` solves for the terms and each row's influence
on them, and `intervals` turns influences into standard errors.
"""

from trustveil.analysis.cells import NoValidAnswer
from trustveil.analysis.copy import Estimates, ReleasedCopy, Term

__all__ = ["Estimates", "NoValidAnswer", "ReleasedCopy", "Term"]
