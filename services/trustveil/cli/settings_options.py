"""The options that choose the disguise's and the engines' settings."""

from pathlib import Path
from typing import Any

import click

from trustveil.cli.output import existing_file
from trustveil.recommend.engines import DEFAULT_ENGINE, ENGINES

engine_option = click.option(
    "--engine",
    type=click.Choice(list(ENGINES)),
    default=DEFAULT_ENGINE,
    show_default=True,
)
preset_option = click.option(
    "--preset", type=click.Choice(["standard", "paper"]), help="[default: standard]"
)
epsilon_option = click.option(
    "--epsilon",
    type=float,
    help="The privacy loss of a user's whole life in the model.  [default: 8]",
)
config_option = click.option(
    "--config", type=existing_file, help="Settings in TOML, such as `tune` writes."
)


def chosen_settings(
    config: Path | None, preset: str | None, epsilon: float | None
) -> dict[str, Any]:
    """The keys of the file, which is checked, overridden by the options."""
    from trustveil.formats.text import read_toml
    from trustveil.recommend.settings import Settings

    settings = read_toml(config) if config else {}
    Settings.parse(settings, str(config))
    if preset:
        settings["preset"] = preset
    if epsilon is not None:
        settings["model"] = settings.get("model", {}) | {"epsilon": epsilon}
    return settings
