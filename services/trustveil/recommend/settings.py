"""The settings of the disguise and the engines: a preset, with any key overridden."""

from collections.abc import Mapping
from typing import Any

from pydantic import model_validator

from trustveil.common.validation import Preset, Validated
from trustveil.privacy.disguise import DisguiseSettings
from trustveil.recommend.events import EventSettings
from trustveil.recommend.home.settings import HomeSettings
from trustveil.recommend.model import ModelSettings
from trustveil.recommend.rows.neighbours import NeighboursSettings
from trustveil.recommend.rows.trust import TrustSettings

_PAPER: dict[str, Mapping[str, Any]] = {
    "disguise": DisguiseSettings.PAPER,
    "trust": TrustSettings.PAPER,
    "neighbours": NeighboursSettings.PAPER,
}


class Settings(Validated):
    preset: Preset = "standard"
    disguise: DisguiseSettings = DisguiseSettings()
    trust: TrustSettings = TrustSettings()
    neighbours: NeighboursSettings = NeighboursSettings()
    model: ModelSettings = ModelSettings()
    home: HomeSettings = HomeSettings()
    events: EventSettings = EventSettings()

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or given.get("preset") != "paper":
            return given
        sections = {name: given.get(name, {}) for name in _PAPER}
        return dict(given) | {
            name: {**_PAPER[name], **section}
            for name, section in sections.items()
            if isinstance(section, Mapping)
        }
