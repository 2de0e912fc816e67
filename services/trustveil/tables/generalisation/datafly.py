"""Sweeney's Datafly: whole columns are generalised, and the few rows left over are suppressed.

Run apart for each k, it gives copies that can be joined to single people out. So each rung starts
from the one below: columns keep their levels, suppressed rows stay suppressed, and rows move only
as whole classes of that rung.
"""

from collections.abc import Sequence

import numpy as np

from trustveil.arrays.rows import Bools, Ints
from trustveil.common.progress import Progress
from trustveil.tables.generalisation.grouping import group, joint_keys
from trustveil.tables.generalisation.profiles import ClassMembers, QuasiProfiles
from trustveil.tables.generalisation.rungs import Rung
from trustveil.tables.generalisation.tree import Tree


def datafly(
    trees: Sequence[Tree], profiles: QuasiProfiles, ks: Sequence[int], progress: Progress
) -> dict[int, Rung]:
    """A rung for each k, smallest first. Step 5, writing out the rows, is the ladder's."""
    levels = np.zeros(len(trees), np.int8)
    # From here on there is one entry for each class of the rung below.
    leaves, hidden, members = profiles.leaves, np.zeros(len(profiles), bool), profiles.members()
    rungs = {}
    for done, k in enumerate(ks, 1):
        while True:
            # Step 1: the frequency of each sequence of labels.
            nodes = [t.ancestors[at][row] for t, at, row in zip(trees, levels, leaves, strict=True)]
            sequences = group(joint_keys([hidden, *nodes], len(hidden)))[0]
            rare = (members.headcounts(sequences) < k)[sequences] & ~hidden
            # Step 2: while over k people have rare ones, generalise the most varied column.
            if members.headcount(rare) <= k:
                break
            levels[np.argmax([np.count_nonzero(np.bincount(row[~hidden])) for row in nodes])] += 1
        # Step 3: suppress the rare sequences. Step 4: and enough others to hide them among.
        hidden = hidden | rare
        if hidden.any():
            _complement(members, sequences, hidden, k)
        parents, firsts = group(np.where(hidden, 0, sequences + 1))
        leaves, hidden, members = leaves.take(firsts, 1), hidden[firsts], members.joined(parents)
        rungs[k] = Rung(parents, levels.copy(), bool(hidden[0]))
        progress("Generalising", done, len(ks))
    return rungs


def _complement(members: ClassMembers, sequences: Ints, hidden: Bools, k: int) -> None:
    """Hide classes until k people are hidden, never leaving a sequence with fewer than k."""
    sizes = members.headcounts(np.arange(len(hidden)))
    while members.headcount(hidden) < k and not hidden.all():
        remaining = np.where(hidden, 0, sequences + 1)
        shown = members.headcounts(remaining)[remaining]
        spare = ~hidden & (shown - sizes >= k)
        if spare.any():
            hidden[np.flatnonzero(spare)[sizes[spare].argmin()]] = True
        else:
            hidden |= sequences == sequences[~hidden][shown[~hidden].argmin()]
