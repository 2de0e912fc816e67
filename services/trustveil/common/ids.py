"""What a user's or an item's id may be, wherever it comes from."""

import re
import unicodedata
from collections.abc import Iterable

from trustveil.errors import InvalidInput

MAX_ID_LENGTH = 256
IDS_ARE_TEXT = "user and item ids are text, so pass '7' rather than 7"
_ID = re.compile(rf"[^\x00-\x1f\x7f-\x9f]{{1,{MAX_ID_LENGTH}}}")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def plain_text(text: str) -> str:
    """With composed accents and ordinary spaces, so that what looks the same is the same."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def plain_id(text: str) -> str:
    """An id as a file gives it, so that a call names the same user or item as an import did."""
    return (text if text.isascii() else plain_text(text)).strip(" \t\n")


def check_ids(kind: str, ids: Iterable[str]) -> None:
    if not all(map(_ID.fullmatch, map(plain_id, ids))):
        raise InvalidInput(
            f"each {kind} id must have 1 to {MAX_ID_LENGTH} characters, and no control character"
        )


def require_text(*values: object, rule: str = IDS_ARE_TEXT) -> None:
    """Check what a program passes, before it goes into a message."""
    for value in values:
        if not isinstance(value, str):
            raise InvalidInput(rule)
        if _SURROGATE.search(value):
            raise InvalidInput("an id or a name holds bytes that are not UTF-8")
