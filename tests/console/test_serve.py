"""The HTTP server: plain, with TLS, and behind a proxy."""

import contextlib
import multiprocessing
import socket
import threading
from functools import partial
from ipaddress import ip_network

import pytest
import requests

from palisade.errors import PalisadeError
from palisade.services import Services
from palisade.services.deployments.reconciler import Reconciler
from palisade.services.monitoring import apart
from palisade_console import serving


@pytest.fixture
def http():
    with requests.Session() as session:
        session.trust_env = False
        yield session


@contextlib.contextmanager
def listening(app, tls=None):
    server = serving.listen(app, "127.0.0.1", 0, tls)
    threading.Thread(target=server.serve, daemon=True).start()
    try:
        yield server.bind_addr
    finally:
        server.stop()


def test_command_serves_and_believes_a_local_proxy(server, http):
    assert http.get(f"{server.url}health").json() == {"status": "ok"}
    answer = http.get(f"{server.url}setup", headers={"X-Forwarded-Proto": "https"})
    assert "Secure" in answer.headers["Set-Cookie"].split("; ")


def test_reconciler_and_monitor_work_while_it_serves(services, monkeypatch):
    patrolled, watching = threading.Event(), []

    def serve_briefly(_server):
        watching.append(patrolled.wait(10) and services.monitor.working)
        raise KeyboardInterrupt

    monkeypatch.setattr(Reconciler, "patrol", lambda _self: patrolled.set())
    monkeypatch.setattr(serving.wsgi.Server, "serve", serve_briefly)
    monkeypatch.setattr(serving.signal, "signal", lambda *_: None)  # these two would outlast it
    monkeypatch.setattr(serving.sys, "setswitchinterval", lambda _: None)
    serving.serve(services, "127.0.0.1", 0)
    assert watching == [True]


def test_heavy_polling_moves_to_a_process_that_is_replaced_if_it_dies(
    services, fleet, tmp_path, monkeypatch
):
    monkeypatch.setattr(apart, "LIGHT_SECONDS", -1)
    asker = apart.Apart(services, partial(Services.open, {"PALISADE_DATA_DIR": str(tmp_path)}))
    others = set(multiprocessing.active_children())
    fleet.put("paris")  # which only this process knows
    assert len(asker.statuses(["paris"], rules=False)) == 1
    with pytest.raises(PalisadeError, match='no gateway is named "paris"'):
        asker.statuses(["paris"], rules=False)
    (child,) = set(multiprocessing.active_children()) - others
    child.kill()
    with pytest.raises(PalisadeError, match="has ended"):
        asker.statuses([], rules=False)
    assert asker.statuses([], rules=False) == []


def test_tls_makes_cookies_secure_and_a_silent_client_holds_nobody_up(app, tls, http):
    with listening(app, tls) as address, socket.create_connection(address):
        answer = http.get(f"https://127.0.0.1:{address[1]}/setup", verify=tls[0], timeout=8)
    assert "Secure" in answer.headers["Set-Cookie"].split("; ")
    assert "Strict-Transport-Security" in answer.headers


@pytest.mark.parametrize(
    ("path", "framing", "megabytes", "status"),
    [
        ("/api/v1/apply", b"Content-Length: %d\r\n\r\n" % (60 << 20), 60, b"401"),
        ("/api/v1/apply", b"Content-Length: %d\r\n\r\n" % (1 << 30), 0, b"401"),
        ("/sign-in", b"Transfer-Encoding: chunked\r\n\r\n%x\r\n" % (1 << 30), 0, b"400"),
    ],
    ids=["plausible", "absurd", "chunked"],
)
def test_a_strangers_body_is_not_kept(app, stranger, capped, path, framing, megabytes, status):
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Type: application/x-www-form-urlencoded\r\n"
    with (
        listening(app) as address,
        socket.create_connection(address, timeout=8) as client,
        capped(memory=40 << 20),
    ):
        client.sendall(head.encode() + framing)
        for _ in range(megabytes):
            client.sendall(bytes(1 << 20))
        assert client.recv(1000).split()[1] == status


@pytest.mark.parametrize(("peer", "believed"), [("10.0.0.7", True), ("10.0.1.7", False)])
def test_only_a_trusted_proxy_says_who_the_client_is(app, services, stranger, peer, believed):
    app.wsgi_app = serving.behind([ip_network("10.0.0.0/24")], app.wsgi_app)
    stranger.environ_base |= {"REMOTE_ADDR": peer, "HTTP_X_FORWARDED_FOR": "1.2.3.4, 192.0.2.9"}
    stranger.sign_in()
    (session,) = services.access.sessions.of("admin")
    assert session.address == ("192.0.2.9" if believed else peer)


def test_what_cannot_be_served_is_explained(app, tls, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(
            PalisadeError, match=f"on 127.0.0.1:{port}: Address already in use\\.\n"
        ):
            serving.listen(app, "127.0.0.1", port)
    for key, cause in (tls[0], "not a pair"), (tmp_path / "missing", "No such file"):
        with pytest.raises(PalisadeError, match=cause):
            serving.listen(app, "127.0.0.1", 0, (tls[0], key))
