"""Commands that translate other tools' files."""

import click

COMMANDS: tuple[click.Command, ...] = ()
