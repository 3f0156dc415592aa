"""The command that runs the server."""

import gc
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path

import click

from palisade.cli import logs
from palisade.cli.common import GC_THRESHOLDS, open_store

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
_CONSOLE_PORT = 8161
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option(
    "--listen",
    metavar="HOST:PORT",
    default=f"127.0.0.1:{_CONSOLE_PORT}",
    show_default=True,
    help="Where the console listens.",
)
@click.option("--tls-certificate", type=_FILE, help="Serve HTTPS with this chain, in PEM.")
@click.option("--tls-key", type=_FILE, help="Its key, unless the same file holds it.")
@click.option(
    "--trusted-proxy",
    "proxies",
    metavar="CIDR",
    type=ip_network,
    multiple=True,
    default=["127.0.0.1", "::1"],
    show_default=True,
    help="Believe X-Forwarded-For and X-Forwarded-Proto from here; repeatable.",
)
@logs.format_option
def serve(
    listen: str,
    tls_certificate: Path | None,
    tls_key: Path | None,
    proxies: tuple[IPv4Network | IPv6Network, ...],
    log_format: str,
) -> None:
    """Serve the console, watch the gateways, and keep them on their revision."""
    import palisade_console
    from palisade.services.gateways import parse_endpoint

    if tls_key and not tls_certificate:
        raise click.UsageError("--tls-key needs --tls-certificate.")
    tls = (tls_certificate, tls_key or tls_certificate) if tls_certificate else None
    host, port = parse_endpoint(listen, _CONSOLE_PORT)
    # A server does make cycles, and runs for months. But each collection stops every page.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS, *GC_THRESHOLDS[1:])
    logs.start(log_format)
    with open_store() as services:
        services.monitor.ask_apart(type(services).open)
        palisade_console.serve(services, host, port, tls=tls, proxies=proxies)


COMMANDS = (serve,)
