"""Members, the catalogue and credentials."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trustveil.cli import output
from trustveil.cli.file_options import attribute_option, items_options, scale_option
from trustveil.cli.output import existing_file, folder_path, new_file, say
from trustveil.formats.options import ReadOptions

if TYPE_CHECKING:
    from trustveil.arrays.rows import Scale
    from trustveil.client.administration import Administration
    from trustveil.network.membership import Membership


def _days(default: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--days",
        "lifetime",
        type=click.IntRange(1, 3650),
        callback=lambda context, option, days: days and timedelta(days=days),
        help=f"End it after this many days. By default {default}.",
    )


_member_days = _days("it renews by itself")
_group = click.option("--group", help="The peer group of a peer or super-peer.")


@click.group()
def join() -> None:
    """Join a network that someone else runs."""


@join.command()
@click.argument("folder", metavar="DIR", type=folder_path)
@click.option("--name", required=True, help="The name that others will know you by.")
@click.option(
    "--role",
    type=click.Choice(["peer", "superpeer", "owner", "recipient", "dashboard"]),
    required=True,
)
@click.option("--address", metavar="HOST:PORT", help="Where others dial; by default on loopback.")
@click.option("--listen", metavar="HOST:PORT", help="Where to listen, if not on that port.")
@click.option("--out", type=new_file, help="By default DIR/NAME.request.")
def request(
    folder: Path, name: str, role: str, address: str | None, listen: str | None, out: Path | None
) -> None:
    """Make keys in DIR, and a request to send to the admin. Prints the request's path."""
    from trustveil.network.membership import Membership
    from trustveil.network.ports import free_address
    from trustveil.network.roster import Role

    if role == Role.RECIPIENT:
        address = None
    elif address is None:
        address = free_address()
        say(f"With no --address, {name} can be reached on this machine only, at {address}.")
    if Membership(folder).holds_authority():
        say(f"{folder} is a network of its own. To join another one, name a new folder instead.")
    made = Membership(folder).request(name, Role(role), address, listen)
    out = out or folder / f"{name}.request"
    made.save(out)
    click.echo(out)
    say("Send that file to the admin; it holds no secret. Then run `join accept` on their invite.")


@join.command()
@click.argument("invite", type=existing_file)
def accept(invite: Path) -> None:
    """Take the admin's invite, or a renewed certificate. Nothing needs a restart."""
    from trustveil.network.authority import Invite

    received = Invite.from_json(invite.read_bytes(), invite)
    holder = _folder().accept(received)
    say(f"{holder.name} is certified as {holder.role} until {holder.expires:%Y-%m-%d}.")
    _say_fingerprint(received.network_ca)


@click.group()
def member() -> None:
    """Admit, list, change, renew and revoke the network's members."""


@member.command("add")
@click.argument("request_file", metavar="REQUEST", type=existing_file)
@_group
@click.option("--trainer", is_flag=True, help="May start trainings, as the first peer always may.")
@_member_days
@click.option("--out", type=new_file, required=True, help="The invite, to send back.")
def add_member(
    request_file: Path, group: str | None, trainer: bool, lifetime: timedelta | None, out: Path
) -> None:
    """Admit the sender of a request, by default to the smallest group."""
    from trustveil.formats.writing import require_folder
    from trustveil.network.authority import JoinRequest

    require_folder(out)
    asked = JoinRequest.from_json(request_file.read_bytes(), request_file)
    admin = _administration()
    invite = admin.add_member(asked, group, trainer, lifetime)
    invite.save(out)
    say(f"Admitted {asked.name} as {asked.role}. Send back {out}; it holds no secret.")
    _say_fingerprint(invite.network_ca)
    _say_unreached(admin)


@member.command("list")
@output.json_option
def list_members(as_json: bool) -> None:
    """Show the roster."""
    roster = _folder().directory().roster
    members = [entry.model_dump(mode="json", exclude={"agreement_key"}) for entry in roster.entries]
    if as_json:
        output.emit_json({"members": members, "revoked": sorted(roster.revoked)})
    else:
        output.emit_records(members, ["name", "role", "group", "address", "trainer", "expires"])


@member.command()
@click.argument("name")
@_group
@click.option("--address", metavar="HOST:PORT", help="Where others dial it from now on.")
@click.option("--trainer/--no-trainer", default=None, help="Whether it may start trainings.")
def change(name: str, group: str | None, address: str | None, trainer: bool | None) -> None:
    """Move a member to another group or address, or make it a trainer."""
    admin = _administration()
    admin.change(name, group, address, trainer)
    say(f"Changed {name}.")
    if address and not _folder().holds(name):
        say(f"Run `member renew {name}` too, so that its own folder learns of the address.")
    _say_unreached(admin)


@member.command()
@click.argument("name")
@_member_days
@click.option("--out", type=new_file, help="The invite; needless if the member's keys are here.")
def renew(name: str, lifetime: timedelta | None, out: Path | None) -> None:
    """Give a member a new certificate for the same key."""
    admin = _administration()
    invite = admin.renew(name, lifetime)
    if out is None and _folder().holds(name):
        say(f"Renewed {name}.")
    else:
        out = out or Path(f"{name}.invite")
        invite.save(out)
        say(f"Wrote {out}. If {name} was not reached or runs 0.1.0, it needs `join accept` on it.")
    _say_unreached(admin)


