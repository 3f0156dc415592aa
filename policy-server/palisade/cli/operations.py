"""Commands for keeping an installation well: doctor, backup, restore and completion."""

import os
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from palisade.cli import output
from palisade.cli.common import (
    explained,
    file_argument,
    gateway_argument,
    json_option,
    open_services,
    open_store,
    refuse_remote,
)
from palisade.errors import count, printable


@click.command()
@gateway_argument
@json_option
@click.pass_context
def doctor(context: click.Context, name: str, as_json: bool) -> None:
    """Name what is wrong with a gateway. Changes nothing."""
    with open_services() as services:
        examination = services.examine(name)
    if as_json:
        output.print_json({"ok": examination.ok, **output.plain(examination)})
    else:
        for check in examination.checks:
            click.echo(f"{check.health:<8} {check.subject:<13} {check.finding}")
            if check.mend:
                click.echo(f"{'':<22} {check.mend}")
    context.exit(0 if examination.ok else 1)


@click.command()
@file_argument
def backup(file: Path) -> None:
    """Copy the store to a new file, while it is in use. Its key is not in the copy."""
    from palisade.services import backups
    from palisade.services.location import Location

    with open_store() as services:
        rows = backups.back_up(services.audit, file)
    location = Location.of(os.environ)
    click.echo(f"Wrote {count(rows, 'row')} to {printable(str(file))}.")
    key = "PALISADE_STORE_KEY" if location.key else printable(str(location.key_file))
    output.note(f"To restore it you also need the present {key}. Keep that in another place.")


@click.command()
@file_argument
def restore(file: Path) -> None:
    """Fill an empty store from a backup, in SQLite or PostgreSQL. Put its key in place first."""
    from palisade.services import backups, local_user
    from palisade.services.location import Location

    refuse_remote()
    with explained():
        rows = backups.restore(Location.of(os.environ), file, local_user())
    click.echo(f"Restored {count(rows, 'row')}.")
    output.note("`palisade status` shows the gateways that have changed since the backup.")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and gateways' names in a shell."""
    completer = get_completion_class(shell)
    assert completer
    click.echo(
        completer(context.find_root().command, {}, "palisade", "_PALISADE_COMPLETE").source()
    )


COMMANDS = (backup, completion, doctor, restore)
