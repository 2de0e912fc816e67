"""Arranging peers into groups."""

from typing import Literal

import click

from trustveil.cli import output


@click.group()
def group() -> None:
    """Arrange peers into groups, as the admin."""


@group.command()
@click.option(
    "--by",
    type=click.Choice(["trust", "random"]),
    default="trust",
    show_default=True,
    help="trust needs `train --engine trust` on every peer first.",
)
def seed(by: Literal["trust", "random"]) -> None:
    """Deal the peers evenly among the groups that have a super-peer."""
    from trustveil.client.groups import seed_groups

    seeded = seed_groups(output.connected().session, by)
    records = [{"peer": peer, "group": name} for peer, name in seeded.items()]
    output.emit_records(records, ["peer", "group"])


SECTION = "Work with other organisations"
COMMANDS = [group]
REMEDIES = {
    "add-superpeer": "one joins with `join request --role superpeer` and `member add --group`",
    "share-and-train": "peers run `trustveil share grant`, then `trustveil train --engine trust`",
    "train-trust": "its operator runs `trustveil train --engine trust`",
}
