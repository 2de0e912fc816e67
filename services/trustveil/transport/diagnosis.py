"""Why a connection failed, from what gRPC reports and from the caller's own certificate."""

from datetime import UTC, datetime

from trustveil.errors import Unavailable
from trustveil.network.identity import Identity
from trustveil.network.roster import LOCAL_ROLES, Endpoint, Role

NOT_LISTENING = "service-stopped"
CHECK_CLOCKS = "check-clocks"

# What gRPC's text holds, what that means, and the remedy. The first match counts.
_CAUSES = (
    (
        ("certificate has expired",),
        "its certificate has expired, by this machine's clock ({now})",
        "renew-member {name}",
    ),
    (
        ("certificate is not yet valid",),
        "its certificate is not valid yet, by this machine's clock ({now})",
        CHECK_CLOCKS,
    ),
    (
        ("hostname verification", "is not in peer certificate"),
        "another service of this network answers at {address}, so it has moved",
        "service-moved",
    ),
    (
        ("certificate_verify_failed", "wrong_version_number", "ssl_error_ssl"),
        "what answers at {address} is not a service of this network",
        "service-moved",
    ),
    (
        ("dns resolution", "errors resolving", "address lookup failed"),
        "the host name in {address} cannot be resolved",
        "start-services",
    ),
    (
        ("connection refused",),
        "nothing listens at {address}, so it is stopped or has moved",
        NOT_LISTENING,
    ),
    (("no route to host", "unreachable"), "there is no route to {address}", "start-services"),
)
_HUNG_UP = ("socket closed", "end of tcp stream", "connection reset", "broken pipe")


def diagnose(details: str, endpoint: Endpoint, identity: Identity) -> Unavailable | None:
    text, now = details.lower(), datetime.now(UTC)
    words = {"name": endpoint.name, "address": endpoint.address, "now": f"{now:%Y-%m-%d %H:%M} UTC"}

    def failure(cause: str, remedy: str) -> Unavailable:
        message = f"{endpoint.name} did not answer: {cause.format(**words)}"
        return Unavailable(message, remedy.format(**words))

    for signs, cause, remedy in _CAUSES:
        if any(sign in text for sign in signs):
            return failure(cause, remedy)
    # A server that refuses a caller's certificate hangs up without saying why.
    if own_fault := _own_fault(identity, now):
        return failure(*own_fault)
    if "failed to connect" in text and any(sign in text for sign in _HUNG_UP):
        return failure(
            "it hung up while connecting, so it is stopping or it refuses the caller's "
            "certificate, as when the two clocks differ (this machine's says {now})",
            CHECK_CLOCKS,
        )
    return None


def _own_fault(identity: Identity, now: datetime) -> tuple[str, str] | None:
    from trustveil.network.certificates import validity

    (starts, ends), holder = validity(identity.certificate), identity.holder
    if now > ends:
        remedy = "renew-own" if holder.role in LOCAL_ROLES else f"renew-member {holder.name}"
        return (
            f"the certificate of {holder.name}, who is calling, expired on {ends:%Y-%m-%d}",
            "new-credential" if holder.role == Role.APPLICATION else remedy,
        )
    if now < starts:
        return "this machine's clock ({now}) is behind the caller's own certificate", CHECK_CLOCKS
    return None
