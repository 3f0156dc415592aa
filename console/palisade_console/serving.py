"""The HTTP server: plain, with TLS, or behind a proxy."""

import logging
import signal
import socket
import ssl
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter
from flask import Flask, Response, g, request
from werkzeug.middleware.proxy_fix import ProxyFix

from palisade.errors import PalisadeError, printable
from palisade.services import Services
from palisade.snmp.session import format_endpoint
from palisade_console.app import create_app
from palisade_console.bodies import BoundedGateway
from palisade_console.context import EXTENSION, Console
from palisade_console.guard import SAFE_METHODS

Network = IPv4Network | IPv6Network

LOOPBACK = (ip_network("127.0.0.1"), ip_network("::1"))
_THREADS = 16
_BACKLOG = 128
# A page gives up the interpreter at each query, and by default would wait 5 ms for the monitor.
_SWITCH_SECONDS = 0.0005
_ANSWER_SECONDS = 0.3  # for the page that follows an edit to go first

log = logging.getLogger(__name__)


def serve(
    services: Services,
    host: str,
    port: int,
    *,
    tls: tuple[Path, Path] | None = None,
    proxies: Sequence[Network] = LOOPBACK,
) -> None:
    """Serves until interrupted. `tls` is a certificate and its key."""
    app = create_app(services)
    shared: Console = app.extensions[EXTENSION]
    server = listen(behind(proxies, app), host, port, tls)
    try:
        first_run = not services.access.users.exist()
        sys.setswitchinterval(_SWITCH_SECONDS)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt), shared.monitor, shared.reconciler:
            _warm_up(app, services)
            _announce(server, shared.setup_token if first_run else None)
            server.serve()
    finally:
        server.stop()


def _warm_up(app: Flask, services: Services) -> None:
    """Does in the background what the first visitor, or the first after an edit, would wait for."""

    def compile_templates() -> None:
        for name in app.jinja_env.list_templates():
            app.jinja_env.get_template(name)

    @app.after_request
    def read_ahead(response: Response) -> Response:
        if request.method not in SAFE_METHODS and g.get("user"):
            timer = threading.Timer(_ANSWER_SECONDS, services.drafts.read_ahead)
            timer.daemon = True
            timer.start()
        return response

    services.drafts.read_ahead()
    threading.Thread(target=compile_templates, daemon=True).start()


def listen(
    app: WSGIApplication, host: str, port: int, tls: tuple[Path, Path] | None = None
) -> wsgi.Server:
    server = _Server((host, port), app, _THREADS, "palisade", request_queue_size=_BACKLOG)
    server.gateway = BoundedGateway
    server.max_request_header_size = 64 * 1024
    if tls:
        server.ssl_adapter = _Tls.load(*tls)
    try:
        server.prepare()
    except OSError as error:
        cause = str(error).rpartition("] ")[2].rstrip(")")  # cheroot keeps only the text
        raise PalisadeError(
            f"cannot listen on {printable(format_endpoint(host, port))}: {cause}.\n"
            "Choose another address with --listen."
        ) from None
    return server


def behind(proxies: Sequence[Network], app: WSGIApplication) -> WSGIApplication:
    """Believes X-Forwarded-For and X-Forwarded-Proto, but only from the proxies."""
    proxied = ProxyFix(app)

    def choose(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        peer = ip_address(environ["REMOTE_ADDR"])
        peer = getattr(peer, "ipv4_mapped", None) or peer
        trusted = any(peer in network for network in proxies)
        return (proxied if trusted else app)(environ, start_response)

    return choose


class _Server(wsgi.Server):
    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        """A failed handshake is the client's affair, and not worth a traceback."""
        if not isinstance(sys.exception(), ssl.SSLError | ConnectionError | TimeoutError):
            log.log(level, "%s", msg, exc_info=traceback)


class _Tls(BuiltinSSLAdapter):
    @classmethod
    def load(cls, certificate: Path, key: Path) -> "_Tls":
        try:
            return cls(str(certificate), str(key), private_key_password="")
        except OSError as error:
            cause = "they are not a pair" if isinstance(error, ssl.SSLError) else error.strerror
            raise PalisadeError(
                f"cannot use {printable(f'{certificate} and {key}')} for TLS: {cause}.\n"
                "Give a certificate chain and its unencrypted key, both in PEM."
            ) from None

    def wrap(self, sock: socket.socket) -> tuple[ssl.SSLSocket, dict[str, Any]]:
        """Leaves the handshake to a worker. In the thread that accepts, as cheroot has it, one
        silent client would hold up all others."""
        wrapped = self.context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        return wrapped, {"wsgi.url_scheme": "https", "HTTPS": "on"}


def _announce(server: wsgi.Server, token: str | None) -> None:
    host, port = server.bind_addr[:2]
    scheme = "https" if server.ssl_adapter else "http"
    lines = [f"The console is at {scheme}://{format_endpoint(str(host), int(port))}/"]
    if not (server.ssl_adapter or ip_address(host).is_loopback):
        lines.append(
            "warning: passwords cross the network in clear. "
            "Give --tls-certificate, or put a TLS proxy in front."
        )
    if token:
        lines.append(f"Create the administrator there with this one-time token: {token}")
    print(*lines, sep="\n", file=sys.stderr, flush=True)
