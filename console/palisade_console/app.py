"""Assembles the application, and serves it."""

import pkgutil
import socket
import sys
from importlib import import_module
from ipaddress import ip_address

import waitress
from flask import Flask

from palisade.services import Services
from palisade.snmp.session import format_endpoint
from palisade_console import formats, views
from palisade_console.context import EXTENSION, Console, console
from palisade_console.guard import can
from palisade_console.hardening import MAX_REQUEST_BYTES, harden
from palisade_console.monitor import Monitor
from palisade_console.names import NameConverter
from palisade_console.navigation import navigation


def create_app(services: Services) -> Flask:
    """Its gateways are polled only while its monitor is entered, which `serve` sees to."""
    app = Flask(__name__)
    app.extensions[EXTENSION] = Console(services, Monitor(services))
    app.url_map.converters["name"] = NameConverter
    app.jinja_env.filters.update(formats.FILTERS)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.globals.update(can=can, navigation=navigation)
    harden(app, services.store.vault.derive("console cookies"))
    for module in pkgutil.walk_packages(views.__path__, f"{views.__name__}."):
        blueprint = getattr(import_module(module.name), "blueprint", None)
        if blueprint and blueprint not in app.blueprints.values():
            app.register_blueprint(blueprint)
    return app


def serve(services: Services, host: str, port: int) -> None:
    """Serves until interrupted. Raises OSError if it cannot listen."""
    app = create_app(services)
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    with socket.create_server(address, family=family) as listener, app.app_context():
        shared = console()
        _announce(listener, None if services.access.users.exist() else shared.setup_token)
        with shared.monitor:
            waitress.serve(
                app,
                sockets=[listener],
                ident="palisade",
                max_request_body_size=MAX_REQUEST_BYTES,
                # A proxy on this machine may add TLS, and say who the client is.
                trusted_proxy="::1" if family == socket.AF_INET6 else "127.0.0.1",
                trusted_proxy_headers="x-forwarded-for x-forwarded-proto",
            )


def _announce(listener: socket.socket, token: str | None) -> None:
    host, port = listener.getsockname()[:2]
    lines = [f"The console is at http://{format_endpoint(host, port)}/"]
    if not ip_address(host).is_loopback:
        lines.append("warning: passwords cross the network in clear. Put a TLS proxy in front.")
    if token:
        lines.append(f"Create the administrator there with this one-time token: {token}")
    print(*lines, sep="\n", file=sys.stderr, flush=True)
