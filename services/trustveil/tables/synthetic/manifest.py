"""What a recipient is told about a synthetic copy. No true figure is within this module's reach."""

from collections.abc import Sequence
from math import comb

from trustveil.errors import listed
from trustveil.tables.manifest_fields import ColumnNote, Manifest, TrustLevel
from trustveil.tables.policy import Policy
from trustveil.tables.synthetic.copies import columns_of
from trustveil.tables.synthetic.facts import SyntheticFacts


def synthetic_manifest(
    table: str, level_name: str, epsilon: float, policy: Policy, facts: Sequence[SyntheticFacts]
) -> Manifest:
    """`facts` has an entry for each cohort, in the order of their rows."""
    first = facts[0]
    names = [name for name in columns_of(policy) if name not in first.left_out]
    pairs = sum(len(marginal.axes) == 2 for marginal in first.marginals)
    notes = [
        "No row is a real person's. The rows are drawn from a model of noisy counts, and their "
        f"number is noisy too. The copy is differentially private for each person, with epsilon "
        f"{first.epsilon:g} and delta {first.delta:g}. Pooling synthetic copies of this table "
        "costs only the largest of their epsilons.",
        f"Of the {comb(len(names), 2):,} pairs of columns, {pairs:,} were counted. Any other "
        "relation, and any among three or more columns, is the model's guess.",
        "Ordinary standard errors leave out the privacy noise, so they are too small.",
    ]
    if first.left_out:
        notes.append(
            f"Too few people share a value of {listed(first.left_out, len(first.left_out))} for it "
            "to show above the noise, so the copy has no such column."
        )
    if policy.person:
        most = max(cohort.rows_per_person for cohort in facts)
        notes.append(
            f"At most {most:,} of a person's rows were counted, picked at random, so people with "
            "more rows weigh less than in the table. The copy does not tie rows to people."
        )
    if len(facts) > 1:
        notes.append(
            "People who were added later were counted apart, and their rows come last. In those "
            "rows a value that does not fit its column's type, such as * among numbers, is empty."
        )
    return Manifest(
        table,
        TrustLevel(level_name, epsilon=epsilon),
        sum(cohort.rows for cohort in facts),
        tuple(_note(name, policy, facts) for name in names),
        tuple(notes),
        synthetic=tuple(facts),
    )


def _note(name: str, policy: Policy, facts: Sequence[SyntheticFacts]) -> ColumnNote:
    own = [m.axes[0] for m in facts[0].marginals if [axis.column for axis in m.axes] == [name]]
    correction = (
        "Values are spread evenly within ranges, and the extremes are pulled in, so the tails are "
        "shorter than the true ones."
        if any(axis.edges for axis in own)
        else "Values that too few people hold are shown as *, or are absent."
    )
    partners = facts[0].counted_with(name)
    correction += f" It was counted together with {listed(partners, 30) or 'no other column'}."
    if any(name in cohort.left_out for cohort in facts):
        correction += " It could not be learned for some later people, whose cells are all empty."
    return ColumnNote(name, policy.columns[name].role.value, "synthetic", correction)
