"""X.509 certificates that carry a name and a role. Keys are P-256, which gRPC's TLS accepts."""

import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from trustveil.errors import InvalidInput
from trustveil.network.roster import SERVICE_ROLES, Role, check_name, split_address, tls_name
from trustveil.storage.records import Record

CERTIFICATE_LIFETIME = timedelta(days=365)
AUTHORITY_LIFETIME = timedelta(days=20 * 365)
_EXPIRY_WARNING = timedelta(days=60)
_CLOCK_SKEW = timedelta(hours=1)
_ECDSA = ec.ECDSA(hashes.SHA256())


@dataclass(frozen=True)
class Holder:
    """Whom a certificate names."""

    name: str
    role: Role
    serial: str
    expires: datetime

    @classmethod
    def of(cls, certificate: str) -> Self:
        parsed = _parse(certificate)
        name, role = (
            str(parsed.subject.get_attributes_for_oid(field)[0].value)
            for field in (NameOID.COMMON_NAME, NameOID.ORGANIZATIONAL_UNIT_NAME)
        )
        return cls(name, Role(role), f"{parsed.serial_number:x}", parsed.not_valid_after_utc)


class Issuer(Record):
    """A certificate authority's key and certificate, in PEM."""

    key: str
    certificate: str

    @classmethod
    def create(cls, title: str) -> Self:
        key = new_key()
        # TLS finds an issuer by its name, so no two may share one.
        common_name = f"{title} {x509.random_serial_number() % 2**64:016x}"
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
        draft = _draft(subject, subject, _load_key(key).public_key(), AUTHORITY_LIFETIME)
        draft = draft.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        return cls(key=key, certificate=_sign(draft, key))

    def issue(
        self,
        signing_request: str,
        name: str,
        role: Role,
        address: str | None = None,
        lifetime: timedelta = CERTIFICATE_LIFETIME,
    ) -> str:
        """Certify the request's key. Nothing else in the request is believed."""
        subject = x509.Name(
            [
                x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, role.value),
                x509.NameAttribute(NameOID.COMMON_NAME, check_name(name)),
            ]
        )
        draft = _draft(
            subject, _parse(self.certificate).subject, _key_in(signing_request), lifetime
        )
        draft = draft.add_extension(x509.BasicConstraints(False, None), critical=True)
        usages = [ExtendedKeyUsageOID.CLIENT_AUTH]
        if role in SERVICE_ROLES:
            usages.append(ExtendedKeyUsageOID.SERVER_AUTH)
            names = [x509.DNSName(tls_name(name)), *([_host_name(address)] if address else [])]
            draft = draft.add_extension(x509.SubjectAlternativeName(names), critical=False)
        return _sign(draft.add_extension(x509.ExtendedKeyUsage(usages), critical=False), self.key)

    def sign(self, content: bytes) -> bytes:
        return _load_key(self.key).sign(content, _ECDSA)


def new_key() -> str:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


def signing_request(key: str) -> str:
    request = x509.CertificateSigningRequestBuilder().subject_name(x509.Name([]))
    signed = request.sign(_load_key(key), hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM).decode()


def is_issued_by(certificate: str, issuer: str) -> bool:
    try:
        _parse(certificate).verify_directly_issued_by(_parse(issuer))
    except (ValueError, InvalidSignature):
        return False
    return True


def is_signed_by(content: bytes, signature: bytes, issuer: str) -> bool:
    try:
        _p256(_parse(issuer).public_key()).verify(signature, content, _ECDSA)
    except InvalidSignature:
        return False
    return True


def certifies(certificate: str, key: str) -> bool:
    return _parse(certificate).public_key() == _load_key(key).public_key()


def fingerprint(certificate: str) -> str:
    """Short enough to read aloud, for checking a CA over another channel."""
    return _parse(certificate).fingerprint(hashes.SHA256())[:16].hex(" ", 2)


def expiry_warning(name: str, expires: datetime) -> str | None:
    left = expires - datetime.now(UTC)
    if left > _EXPIRY_WARNING:
        return None
    return (
        f"the certificate of {name} {'expires' if left > timedelta() else 'expired'} on "
        f"{expires:%Y-%m-%d}; the admin renews it with `trustveil member renew {name}`"
    )


def _parse(certificate: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(certificate.encode())


def _load_key(key: str) -> ec.EllipticCurvePrivateKey:
    loaded = serialization.load_pem_private_key(key.encode(), None)
    assert isinstance(loaded, ec.EllipticCurvePrivateKey)
    return loaded


def _p256(key: object) -> ec.EllipticCurvePublicKey:
    if not (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1)):
        raise InvalidInput("the key is not a P-256 key")
    return key


def _key_in(signing_request: str) -> ec.EllipticCurvePublicKey:
    try:
        request = x509.load_pem_x509_csr(signing_request.encode())
    except ValueError:
        raise InvalidInput("the signing request is damaged; ask for it again") from None
    if not request.is_signature_valid:
        raise InvalidInput("the signing request was not signed with its own key")
    return _p256(request.public_key())


def _host_name(address: str) -> x509.GeneralName:
    host, _ = split_address(address)
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePublicKey, lifetime: timedelta
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + lifetime)
    )


def _sign(draft: x509.CertificateBuilder, key: str) -> str:
    signed = draft.sign(_load_key(key), hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM).decode()
