"""Writes the reference pages from the code. `make docs` runs it; with --check it only compares."""

import json
import sys
from pathlib import Path

import click

from trustveil.cli.main import trustveil
from trustveil.formats.options import ReadOptions
from trustveil.network.config import HttpConfig, ServiceConfig
from trustveil.recommend.settings import Settings

NOTICE = "<!-- Written by `make docs`; change the code, not this page. -->"
CLI_INTRODUCTION = """\
`-C DIR`, or `TRUSTVEIL_CLUSTER`, names a cluster's or member's folder or a credential file; the
default is the current folder. Results go to standard output or `--out`, and progress and messages
to standard error. A list is a table on a terminal and CSV in a pipe. A failure exits with 1, and
wrong usage with 2. "File options" are those that say how to read a file; see [files](files.md)."""
SETTINGS_INTRODUCTION = """\
Each service reads its `services/NAME/config.toml` when it starts. A peer's file also holds the
settings below `[service]` on this page, which are also what `init --config` and the lab's
`--config` read. `preset` is `"standard"` or `"paper"`, and any key overrides it. An unknown key is
an error.

```toml
preset = "standard"

[model]
epsilon = 4

[service]
listen = "[::]:7000"
```"""
HTTP_INTRODUCTION = "The HTTP service reads this table from the folder's `http/config.toml`."


def commands(group, words):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, [*words, name])
        else:
            yield " ".join([*words, name]), command


def cli_page():
    lines = ["# Command reference", NOTICE, CLI_INTRODUCTION]
    for name, command in commands(trustveil, []):
        context = click.Context(command)
        usage = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
        options = [param for param in command.params if isinstance(param, click.Option)]
        reads = [o for o in options if o.name in ReadOptions.__dataclass_fields__]
        text = " ".join(command.help.split()) + (" Takes file options." if reads else "")
        lines += [f"### `{' '.join([name, *usage])}`", text]
        records = [o.get_help_record(context) for o in options if o not in reads and not o.hidden]
        if records:
            lines.append("\n".join(f"- `{flag}` {said}".rstrip() for flag, said in records))
    return lines


def settings_page():
    lines = ["# Configuration reference", NOTICE, SETTINGS_INTRODUCTION]
    standard, paper = (
        Settings(preset=name).model_dump(mode="json") for name in ("standard", "paper")
    )
    lines += ["## `[service]`", defaults_table(ServiceConfig)]
    for section in list(Settings.model_fields)[1:]:
        rows = ["| Key | `standard` | `paper` | Meaning |", "|---|---|---|---|"]
        for key, field in Settings.model_fields[section].annotation.model_fields.items():
            values = " | ".join(shown(preset[section][key]) for preset in (standard, paper))
            rows.append(f"| `{key}` | {values} | {field.description} |")
        lines += [f"## `[{section}]`", "\n".join(rows)]
    return [*lines, "## `[http]`", HTTP_INTRODUCTION, defaults_table(HttpConfig)]


def defaults_table(config):
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, field in config.model_fields.items():
        default = "" if field.is_required() else shown(field.default)
        rows.append(f"| `{key}` | {default} | {field.description} |")
    return "\n".join(rows)


def shown(value):
    return "unset" if value is None else f"`{json.dumps(value, default=str)}`"


def main():
    for name, page in (("cli.md", cli_page), ("configuration.md", settings_page)):
        path, text = Path(__file__).parent / "reference" / name, "\n\n".join(page()) + "\n"
        if "--check" not in sys.argv:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"docs/reference/{name} is out of date; run `make docs`")


main()
