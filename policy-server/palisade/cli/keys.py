"""Commands for secrets and keys."""

import click

from palisade.cli import output
from palisade.cli.common import open_services
from palisade.cli.prompts import new_secret

_WEAK_SECRET = 20  # bytes


@click.group()
def secret() -> None:
    """Store secrets that a policy file can name."""


@secret.command("set")
@click.argument("name")
def secret_set(name: str) -> None:
    """Store a secret, from a prompt or from stdin. The next apply deploys it."""
    value = new_secret("Secret")
    with open_services() as services:
        services.set_secret(name, value)
    click.echo(f"Stored the secret {name}.")
    if len(value) < _WEAK_SECRET:
        output.note(f"warning: a key of fewer than {_WEAK_SECRET} characters can be guessed.")


COMMANDS = (secret,)
