"""The CLI through `palisade serve`, beside the CLI on that server's store."""

import json
import re
import socket

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from palisade.remote import connection
from palisade.services.access import Scope

from ..fleet.support import Palisade
from .conftest import PASSWORD
from .test_api import CHANGED, POLICY
from .test_serve import listening

TELNET, WEB = (("10.1.0.100", "203.0.113.9", f"tcp/{port}") for port in (23, 80))

PARTNER = """\
version: 1
gateways:
  paris: {address: 192.0.2.1, networks: [10.1.0.0/24]}
peers:
  partner: {address: 192.0.2.9, networks: [10.9.0.0/24]}
protections:
  strong: {auth: psk, ike: aes256gcm16-prfsha384-ecp384, esp: aes256gcm16}
policies:
  site:
    gateways: [paris]
    rules:
      - {name: partner, from: paris, to: partner, action: protect, with: strong}
"""


@pytest.fixture
def local(tmp_path, environment):
    palisade = Palisade(tmp_path)
    palisade.environ = environment
    return palisade


def steady(printed):
    """Without the counts of exempt packets, which asking for them moves."""
    return re.sub(r'"exempt_packets": \[[^]]*', "", printed)


def through(url, token, folder):
    palisade = Palisade(folder / "elsewhere")
    palisade.environ |= {"PALISADE_SERVER": url, "PALISADE_TOKEN": token}
    return palisade


@pytest.fixture
def remote(local, server, tmp_path):
    local("user", "add", "grace", "--role", "administrator", stdin=PASSWORD)
    scopes = [f"--scope={scope}" for scope in Scope]
    token = local("token", "create", "ci", "--user", "grace", *scopes).stdout
    yield through(server.url, token, tmp_path)
    assert not (tmp_path / "elsewhere").exists()


def request_of(name):
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    names = x509.SubjectAlternativeName([x509.DNSName(name)])
    builder = x509.CertificateSigningRequestBuilder().subject_name(subject)
    signed = builder.add_extension(names, False).sign(
        ec.generate_private_key(ec.SECP384R1()), hashes.SHA384()
    )
    return signed.public_bytes(serialization.Encoding.DER)


