"""Checks on what users write: settings and ids."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, ValidationError

from trustveil.errors import InvalidInput

Preset: TypeAlias = Literal["standard", "paper"]
MAX_ID_LENGTH = 256
IDS_ARE_TEXT = "user and item ids are text, so pass '7' rather than 7"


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


def plain_text(text: str) -> str:
    """With composed accents and ordinary spaces, so that what looks the same is the same."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def plain_id(text: str) -> str:
    """An id as a file gives it, so that a call names the same user or item as an import did."""
    return plain_text(text).strip(" \t\n")


def check_ids(kind: str, ids: Iterable[str]) -> None:
    if not all(0 < len(text) <= MAX_ID_LENGTH and "\0" not in text for text in map(plain_id, ids)):
        raise InvalidInput(f"each {kind} id must have 1 to {MAX_ID_LENGTH} characters, none NUL")
