"""Commands for secrets and keys."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from palisade.cli import deployment_output, output
from palisade.cli.common import (
    AnyServices,
    gateways_argument,
    json_option,
    open_services,
    open_store,
)
from palisade.cli.prompts import new_secret, passphrase
from palisade.errors import count, quote

if TYPE_CHECKING:
    from palisade.services.key_care import RevealedKey
    from palisade.services.reports import KeyOutcome

_WEAK_SECRET = 20  # bytes

deploy_option = click.option(
    "--no-deploy", "later", is_flag=True, help="Leave the change to the next deployment."
)
_all_option = click.option("--all", "every", is_flag=True, help="Every gateway.")


def deploy(services: AnyServices, later: bool) -> None:
    """Carry a change of keys to the gateways, and exit with 1 unless all of them have it."""
    if later or not (report := services.deploy_keys(output.progress)).gateways:
        output.note("The next `palisade apply` deploys this.")
        return
    deployment_output.deployment(report, as_json=False)
    if not report.ok:
        sys.exit(1)


def report_failures(outcomes: Sequence[KeyOutcome]) -> int:
    """Returns how many gateways did not fail."""
    for outcome in outcomes:
        if outcome.error:
            output.note(f"error: gateway {quote(outcome.gateway)}: {outcome.error}")
    return sum(outcome.error is None for outcome in outcomes)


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


@click.group()
def key() -> None:
    """Rotate keys, or reveal those made for an external peer."""


@key.command()
@gateways_argument
@_all_option
@click.option("--peer", help="An external peer. It must then be given its new keys.")
@deploy_option
def rotate(names: tuple[str, ...], every: bool, peer: str | None, later: bool) -> None:
    """Give the tunnels between these gateways and others new keys. Negotiated ones stay up."""
    if bool(names) + every + (peer is not None) != 1:
        raise click.UsageError("Name gateways, or give one of --all and --peer.")
    with open_services() as services:
        keys = services.keys
        total = keys.rotate_tunnels(names or None) if peer is None else keys.rotate_peer(peer)
        click.echo(f"Rotated {count(total, 'key')}.")
        if peer:
            output.note(f"Give {peer} what `palisade key reveal` prints for it.")
        if total:
            deploy(services, later)


@key.command("rotate-snmp")
@gateways_argument
@_all_option
@click.option(
    "--passphrases",
    "ask",
    is_flag=True,
    help="Take them from a prompt, or PALISADE_AUTH_PASS and PALISADE_PRIV_PASS.",
)
def rotate_snmp(names: tuple[str, ...], every: bool, ask: bool) -> None:
    """Change gateways' SNMP keys, by default to random ones that only the store has."""
    if bool(names) == every:
        raise click.UsageError("Name gateways, or give --all.")
    passphrases = None
    if ask:
        passphrases = (
            passphrase("PALISADE_AUTH_PASS", "New authentication passphrase"),
            passphrase("PALISADE_PRIV_PASS", "New privacy passphrase"),
        )
    with open_services() as services:
        outcomes = services.keys.rotate_snmp(names or None, passphrases)
    changed = report_failures(outcomes)
    click.echo(f"Changed the SNMP keys of {changed:,} of {count(len(outcomes), 'gateway')}.")
    sys.exit(0 if changed == len(outcomes) else 1)


@key.command("rotate-store")
def rotate_store() -> None:
    """Put the store's secrets under a new key: a random one, or PALISADE_NEW_STORE_KEY."""
    with open_store() as services:
        total = services.keys.rotate_store_key(os.environ.get("PALISADE_NEW_STORE_KEY"))
    click.echo(f"Encrypted {count(total, 'secret')} with the new key.")
    if os.environ.get("PALISADE_STORE_KEY"):
        output.note("Set PALISADE_STORE_KEY to it, and restart `serve` and every `worker`.")
    else:
        output.note("Back up the new store.key. Older backups of the database need the former one.")


@key.command()
@click.argument("peer")
@json_option
def reveal(peer: str, as_json: bool) -> None:
    """Print the keys that were made for an external peer. The audit log records this."""
    with open_services() as services:
        keys = services.keys.reveal(peer)
    if as_json:
        output.print_json({"keys": keys})
    else:
        output.print_lines(line for each in keys for line in _revealed(each))


def _revealed(key: RevealedKey) -> Iterator[str]:
    yield f"Tunnel to {key.gateway} with {key.protection}"
    if key.pre_shared_key:
        yield f"  pre-shared key, as text: {key.pre_shared_key}"
    for sa in key.sas:
        yield f"  {sa.protocol} from {sa.sender} to {sa.receiver}, SPI {sa.spi:#010x}"
        for kind, value in ("cipher", sa.cipher_key), ("integrity", sa.integrity_key):
            if value:
                yield f"    {kind} key: 0x{value}"


COMMANDS = (secret, key)
