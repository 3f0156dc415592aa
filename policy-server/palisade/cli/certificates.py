"""Commands for certificates and CAs."""

import sys
from pathlib import Path

import click

from palisade.cli import output
from palisade.cli.common import gateway_names, json_option, open_services
from palisade.cli.keys import deploy, deploy_option, report_failures
from palisade.errors import PalisadeError, count, printable

_FILE = click.Path(path_type=Path, readable=False, allow_dash=True)


@click.group()
def certificate() -> None:
    """Look after gateways' certificates. A deployment issues those that it needs."""


@certificate.command("list")
@click.option("--all", "every", is_flag=True, help="Also those that have a successor.")
@json_option
def certificate_list(every: bool, as_json: bool) -> None:
    """Show when certificates expire. No gateway is asked."""
    with open_services() as services:
        found = services.keys.certificates.all()
    newest = {info.holder: info for info in reversed(found)}
    shown = [info for info in found if every or info.in_use or newest[info.holder] is info]
    if as_json:
        output.print_json({"certificates": shown})
        return
    if not shown:
        output.note("There are none. `auth: certificate` in a protection makes apply issue them.")
        return
    rows = [
        (
            info.holder,
            info.validity,
            "in use" if info.in_use else "not deployed yet" if info.waiting else "-",
            f"{info.expires_at:%Y-%m-%d}",
            info.serial,
            info.issuer,
        )
        for info in shown
    ]
    output.print_lines(output.table(("HOLDER", "STATE", "USE", "EXPIRES", "SERIAL", "CA"), rows))


@certificate.command()
@click.argument(
    "names", nargs=-1, required=True, metavar="GATEWAY...", shell_complete=gateway_names
)
@deploy_option
def renew(names: tuple[str, ...], later: bool) -> None:
    """Give gateways new keys and certificates from the built-in CA. Tunnels stay up."""
    with open_services() as services:
        outcomes = services.keys.certificates.renew(names)
        renewed = report_failures(outcomes)
        click.echo(f"Issued {count(renewed, 'certificate')}.")
        if renewed:
            deploy(services, later)
    sys.exit(0 if renewed == len(outcomes) else 1)


@certificate.command()
@click.argument("holder")
@click.option("--serial", help="Only this one, rather than all that the holder ever had.")
@deploy_option
def revoke(holder: str, serial: str | None, later: bool) -> None:
    """Revoke the certificates of a gateway or an external peer. Its tunnels end."""
    with open_services() as services:
        serials = services.keys.certificates.revoke(holder, serial)
        click.echo(f"Revoked {count(len(serials), 'certificate')} of {holder}.")
        deploy(services, later)


@certificate.command()
@click.argument("gateway", shell_complete=gateway_names)
def request(gateway: str) -> None:
    """Have a gateway make a key, and print its request for an outside CA."""
    with open_services() as services:
        click.echo(services.keys.certificates.request(gateway), nl=False)


@certificate.command("import")
@click.argument("gateway", shell_complete=gateway_names)
@click.argument("files", nargs=-1, required=True, type=_FILE, metavar="FILE...")
@deploy_option
def certificate_import(gateway: str, files: tuple[Path, ...], later: bool) -> None:
    """Take an outside CA's answer, and its chain up to the root."""
    sources = {str(file): _read(file) for file in files}
    with open_services() as services:
        serial = services.keys.certificates.import_chain(gateway, sources)
        click.echo(f"Imported the certificate {serial} for {gateway}.")
        deploy(services, later)


@certificate.command()
@click.argument("peer")
@click.argument("file", type=_FILE)
def sign(peer: str, file: Path) -> None:
    """Answer an external peer's request from the built-in CA."""
    content = _read(file)
    with open_services() as services:
        click.echo(services.keys.certificates.sign(peer, str(file), content), nl=False)


@click.group()
def ca() -> None:
    """Export the built-in CA's certificate and CRL, or import an outside CA's CRL."""


@ca.command()
@click.option("--crl", is_flag=True, help="Print its CRL instead.")
def export(crl: bool) -> None:
    """Print the built-in CA's certificate, for external peers."""
    with open_services() as services:
        certificates = services.keys.certificates
        click.echo(certificates.crl() if crl else certificates.authority(), nl=False)


@ca.command("import-crl")
@click.argument("file", type=_FILE)
@deploy_option
def import_crl(file: Path, later: bool) -> None:
    """Give the gateways an outside CA's CRL, in place of its last."""
    content = _read(file)
    with open_services() as services:
        entries = services.keys.certificates.import_crl(str(file), content)
        click.echo(f"Imported a CRL that revokes {count(entries, 'certificate')}.")
        deploy(services, later)


def _read(file: Path) -> bytes:
    from palisade.services.certificates.files import MAX_FILE

    try:
        with click.open_file(file, "rb") as stream:
            content: bytes = stream.read(MAX_FILE + 1)
    except OSError as error:
        raise PalisadeError(
            f"{printable(str(file))}: cannot read it: {error.strerror}.\nCheck the path."
        ) from None
    return content


COMMANDS = (certificate, ca)
