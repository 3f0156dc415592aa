"""Commands for the console's users, and for the API's tokens."""

from datetime import datetime

import click

from palisade.cli import output
from palisade.cli.common import json_option, open_services
from palisade.cli.prompts import new_secret
from palisade.errors import PalisadeError

_ROLES = click.Choice(["viewer", "editor", "administrator"], case_sensitive=False)


@click.group("user")
def user_group() -> None:
    """Look after the console's users."""


@user_group.command("list")
@json_option
def user_list(as_json: bool) -> None:
    """Show the users."""
    with open_services() as services:
        users = services.access.users.all()
    if as_json:
        output.print_json(users)
        return
    rows = [(u.name, u.role, u.provider or "password", _day(u.signed_in_at)) for u in users]
    output.print_lines(output.table(("USER", "ROLE", "SIGNS IN WITH", "LAST SIGN-IN"), rows))


@user_group.command("add")
@click.argument("name")
@click.option("--role", type=_ROLES, default="viewer", show_default=True)
def user_add(name: str, role: str) -> None:
    """Add a user, with a password from a prompt or from stdin."""
    from palisade.services.access import Role

    with open_services() as services:
        user = services.access.users.add(name, Role(role), _new_password())
    click.echo(f"Added {user.name} as {user.role}.")


@user_group.command("role")
@click.argument("name")
@click.argument("role", type=_ROLES)
def user_role(name: str, role: str) -> None:
    """Change what a user may do."""
    from palisade.services.access import Role

    with open_services() as services:
        user = services.access.users.set_role(name, Role(role))
    click.echo(f"The role of {user.name} is {user.role}.")


@user_group.command("password")
@click.argument("name")
def user_password(name: str) -> None:
    """Replace a user's password, from a prompt or from stdin."""
    with open_services() as services:
        users = services.access.users
        user = users.set_password(users.get(name).name, _new_password())
    click.echo(f"Changed the password of {user.name}, and ended their sessions.")


@user_group.command("remove")
@click.argument("name")
def user_remove(name: str) -> None:
    """Remove a user, with their sessions and tokens."""
    with open_services() as services:
        user = services.access.users.remove(name)
    click.echo(f"Removed {user.name}.")


@click.group("token")
def token_group() -> None:
    """Look after the API's tokens."""


@token_group.command("list")
@json_option
def token_list(as_json: bool) -> None:
    """Show the tokens, without their secrets."""
    with open_services() as services:
        tokens = services.access.tokens.all()
    if as_json:
        output.print_json(tokens)
        return
    header = "ID", "NAME", "USER", "SCOPES", "STATE", "EXPIRES", "LAST USE"
    rows = [
        (t.id, t.name, t.owner, ",".join(t.scopes), t.state, _day(t.expires_at), _day(t.used_at))
        for t in tokens
    ]
    output.print_lines(output.table(header, rows))


@token_group.command("create")
@click.argument("name")
@click.option("--user", required=True, help="Whose it is. It can do no more than they can.")
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    default=["read"],
    show_default=True,
    help="metrics, read, draft, deploy, gateways, keys or access; repeatable.",
)
@click.option("--days", default=90, show_default=True, help="How long it lasts.")
def token_create(name: str, user: str, scopes: tuple[str, ...], days: int) -> None:
    """Make a token, and print it this once."""
    with open_services() as services:
        new = services.access.tokens.create(user, name, scopes, days)
    output.note(f"Token {new.token.id} lasts until {_day(new.token.expires_at)}. Copy it now:")
    click.echo(new.secret)


@token_group.command("revoke")
@click.argument("token_id", metavar="ID")
def token_revoke(token_id: str) -> None:
    """Stop a token from working."""
    with open_services() as services:
        token = services.access.tokens.revoke(token_id)
    click.echo(f"Revoked {token.name}, of {token.owner}.")


def _new_password() -> str:
    try:
        return new_secret("New password").decode()
    except UnicodeDecodeError:
        raise PalisadeError("the password is not text.\nGive it in UTF-8.") from None


def _day(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d}" if moment else "never"


COMMANDS = (token_group, user_group)
