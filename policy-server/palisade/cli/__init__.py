"""The `palisade` command.

Results go to stdout; progress, warnings and errors go to stderr. Each command imports what it
needs when it runs, so that `--help` and `check` start quickly.
"""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from palisade.cli import output
from palisade.errors import PalisadeError, PolicyError, count, listing, printable, quote

if TYPE_CHECKING:
    from palisade.services import Services

_CONSOLE_PORT = 8161
_WEAK_SECRET = 20  # bytes
_GC_THRESHOLDS = gc.get_threshold()

_file_argument = click.argument("file", type=click.Path(path_type=Path, readable=False))
_json_option = click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Print the result as JSON.",
    callback=lambda context, _option, value: context.meta.setdefault("json", value),
)


class _Palisade(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PalisadeError as error:
            output.failure(error, as_json=ctx.meta.get("json", False))
            ctx.exit(1)


@click.group(cls=_Palisade, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="palisade", message="palisade %(version)s")
def main() -> None:
    """One accept, drop and IPsec policy for a fleet of Linux gateways."""
    # A large policy is a million small objects with no cycles; seldom search them, and not at exit.
    gc.set_threshold(2_000_000)
    atexit.register(gc.freeze)


@contextmanager
def _services() -> Iterator["Services"]:
    from palisade.services import Services
    from palisade_db import DatabaseError

    def on_wait() -> None:
        output.note("Waiting for another change to finish...")

    try:
        with closing(Services.open(on_wait=on_wait)) as services:
            yield services
    except DatabaseError as error:
        raise PalisadeError(str(error)) from None


@main.group()
def gateway() -> None:
    """Add, list, release and remove gateways."""


@gateway.command("add")
@click.argument("name")
@click.argument("address", metavar="HOST[:PORT]")
@click.option("--user", required=True, help="The SNMPv3 user.")
@click.option("--auth", default="sha256", show_default=True, help="sha224 to sha512.")
@click.option("--priv", default="aes128", show_default=True, help="aes128, aes192 or aes256.")
@_json_option
def gateway_add(name: str, address: str, user: str, auth: str, priv: str, as_json: bool) -> None:
    """Test the connection to a gateway, and store it.

    Passphrases come from PALISADE_AUTH_PASS and PALISADE_PRIV_PASS, or from a prompt.
    """
    from palisade.services import Login

    login = Login(
        user,
        _passphrase("PALISADE_AUTH_PASS", "Authentication passphrase"),
        _passphrase("PALISADE_PRIV_PASS", "Privacy passphrase"),
        *(protocol.lower().replace("-", "") for protocol in (auth, priv)),
    )
    with _services() as services:
        info = services.add_gateway(name, address, login)
    if as_json:
        output.print_json(info)
    else:
        click.echo(f"Added {info.name} at {info.address} (engine ID {info.engine_id}).")


def _passphrase(variable: str, prompt: str) -> bytes:
    if variable in os.environ:
        return os.fsencode(os.environ[variable])
    if sys.stdin.isatty():
        return os.fsencode(click.prompt(prompt, hide_input=True, err=True))
    if line := sys.stdin.buffer.readline().rstrip(b"\r\n"):
        return line
    raise PalisadeError(f"no {prompt.lower()} was given.\nSet {variable}, or use a terminal.")


@gateway.command("list")
@_json_option
def gateway_list(as_json: bool) -> None:
    """List the gateways, without asking them."""
    with _services() as services:
        gateways = services.gateways()
    if as_json:
        output.print_json({"gateways": gateways})
    else:
        output.gateways(gateways)


@gateway.command("release")
@click.argument("name")
def gateway_release(name: str) -> None:
    """Stop enforcing on a gateway. All its traffic passes, in clear."""
    with _services() as services:
        services.release_gateway(name, output.progress)
    click.echo(f"Released {name}: it passes all traffic until the next apply that covers it.")


@gateway.command("remove")
@click.argument("name")
def gateway_remove(name: str) -> None:
    """Forget a gateway and its keys. It keeps enforcing, unless it was released."""
    with _services() as services:
        info = services.remove_gateway(name)
    click.echo(f"Removed {name}.")
    if info.revision is not None:
        output.note(f"warning: it was not released, so it still enforces revision {info.revision}.")


@main.group()
def secret() -> None:
    """Store secrets that a policy file can name."""


@secret.command("set")
@click.argument("name")
def secret_set(name: str) -> None:
    """Store a secret, from a prompt or from stdin. The next apply deploys it."""
    value = _new_secret("Secret")
    with _services() as services:
        services.set_secret(name, value)
    click.echo(f"Stored the secret {name}.")
    if len(value) < _WEAK_SECRET:
        output.note(f"warning: a key of fewer than {_WEAK_SECRET} characters can be guessed.")


def _new_secret(prompt: str) -> bytes:
    from palisade.services.keys import MAX_SECRET

    if sys.stdin.isatty():
        typed = click.prompt(prompt, hide_input=True, confirmation_prompt=True, err=True)
        return os.fsencode(typed)
    return sys.stdin.buffer.read(2 * MAX_SECRET).removesuffix(b"\n").removesuffix(b"\r")


@main.group("user")
def user_group() -> None:
    """Look after the console's accounts."""


@user_group.command("password")
@click.argument("name")
def user_password(name: str) -> None:
    """Replace an account's password, from a prompt or from stdin."""
    from palisade_console.accounts import AccountError, Accounts, normal_name

    name = normal_name(name)
    with _services() as services:
        accounts = Accounts(services.database)
        known = accounts.names()
        if name not in known:
            mend = f"Name {listing(map(quote, known), 'or')}." if known else "Run `palisade serve`."
            raise PalisadeError(f"no account is named {quote(name)}.\n{mend}")
        try:
            accounts.set_password(name, _new_secret("New password").decode())
        except UnicodeDecodeError:
            raise PalisadeError("the password is not text.\nGive it in UTF-8.") from None
        except AccountError as error:
            raise PalisadeError(f"the password was not changed.\n{error}") from None
    click.echo(f"Changed the password of {name}. Restart `palisade serve` to end open sessions.")


@main.command()
@_file_argument
@_json_option
def check(file: Path, as_json: bool) -> None:
    """Validate a policy file and run its tests. Needs no gateway and no store."""
    from palisade.policy import checks, reader

    policy = reader.load(file)
    if failures := checks.failed_tests(policy):
        raise PolicyError(failures)
    warnings = checks.warnings(policy)
    totals = {
        "gateways": len(policy.covered),
        "rules": sum(len(each.rules) for each in policy.policies),
        "tests": len(policy.tests),
    }
    if as_json:
        output.print_json({"ok": True, **totals, "errors": [], "warnings": warnings})
    else:
        output.warnings(warnings)
        click.echo(
            f"{policy.name}: {count(totals['rules'], 'rule')} for "
            f"{count(totals['gateways'], 'gateway')}; {count(totals['tests'], 'test')} passed."
        )


@main.command()
@_file_argument
@_json_option
def plan(file: Path, as_json: bool) -> None:
    """Show what applying a policy file would change."""
    from palisade.policy import reader

    policy = reader.load(file)
    with _services() as services:
        report = services.plan(policy, output.progress)
    output.deployment(report, as_json=as_json)
    sys.exit(0 if report.ok else 1)


@main.command()
@_file_argument
@click.option("--yes", "-y", is_flag=True, help="Do not show the plan and ask first.")
@_json_option
def apply(file: Path, yes: bool, as_json: bool) -> None:
    """Store a revision and deploy it. Exits 0 only when every gateway enforces it."""
    from palisade.policy import reader

    policy = reader.load(file)
    asked = False
    with _services() as services:
        if not yes:
            planned = services.plan(policy, output.progress)
            asked = any(change.rows or change.error for change in planned.gateways)
            if asked:
                output.proposal(planned)
                _confirm()
        report = services.apply(policy, output.progress)
    output.deployment(report, as_json=as_json, warn=not asked)
    sys.exit(0 if report.ok else 1)


def _confirm() -> None:
    click.echo("Apply this? [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        click.echo(err=True)
    if answer.strip().lower() not in ("y", "yes"):
        raise PalisadeError('nothing was applied.\nAnswer "y", or give --yes.')


@main.command()
@click.argument("names", nargs=-1, metavar="[GATEWAY]...")
@_json_option
def status(names: tuple[str, ...], as_json: bool) -> None:
    """Ask the gateways how they are. Name some to see their rules and exemptions too."""
    with _services() as services:
        statuses = services.statuses(names or None, rules=as_json or bool(names))
    if as_json:
        output.print_json({"gateways": statuses})
    else:
        output.statuses(statuses, in_full=bool(names))


@main.command()
def export() -> None:
    """Print the policy file of the latest revision."""
    with _services() as services:
        source = services.export()
    if source is None:
        output.note("No policy has been applied yet, so this one is empty.")
    click.echo((source or "version: 1\n").encode(), nl=False)


@main.command()
@click.option(
    "--listen",
    metavar="HOST:PORT",
    default=f"127.0.0.1:{_CONSOLE_PORT}",
    show_default=True,
    help="Where the console listens.",
)
def serve(listen: str) -> None:
    """Serve the console."""
    import palisade_console
    from palisade.services.gateways import parse_endpoint

    host, port = parse_endpoint(listen, _CONSOLE_PORT)
    gc.set_threshold(*_GC_THRESHOLDS)  # a server does make cycles, and runs for months
    with _services() as services:
        try:
            palisade_console.serve(services, host, port)
        except OSError as error:
            raise PalisadeError(
                f"cannot listen on {printable(listen)}: {error.strerror}.\n"
                "Choose another address with --listen."
            ) from None
