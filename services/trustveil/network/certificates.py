"""X.509 certificates that carry a name and a role. Keys are P-256, which gRPC's TLS accepts."""

import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from trustveil.errors import InvalidInput, NotReady
from trustveil.network.roster import SERVICE_ROLES, Role, Scope, check_name, split_address, tls_name
from trustveil.storage.records import Record

CERTIFICATE_LIFETIME = timedelta(days=365)
LOCAL_LIFETIME = timedelta(days=10 * 365)
"""For what a member's own CA issues, which that member can revoke at any time."""
CLOCK_TOLERANCE = timedelta(days=1)
"""Certificates are dated back by this much, for machines whose clocks are behind."""
_NO_EXPIRY = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
"""RFC 5280, 4.1.2.5. Every member pins the CAs, so their expiry could only cause an outage."""
_EXPIRY_WARNING = timedelta(days=60)
_ECDSA = ec.ECDSA(hashes.SHA256())


@dataclass(frozen=True)
class Holder:
    """Whom a certificate or a token names."""

    name: str
    role: Role
    serial: str
    expires: datetime
    scope: Scope = Scope.ADMIN
    """Only an application's is ever less, and none that 0.1.0 issued."""

    @classmethod
    def of(cls, certificate: str) -> Self:
        parsed = _parse(certificate)
        subject = {field.oid: str(field.value) for field in parsed.subject}
        return cls(
            subject.get(NameOID.COMMON_NAME, ""),
            Role(subject.get(NameOID.ORGANIZATIONAL_UNIT_NAME, "")),
            f"{parsed.serial_number:x}",
            parsed.not_valid_after_utc,
            Scope(subject.get(NameOID.TITLE, Scope.ADMIN)),
        )

    def may(self, scope: Scope) -> bool:
        return self.scope.includes(scope)


class Validity(NamedTuple):
    starts: datetime
    ends: datetime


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
        draft = _draft(subject, subject, _load_key(key).public_key(), _NO_EXPIRY, is_ca=True)
        return cls(key=key, certificate=_sign(draft, key))

    def issue(
        self,
        signing_request: str,
        name: str,
        role: Role,
        address: str | None = None,
        lifetime: timedelta = CERTIFICATE_LIFETIME,
        scope: Scope | None = None,
    ) -> str:
        """Certify the request's key. Nothing else in the request is believed."""
        subject = x509.Name(
            [
                x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, role.value),
                x509.NameAttribute(NameOID.COMMON_NAME, check_name(name)),
                *([x509.NameAttribute(NameOID.TITLE, scope.value)] if scope else []),
            ]
        )
        issuer, ends = _parse(self.certificate).subject, datetime.now(UTC) + lifetime
        draft = _draft(subject, issuer, _key_in(signing_request), ends, is_ca=False)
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


def is_request_of(signing_request: str, key: str) -> bool:
    return _key_in(signing_request) == _load_key(key).public_key()


def fingerprint(certificate: str) -> str:
    """Short enough to read aloud, for checking a CA over another channel."""
    return _parse(certificate).fingerprint(hashes.SHA256())[:16].hex(" ", 2)


def validity(certificate: str) -> Validity:
    parsed = _parse(certificate)
    return Validity(parsed.not_valid_before_utc, parsed.not_valid_after_utc)


def expiry_warning(name: str, expires: datetime, remedy: str = "") -> NotReady | None:
    left = expires - datetime.now(UTC)
    if left > _EXPIRY_WARNING:
        return None
    verb = "expires" if left > timedelta() else "expired"
    return NotReady(
        f"the certificate of {name} {verb} on {expires:%Y-%m-%d}", remedy or f"renew-member {name}"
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
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePublicKey,
    ends: datetime,
    is_ca: bool,
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.now(UTC) - CLOCK_TOLERANCE)
        .not_valid_after(ends)
        .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _sign(draft: x509.CertificateBuilder, key: str) -> str:
    signer = _load_key(key)
    identifier = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    signed = draft.add_extension(identifier, critical=False).sign(signer, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM).decode()