def test_commands_say_and_do_the_same_as_on_the_server(local, remote, site, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_PAGE_SIZE", 3)
    monkeypatch.chdir(tmp_path)
    paris = site["paris"]
    for name, text in ("one", POLICY), ("two", CHANGED), ("lost", POLICY.replace("paris", "bern")):
        (tmp_path / f"{name}.yaml").write_text(text)
    (tmp_path / "partner.yaml").write_text(PARTNER)
    (tmp_path / "request.der").write_bytes(request_of("partner.example"))

    def same(line, status=0, stdin=""):
        here, there = (each(*line.split(), status=status, stdin=stdin) for each in (local, remote))
        assert steady(there.stdout) == steady(here.stdout), line
        assert there.stderr == here.stderr, line
        return there

    def same_in_turn(run, undo):
        """For a change, which is undone in between. Only the revision's number may differ."""
        here, _, there = run(local), undo(), run(remote)
        for stream in "stdout", "stderr":
            texts = (re.sub(r"evision \d+", "evision", getattr(r, stream)) for r in (here, there))
            assert next(texts) == next(texts)
        return there

    for line in "gateway list", "status", "export", "history", "certificate list", "auto-mend":
        same(line)
    for line in "rollback", "deployment", "deployment 7", "export 7", "export -- -1":
        same(line, 1)
    wrong = {"status": 1, "PALISADE_AUTH_PASS": "a wrong one"}
    same_in_turn(lambda cli: cli.add(paris, **wrong), lambda: None)
    same_in_turn(lambda cli: cli.add(paris), lambda: local("gateway", "remove", "paris"))
    assert "reading its rows" in remote("plan", "one.yaml").stderr  # once, for either side
    same("plan lost.yaml --json", 1)
    same("apply one.yaml", 1, stdin="n\n")
    same("apply one.yaml --canary oslo --yes", 1)

    assert site.verdict(*TELNET) == "clear"
    remote("apply", "one.yaml", "-m", "first", stdin="y\n")
    assert (site.verdict(*TELNET), site.verdict(*WEB)) == ("dropped", "clear")
    assert "newly dropped" in same("plan two.yaml").stdout.lower()
    same("plan two.yaml --json")
    applied = same_in_turn(
        lambda cli: cli("apply", "two.yaml", "--yes"), lambda: local("rollback", "--yes")
    )
    assert "paris: " in applied.stderr
    assert site.verdict(*WEB) == "dropped"
    same_in_turn(lambda cli: cli("rollback", "--yes"), lambda: local("rollback", "--yes"))
    assert site.verdict(*WEB) == "clear"

    pem = remote("certificate", "sign", "partner", "request.der").stdout
    assert (
        x509.load_pem_x509_certificate(pem.encode()).subject.rfc4514_string()
        == "CN=partner.example"
    )
    assert "Revoked 1 certificate" in remote("certificate", "revoke", "partner").stdout
    same("key rotate-snmp paris", 1)  # its snmpd has not restarted since it made the user
    same("key rotate-snmp --all --passphrases", 1, stdin="too\nshort\n")
    same("secret set partner", stdin=b"\xff\x00 not text")
    same("key rotate --all")
    same("auto-mend on")
    same_in_turn(
        lambda cli: cli("user", "add", "../a%2F", stdin=PASSWORD),
        lambda: remote("user", "remove", "../a%2F"),
    )
    same("user role ../a%2F editor")
    same("user password ../a%2F", stdin=PASSWORD)
    for line in (
        *("gateway list", "status", "history", "history -n 2", "deployment", "deployment 1"),
        *("audit", "audit -n 4 deployment", "user list", "certificate list --all", "doctor paris"),
        "trace --from 10.1.0.5 --to 203.0.113.9 --service tcp/23 --dscp ef",
    ):
        assert same(line).stdout
        json.loads(same(f"{line} --json").stdout)
    for line in "export", "export 2", "ca export", "ca export --crl", "auto-mend", "token list":
        same(line)
    for line in (
        *("status pariss", "doctor oslo --json", "tunnel rekey paris oslo/strong"),
        *("key reveal partner", "key rotate --peer partner", "certificate renew oslo"),
        *("certificate request oslo", "certificate import paris request.der"),
        *("ca import-crl request.der", "user remove grace", "token revoke 0"),
        "trace --from lann --to 203.0.113.9 --service tcp/23",
    ):
        same(line, 1)
    assert re.search(r"grace \(token ci\) +gateway add", remote("audit").stdout)

    remote("apply", "partner.yaml", "--yes", "--force")
    before = same("key reveal partner --json").stdout
    assert "Rotated 1 key" in remote("key", "rotate", "--peer", "partner", "--no-deploy").stdout
    assert same("key reveal partner --json").stdout != before
    assert "Issued 1" in remote("certificate", "renew", "paris", "--no-deploy").stdout
    assert "CERTIFICATE REQUEST" in same("certificate request paris").stdout
    local("apply", "one.yaml", "--yes")

    paris.agent.stop()
    same("plan two.yaml", 1)
    assert "agent absent" in same("status").stdout
    paris.agent.start()
    same_in_turn(
        lambda cli: cli("gateway", "release", "paris"), lambda: local("apply", "one.yaml", "--yes")
    )
    assert site.verdict(*TELNET) == "clear"
    assert remote.environ["PALISADE_TOKEN"].strip() not in remote.transcript


@pytest.mark.parametrize("line", ["serve", "worker", "backup x", "restore x", "key rotate-store"])
def test_command_that_needs_the_store_says_so(line, tmp_path):
    said = through("http://127.0.0.1:1", "token", tmp_path)(*line.split(), status=1).stderr
    assert f"`palisade {line.removesuffix(' x')}` needs the store itself" in said
    assert not (tmp_path / "elsewhere").exists()


def test_token_stays_home_unless_the_path_is_safe_or_the_user_insists(tmp_path, monkeypatch):
    called = []

    def unplugged(host, *_, **__):
        called.append(host)
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unplugged)  # so that nothing is ever sent

    def refusal(url, *options, token="hunter2", **environ):
        said = through(url, token, tmp_path)(*options, "status", status=1, **environ).stderr
        assert "hunter2" not in said
        return said

    for host in "palisade.example", "127.0.0.1.example", "[2001:db8::1]:8161":
        assert "in clear" in refusal(f"http://{host}")
    for url in "palisade.example:8161", "ftp://localhost", "http://[", "http://localhost:99999":
        assert "not the address of a server" in refusal(url)
    assert "user name" in refusal("https://grace:hunter2@localhost")
    assert "needs a token" in refusal("http://localhost", token="")
    assert "holds no token" in refusal("http://localhost", token="Bearer hunter2")
    assert "No such file" in refusal("https://localhost", "--ca-file", "missing.pem")
    assert called == []
    assert "not known" in refusal("http://palisade.example", "--allow-http")
    assert "connection failed" in refusal("http://localhost", http_proxy="http://proxy.example")
    assert called == ["palisade.example", "localhost"]


def test_server_is_verified_and_its_refusals_are_shown(app, services, stranger, tls, tmp_path):
    token = services.access.tokens.create("admin", "ci", ["read"]).secret
    with listening(app, tls) as (host, port):
        url = f"https://{host}:{port}"
        remote = through(url, token, tmp_path)
        assert "TLS failed: self-signed" in remote("history", status=1).stderr
        remote.environ["PALISADE_CA_FILE"] = str(tls[0])
        assert remote("history").stdout == "No policy has been applied yet.\n"
        assert "lacks the access scope" in remote("audit", status=1).stderr
        assert "not know the token" in remote("history", status=1, PALISADE_TOKEN="x").stderr
        elsewhere = remote("history", status=1, PALISADE_SERVER=f"{url}/gateways")
        assert "(HTTP 303) is not from Palisade's API" in elsewhere.stderr


def test_answer_that_is_cut_off_is_no_success(tmp_path):
    def dying(environ, start_response):
        start_response("200 OK", [("Content-Type", "application/x-ndjson")])
        yield b'{"event": "waiting"}\n{"event": "progress", "gateway": "paris", "wor'
        yield b'ds": "staged"}\n{"event": "resu'

    with listening(dying) as (host, port):
        remote = through(f"http://{host}:{port}", "token", tmp_path)
        said = remote("gateway", "release", "paris", status=1).stderr
    assert said.startswith("Waiting for another change to finish...\nparis: staged\nerror: ")
    assert "ended before the answer" in said
