"""A user's ratings in units of their own mean and deviation (Eq. 1 of the trust paper)."""

import numpy as np

from trustveil.arrays.rows import Rows


def zscores(ratings: Rows) -> Rows:
    """Each row's z-scores. A row whose ratings are all equal, or that has one, gives zeros."""
    row = ratings.row_of_cell
    deviations = ratings.deviations()
    centred = ratings.values - ratings.means()[row]
    return ratings.with_values(centred / np.where(deviations > 0, deviations, 1)[row])
