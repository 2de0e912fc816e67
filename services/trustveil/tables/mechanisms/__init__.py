"""What is done to the columns of each role. A new role's mechanism is registered here."""

from trustveil.tables.mechanisms.base import Mechanism
from trustveil.tables.mechanisms.category import CategoryReplacement
from trustveil.tables.mechanisms.numeric import NumericNoise
from trustveil.tables.mechanisms.pseudonym import Pseudonyms
from trustveil.tables.mechanisms.quasi import Generalisation
from trustveil.tables.mechanisms.weight import WeightNoise
from trustveil.tables.policy import ColumnRole

MECHANISMS: dict[ColumnRole, type[Mechanism]] = {
    ColumnRole.QUASI: Generalisation,
    ColumnRole.NUMERIC: NumericNoise,
    ColumnRole.CATEGORY: CategoryReplacement,
    ColumnRole.WEIGHT: WeightNoise,
    ColumnRole.PSEUDONYM: Pseudonyms,
    ColumnRole.KEEP: Mechanism,
}
