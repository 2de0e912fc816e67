"""What the network learns from noised sums: an item model, and pair counts."""

from trustveil.recommend.model.settings import ModelSettings

__all__ = ["ModelSettings"]
