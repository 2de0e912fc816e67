"""Certificates signed by a clock that is wrong, or that ran long ago."""

from contextlib import contextmanager
from datetime import datetime

import pytest

from trustveil.network import certificates


@contextmanager
def signing_clock(offset):
    class Shifted(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + offset

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(certificates, "datetime", Shifted)
        yield
