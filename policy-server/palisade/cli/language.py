"""Commands that describe the policy file to others: editors, and the owners of external peers."""

import json
from pathlib import Path

import click

from palisade.cli import output
from palisade.cli.common import file_argument, json_option
from palisade.errors import PalisadeError


@click.command()
def schema() -> None:
    """Print the JSON Schema of the policy file."""
    from palisade.policy.vocabulary import json_schema

    click.echo(json.dumps(json_schema(), indent=2))


@click.command("peer-sheet")
@file_argument
@click.argument("peer")
@click.option("--swanctl", is_flag=True, help="Print a swanctl.conf for strongSwan.")
@json_option
def peer_sheet(file: Path, peer: str, swanctl: bool, as_json: bool) -> None:
    """Print the settings that an external peer needs. The key is not among them."""
    from palisade.policy import reader
    from palisade.sheet import sheets

    found = sheets(reader.load(file), peer)
    if as_json:
        output.print_json({"sheets": found})
    elif swanctl:
        if not all(sheet.swanctl for sheet in found):
            raise PalisadeError("strongSwan takes no static keys.\nLeave --swanctl out.")
        click.echo("\n".join(sheet.swanctl or "" for sheet in found), nl=False)
    else:
        for sheet in found:
            width = max(len(each.label) for each in sheet.settings)
            lines = (f"  {each.label:{width}}  {each.value}\n" for each in sheet.settings)
            click.echo(f"{sheet.title}\n\n{''.join(lines)}")


COMMANDS = (schema, peer_sheet)
