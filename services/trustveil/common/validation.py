"""Checks on what users write in settings."""

from collections.abc import Mapping
from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, ValidationError

from trustveil.errors import InvalidInput

Preset: TypeAlias = Literal["standard", "paper"]


class Validated(BaseModel):
    """Frozen settings that refuse unknown keys and numbers that are not finite."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str) -> Self:
        """Validate what a user wrote, naming `source` and each key at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = "; ".join(
                ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
                for fault in error.errors()
            )
            raise InvalidInput(f"{source}: {faults.replace('Value error, ', '')}") from None
