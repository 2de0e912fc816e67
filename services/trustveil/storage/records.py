"""Small JSON files that Trustveil writes for itself, each with a format version and a checksum."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

from pydantic import ValidationError, model_validator
from xxhash import xxh3_64_hexdigest

from trustveil.common.validation import Validated
from trustveil.errors import Conflict, InvalidInput, StorageFault
from trustveil.storage.atomic import write_atomic
from trustveil.storage.faults import damaged, missing

Fields: TypeAlias = dict[str, Any]
_CHECKSUM = "checksum"


class Record(Validated):
    """To change a record's format, add a function to its `MIGRATIONS`.

    A new field with a default needs none. Records are migrated as they are read.
    """

    MIGRATIONS: ClassVar[tuple[Callable[[Fields], Fields], ...]] = ()
    """The first takes the JSON fields of format 1 to those of format 2, and so on."""

    format: int = 1

    @model_validator(mode="before")
    @classmethod
    def _stamp_format(cls, given: Any) -> Any:
        return {"format": len(cls.MIGRATIONS) + 1} | given if isinstance(given, dict) else given

    @classmethod
    def from_json(cls, content: bytes, source: object) -> Self:
        """From a file that a user handed over, or from a message."""
        try:
            return cls._migrated(checked_fields(content), source)
        except ValueError as error:
            raise InvalidInput(
                f"{source} is not a valid {cls.__name__} ({_symptom(error)})"
            ) from None

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls._migrated(checked_fields(path.read_bytes()), path)
        except FileNotFoundError:
            raise missing(path) from None
        except ValueError as error:
            raise damaged(path, f"not a valid {cls.__name__}: {_symptom(error)}") from None

    def save(self, path: Path) -> None:
        save_fields(path, self.model_dump(mode="json", exclude_none=True))

    @classmethod
    def _migrated(cls, fields: Fields, source: object) -> Self:
        stored, latest = fields.pop("format", 1), len(cls.MIGRATIONS) + 1
        if not isinstance(stored, int) or stored < 1:
            raise ValueError("format: not a version")
        if stored > latest:
            raise Conflict(f"{source} was written by a later Trustveil; upgrade Trustveil")
        for migration in cls.MIGRATIONS[stored - 1 :]:
            fields = migration(fields)
        return cls.model_validate(fields)


def checked_fields(content: bytes) -> Fields:
    """A record's fields. Those of 0.1.0, and signed documents, have no checksum to compare."""
    fields = json.loads(content)
    if not isinstance(fields, dict):
        raise ValueError("it is not a JSON object")
    if _CHECKSUM in fields and fields.pop(_CHECKSUM) != _checksum(fields):
        raise ValueError("it does not match its checksum")
    return fields


def save_fields(path: Path, fields: Fields) -> None:
    write_atomic(
        path, json.dumps(fields | {_CHECKSUM: _checksum(fields)}, indent=2).encode() + b"\n"
    )


def add_checksums(folder: Path) -> None:
    """Give the records that 0.1.0 wrote in a folder their checksums. Damaged ones stay as is."""
    for path in folder.glob("*.json"):
        with suppress(ValueError, OSError, StorageFault):
            if _CHECKSUM not in json.loads(content := path.read_bytes()):
                save_fields(path, checked_fields(content))


def _checksum(fields: Fields) -> str:
    return xxh3_64_hexdigest(json.dumps(fields, sort_keys=True).encode())


def _symptom(error: ValueError) -> str:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return f"{'.'.join(map(str, fault['loc'])) or 'content'}: {fault['msg']}"
    return (
        "it is not JSON" if isinstance(error, json.JSONDecodeError | UnicodeError) else str(error)
    )