@member.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Shut a member out for good."""
    admin = _administration()
    admin.revoke(name)
    say(f"Revoked {name}.")
    _say_unreached(admin)


@click.group()
def catalogue() -> None:
    """Extend or list the catalogue of items, or declare it public."""


@catalogue.command("add")
@click.argument("file", type=existing_file, required=False)
@attribute_option
@scale_option
@items_options
def add_items(
    file: Path | None, attributes: tuple[str, ...], scale: "Scale | None", options: ReadOptions
) -> None:
    """Publish a file's items (id, and optionally title and popularity), or widen the scale."""
    from trustveil.formats.catalogue import read_items

    if not file and (attributes or not scale):
        raise click.UsageError("give a FILE of items, or --scale alone")
    admin = _administration()
    if file:
        items = read_items(file, options, attributes)
        say(str(items.summary))
        popularity = None if items.popularity is None else items.popularity.tolist()
        extended = admin.add_items(items.ids, items.titles, popularity, scale, items.attributes)
    else:
        extended = admin.add_items([], scale=scale)
    say(f"The catalogue lists {len(extended):,} items, rated {extended.scale}.")
    _say_unreached(admin)


@catalogue.command()
def declare_public() -> None:
    """Say that other organisations may see every item in the catalogue, so that they can join."""
    admin = _administration()
    say(f"The catalogue's {len(admin.declare_public()):,} items are public. Others may join now.")


@catalogue.command("list")
@output.out_option
def list_items(out: Path | None) -> None:
    """Show the catalogue."""
    import pyarrow as pa

    directory = _folder().directory()
    listed = directory.catalogue
    columns: dict[str, Any] = {"item": listed.items, "title": listed.titles}
    if listed.popularity is not None:
        columns["popularity"] = listed.popularity
    for name, values in listed.attributes.items():
        columns[f"{name} (attribute)" if name in columns else name] = list(map("|".join, values))
    output.emit(pa.table(columns), out)
    if not directory.keeps_catalogue:
        say("Recipients and data owners are given no catalogue.")


@click.command()
@click.argument("name", required=False)
@click.option("--out", type=new_file, help="The file to write, with the URL and the token.")
@click.option(
    "--scope",
    type=click.Choice(["recommend", "write", "admin"]),
    default="write",
    show_default=True,
    help="recommend asks for lists; write also records and erases; admin also reads users.",
)
@_days("it lasts ten years, or until it is revoked")
@click.option("--url", envvar="TRUSTVEIL_URL", help="The HTTP service's, as callers reach it.")
@click.option("--revoke", "revoking", is_flag=True, help="Refuse every credential of this name.")
@click.option("--list", "listing", is_flag=True, help="Show the credentials issued so far.")
@output.json_option
def credential(
    name: str | None,
    out: Path | None,
    scope: str,
    lifetime: timedelta | None,
    url: str | None,
    revoking: bool,
    listing: bool,
    as_json: bool,
) -> None:
    """Let your own application call your peers, over HTTP or through the Python client."""
    if bool(out) + revoking + listing != 1 or not (name or listing):
        raise click.UsageError("give NAME --out FILE, NAME --revoke, or --list")
    operations = output.connected().operations
    if name and out:
        if not out.parent.is_dir():
            raise click.UsageError(f"there is no folder {out.parent}")
        operations.issue_credential(name, lifetime, scope=scope, url=url).save(out)
        say(f"Wrote {out}, with the scope {scope}. It holds a key and a token: keep it secret.")
    elif name and revoking:
        operations.revoke_credential(name)
        say(f"Revoked {name}.")
    else:
        issued = (entry for entry in operations.list_credentials() if name in (None, entry.name))
        records = [entry.model_dump(mode="json") for entry in issued]
        if as_json:
            output.emit_json({"credentials": records})
        else:
            output.emit_records(records, ["name", "scope", "expires", "revoked", "token_sha256"])


def _folder() -> "Membership":
    from trustveil.network.membership import Membership

    return Membership(output.cluster_folder())


def _administration() -> "Administration":
    return output.connected().admin


def _say_fingerprint(network_ca: str) -> None:
    from trustveil.network.certificates import fingerprint

    say(f"Compare the network's fingerprint over another channel: {fingerprint(network_ca)}")


def _say_unreached(admin: "Administration") -> None:
    for contact in admin.contacts:
        if contact.problem:
            say(f"{contact.problem}. It learns of the change from any member that has it.")


SECTION = "Work with other organisations"
COMMANDS = [join, member, catalogue, credential]
REMEDIES = {
    "other-network": "a folder is in one network, so run `join request` with a new folder under "
    "a new name, and import your data there",
    "list-members": "see `trustveil member list`",
    "other-name": "ask for a request under another name, or use `trustveil member renew {}`",
    "renew-member": "the admin runs `trustveil member renew {}`",
    "declare-public": "if they may be seen, run `trustveil catalogue declare-public`",
    "deliver-change": "once that is mended, `trustveil renew` delivers it",
    "new-credential": "the operator makes a new one with `trustveil credential`",
    "wider-scope": "the operator makes one with `trustveil credential --scope {}`",
    "repeat-revocation": "`trustveil up` starts and tells them",
    "name-recipient": "name one with --as, or first grant them a table or let them join",
    "give-scale": "give --scale LOW..HIGH",
}
