"""Keeps a folder's certificates current while nobody is watching."""

import threading
import time
from contextlib import closing
from pathlib import Path

from trustveil.client.administration import Administration
from trustveil.client.credentials import Credentials
from trustveil.client.session import Session
from trustveil.errors import TrustveilError
from trustveil.network.member_folder import RENEWAL
from trustveil.network.membership import Membership
from trustveil.runtime.telemetry import log
from trustveil.storage.atomic import make_private_folder

_ROUND_SECONDS = 600
_NAP_SECONDS = 0.5


def renew(root: Path) -> list[str]:
    """Renew what is due and name those members. Also deliver what a service may have missed."""
    folder = Membership(root)
    try:
        folder.renew_own_credentials()
        return Administration(folder).renew_due() if folder.holds_authority() else []
    finally:
        with closing(Session.open(root)) as session:
            Credentials(session).repeat_revocations()


class RenewalProcess:
    name = RENEWAL

    def __init__(self, config_file: Path) -> None:
        """It has no settings: the path only says where its own folder is."""
        self.folder = make_private_folder(config_file.parent)
        self.stopping = threading.Event()
        self._last_round = time.time()

    def run(self) -> None:
        while not self.stopping.wait(_NAP_SECONDS):
            # By the wall clock, as certificates expire: it runs on while a machine sleeps.
            if abs(time.time() - self._last_round) >= _ROUND_SECONDS:
                self._last_round = time.time()
                self._round(self.folder.parent)

    def _round(self, root: Path) -> None:
        try:
            if not Membership(root).is_detached() and (renewed := renew(root)):
                log.info("renewed certificates", extra={"fields": {"members": renewed}})
        except (TrustveilError, OSError) as error:
            log.warning("renewal will be tried again: %s", error)
        except Exception:
            log.exception("renewal failed unexpectedly")
