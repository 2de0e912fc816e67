"""Failures that a user can act on. Their text crosses the wire, so it must suit the caller."""

from collections.abc import Sequence


class TrustveilError(Exception):
    """A failure whose message says what went wrong, in words that suit any interface.

    `remedy` is a short key for what cures it, with any words to fill in after a space. It crosses
    the wire, and the command line turns it into the command or option to use.
    """

    def __init__(self, message: str = "", remedy: str = "") -> None:
        super().__init__(message)
        self.remedy = remedy


class InvalidInput(TrustveilError):
    """A file, argument or message is malformed."""


class NotFound(TrustveilError):
    """The named thing does not exist."""


class Conflict(TrustveilError):
    """The request contradicts something that is stored and cannot change."""


class Refused(TrustveilError):
    """The caller may not do this."""


class NotReady(TrustveilError):
    """Something else has to be done first."""


class LimitExceeded(TrustveilError):
    """The request is beyond a stated limit on size or rate."""


class Unavailable(TrustveilError):
    """A service did not answer."""


class StorageFault(TrustveilError):
    """Stored state is missing or damaged, or the disk cannot take more."""


def listed(names: Sequence[object], most: int = 8) -> str:
    """Names for a message, quoted, and cut short when there are many."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
