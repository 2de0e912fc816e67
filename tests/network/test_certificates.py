"""Certificates renew by themselves, and a change that reaches nobody says so."""

import shutil
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.clocks import signing_clock
from tests.support.clusters import Cluster, eventually, web_page
from trustveil.cluster.renewal import renew
from trustveil.errors import Unavailable
from trustveil.network.authority import JoinRequest
from trustveil.network.membership import Membership
from trustveil.network.ports import free_address
from trustveil.network.roster import Role

OWNER_ONLY = {"peers": 0, "groups": 0, "dashboard": False}
DAY = timedelta(days=1)


def join(admin, root, name, role, **options):
    folder = Membership(root)
    request = folder.request(name, role, None if role == Role.RECIPIENT else free_address())
    folder.accept(admin.client.admin.add_member(request, **options))
    return Cluster(root)


def days_left(expires):
    return round((expires - datetime.now(UTC)) / DAY)


def served_days(cluster):
    (report,) = cluster.client.status()
    return days_left(datetime.fromisoformat(report["certificate_expires"]))


def test_renewal_reaches_other_organisations_with_no_restart_and_no_file(tmp_path):
    with signing_clock(-200 * DAY):
        admin = Cluster.create(tmp_path / "admin", owner=False, **OWNER_ONLY)
        clinic = join(admin, tmp_path / "clinic", "clinic", Role.OWNER)
        reader = join(admin, tmp_path / "reader", "reader", Role.RECIPIENT)
        for name, days in (("visitor", 300), ("contractor", 365)):
            join(admin, tmp_path / name, name, Role.RECIPIENT, lifetime=days * DAY)
    identity_file = clinic.folder("clinic") / "identity.json"
    with closing(clinic.up()):
        pid, keys = clinic.pid("clinic"), identity_file.read_bytes()
        assert served_days(clinic) == 165
        assert renew(admin.root) == ["clinic", "reader"]
        eventually(lambda: served_days(clinic) == 365)
        assert (clinic.pid("clinic"), identity_file.read_bytes()) == (pid, keys)
        with closing(reader.client.session.as_recipient()) as session:
            assert days_left(session.identity.holder.expires) == 5 * 365
        assert renew(admin.root) == []
        metrics = web_page(clinic.client.status()[0]["metrics"])
        ends = float(metrics.split('seconds{certificate="own"} ')[1].split()[0])
        assert days_left(datetime.fromtimestamp(ends, UTC)) == 365


def test_a_request_whose_key_would_agree_on_no_secret_is_refused():
    fields = {"name": "shop", "role": Role.RECIPIENT, "signing_request": ""}
    with pytest.raises(ValueError, match="not a usable X25519 key"):
        JoinRequest(**fields, agreement_key="00" * 32)


def test_a_folder_left_alone_until_everything_expired_starts(tmp_path):
    with signing_clock(-11 * 365 * DAY):
        cluster = Cluster.create(tmp_path / "cluster", **OWNER_ONLY)
    with closing(cluster):
        assert served_days(cluster.up()) == 365


@pytest.mark.rule("R13")
def test_a_revocation_arrives_despite_a_fast_clock_or_fails_and_says_why(start_cluster):
    cluster = start_cluster(owner=True, **OWNER_ONLY)
    admin = cluster.client.admin

    def is_in_force():
        signed = Membership(cluster.root).directory().roster.version
        return cluster.client.status()[0]["roster_version"] == signed

    for name in ("ada", "bo"):
        admin.enrol_recipient(name)
    with signing_clock(timedelta(hours=2)):
        admin.revoke("ada")
    assert is_in_force()
    with signing_clock(3 * DAY), pytest.raises(Unavailable, match=r"reached no service.*clock"):
        admin.revoke("bo")
    assert not is_in_force()
    admin.revoke("bo")
    assert is_in_force()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl command")
def test_certificates_pass_strict_verification(tmp_path):
    folder = Membership(Cluster.create(tmp_path / "cluster", **OWNER_ONLY).root)
    owner = folder.identity_of("owner")
    for certificate, ca in (
        (owner.certificate, owner.network_ca),
        (folder.credential().certificate, owner.member_ca),
    ):
        (tmp_path / "ca.pem").write_text(ca)
        command = ["openssl", "verify", "-x509_strict", "-CAfile", tmp_path / "ca.pem"]
        result = subprocess.run(command, input=certificate, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
