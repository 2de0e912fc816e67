"""Pseudonyms pass through as the owner's keyed hashes, which it recodes for each recipient."""

from collections.abc import Iterator, Sequence

from trustveil.errors import listed
from trustveil.tables.batch import Batch
from trustveil.tables.levels import Level
from trustveil.tables.manifest_fields import ColumnNote
from trustveil.tables.mechanisms.base import Mechanism


class Pseudonyms(Mechanism):
    def describe(self, name: str, level: Level, batches: Sequence[Batch]) -> ColumnNote:
        return self.note(
            name,
            "replaced by a pseudonym that is yours alone",
            "The same id has the same pseudonym in all your tables from this owner, and another "
            "for any other recipient.",
        )

    def table_notes(self) -> Iterator[str]:
        yield (
            f"The pseudonyms in {listed(self.names)} link rows, within this table and to others. "
            "A recipient can intersect the classes of linked rows, so k does not hold for them."
        )
