"""Commands that add, list, release and remove gateways, and that work their tunnels."""

import click

from palisade.cli import output, status_output
from palisade.cli.common import gateway_argument, json_option, open_services
from palisade.cli.prompts import passphrase


@click.group()
def gateway() -> None:
    """Add, list, release and remove gateways."""


@gateway.command("add")
@click.argument("name")
@click.argument("address", metavar="HOST[:PORT]")
@click.option("--user", required=True, help="The SNMPv3 user.")
@click.option("--auth", default="sha256", show_default=True, help="sha224 to sha512.")
@click.option("--priv", default="aes128", show_default=True, help="aes128, aes192 or aes256.")
@json_option
def gateway_add(name: str, address: str, user: str, auth: str, priv: str, as_json: bool) -> None:
    """Test the connection to a gateway, and store it.

    Passphrases come from PALISADE_AUTH_PASS and PALISADE_PRIV_PASS, or from a prompt.
    """
    from palisade.services import Login

    login = Login(
        user,
        passphrase("PALISADE_AUTH_PASS", "Authentication passphrase"),
        passphrase("PALISADE_PRIV_PASS", "Privacy passphrase"),
        *(protocol.lower().replace("-", "") for protocol in (auth, priv)),
    )
    with open_services() as services:
        info = services.add_gateway(name, address, login)
    if as_json:
        output.print_json(info)
    else:
        click.echo(f"Added {info.name} at {info.address} (engine ID {info.engine_id}).")


@gateway.command("list")
@json_option
def gateway_list(as_json: bool) -> None:
    """List the gateways, without asking them."""
    with open_services() as services:
        gateways = services.gateways()
    if as_json:
        output.print_json({"gateways": gateways})
    else:
        status_output.gateways(gateways)


@gateway.command("release")
@gateway_argument
def gateway_release(name: str) -> None:
    """Stop enforcing on a gateway. All its traffic passes, in clear."""
    with open_services() as services:
        services.release_gateway(name, output.progress)
    click.echo(f"Released {name}: it passes all traffic until the next apply that covers it.")


@gateway.command("remove")
@gateway_argument
def gateway_remove(name: str) -> None:
    """Forget a gateway and its SNMP keys. It keeps enforcing, unless it was released."""
    with open_services() as services:
        info = services.remove_gateway(name)
    click.echo(f"Removed {name}.")
    if info.revision is not None:
        output.note(f"warning: it was not released, so it still enforces revision {info.revision}.")


@click.command()
@click.argument("command", type=click.Choice(["initiate", "rekey", "clear"]))
@gateway_argument
@click.argument("which", metavar="PEER[/PROTECTION]")
def tunnel(command: str, name: str, which: str) -> None:
    """Start a gateway's tunnel to a peer, replace its SAs, or close them."""
    with open_services() as services:
        for title in services.tunnel_command(name, which, command):
            click.echo(f"Told {name} to {command} the tunnel {title}.")


COMMANDS = (gateway, tunnel)
