"""Commands for the console's accounts."""

import click

from palisade.cli.common import open_services
from palisade.cli.prompts import new_secret
from palisade.errors import PalisadeError, listing, quote


@click.group("user")
def user_group() -> None:
    """Look after the console's accounts."""


@user_group.command("password")
@click.argument("name")
def user_password(name: str) -> None:
    """Replace an account's password, from a prompt or from stdin."""
    from palisade_console.accounts import AccountError, Accounts, normal_name

    name = normal_name(name)
    with open_services() as services:
        accounts = Accounts(services.database)
        known = accounts.names()
        if name not in known:
            mend = f"Name {listing(map(quote, known), 'or')}." if known else "Run `palisade serve`."
            raise PalisadeError(f"no account is named {quote(name)}.\n{mend}")
        try:
            accounts.set_password(name, new_secret("New password").decode())
        except UnicodeDecodeError:
            raise PalisadeError("the password is not text.\nGive it in UTF-8.") from None
        except AccountError as error:
            raise PalisadeError(f"the password was not changed.\n{error}") from None
    click.echo(f"Changed the password of {name}. Restart `palisade serve` to end open sessions.")


COMMANDS = (user_group,)
