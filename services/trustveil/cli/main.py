"""The entry point: finds the commands, and turns failures into messages."""

import os
import pkgutil
import sys
from importlib import import_module
from itertools import groupby
from pathlib import Path

import click

from trustveil.cli import commands
from trustveil.errors import TrustveilError

_SECTIONS = (
    "Recommendations",
    "Tables",
    "Run a cluster",
    "Work with other organisations",
    "Back up and restore",
    "Measure on your own files",
)
_MODULES = [
    import_module(f"{commands.__name__}.{module.name}")
    for module in pkgutil.iter_modules(commands.__path__)
]


class _Sections(click.Group):
    """Lists the commands under their modules' sections, with the main jobs first."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        ordered = sorted(_MODULES, key=lambda module: _SECTIONS.index(module.SECTION))
        for section, modules in groupby(ordered, lambda module: module.SECTION):
            listed = [command for module in modules for command in module.COMMANDS]
            with formatter.section(section):
                formatter.write_dl([(c.name, c.get_short_help_str(200)) for c in listed])


def advice(error: TrustveilError) -> str:
    """The error's message, and the command or option that cures it."""
    key, *words = error.remedy.split(" ")
    for module in _MODULES:
        if cure := getattr(module, "REMEDIES", {}).get(key):
            return f"{error}; {cure.replace('{}', ' '.join(words))}"
    return str(error)


@click.group(
    cls=_Sections,
    commands=[command for module in _MODULES for command in module.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "-C",
    "folder",
    type=click.Path(path_type=Path),
    envvar="TRUSTVEIL_CLUSTER",
    metavar="DIR",
    help="A cluster's or member's folder, or a credential file. Also TRUSTVEIL_CLUSTER.",
)
@click.version_option(package_name="trustveil")
def trustveil(folder: Path | None) -> None:
    """Recommendations without pooling ratings, and one table at several trust levels.

    Start with `trustveil demo`.
    """


def main() -> None:
    # gRPC would print every failed handshake; Trustveil reports those that matter.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        trustveil(prog_name="trustveil")
    except TrustveilError as error:
        sys.exit(f"Error: {advice(error)}")
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}"
        )
