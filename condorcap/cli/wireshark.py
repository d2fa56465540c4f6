"""`condorcap wireshark`: the plug-in that lets Wireshark and tshark decode CEDAR."""

from __future__ import annotations

import click

from condorcap.capture.wireshark_plugin import PLUGIN, install_plugin


@click.group("wireshark")
def command() -> None:
    """Find or install the Wireshark plug-in."""


@command.command()
def path() -> None:
    """Print the plug-in's location, for tshark -X lua_script:PATH."""
    click.echo(PLUGIN)


@command.command()
def install() -> None:
    """Copy the plug-in to your personal plug-in folder."""
    click.echo(f"Installed in {install_plugin()}. Restart Wireshark to load it.")
