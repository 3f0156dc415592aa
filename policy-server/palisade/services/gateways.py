"""Enrolling and releasing gateways."""

import asyncio
import re
from contextlib import suppress

from palisade import push
from palisade.compiler import Program
from palisade.errors import InvalidError, PalisadeError, PolicyError, listing, quote
from palisade.graph import BINDING_TABLES
from palisade.manifest import Manifest
from palisade.policy.fields import check_host_name
from palisade.rows import BINDINGS, OWN_NAME
from palisade.services import fleet, revisions
from palisade.services.store import Enrolled, Store
from palisade.snmp.agent import Agent, next_serial
from palisade.snmp.errors import GatewayError
from palisade.snmp.session import Manager
from palisade.snmp.usm import AUTH_PROTOCOLS, PRIV_PROTOCOLS, Credentials, Login
from palisade.snmp.varbinds import encode_value

_SNMP_PORT = 161
_MIN_PASSPHRASE = 8  # RFC 3414, section 11.2
_MAX_USER = 32
_ENDPOINT = re.compile(
    r"(?P<bare>[0-9a-fA-F.]*:[0-9a-fA-F.]*:[\w:.%-]*)"
    r"|(?:\[(?P<bracketed>[\w:.%-]+)\]|(?P<host>[\w.-]+))(?::(?P<port>[0-9]{1,5}))?"
)


def parse_endpoint(text: str, default_port: int) -> tuple[str, int]:
    match = _ENDPOINT.fullmatch(text)
    host = (match["bare"] or match["bracketed"] or match["host"]) if match else ""
    if not match or not _can_look_up(host) or int(match["port"] or default_port) > 65535:
        raise InvalidError(
            f"{quote(text)} is not an address.",
            "Write HOST or HOST:PORT. Put an IPv6 address with a port in brackets: [::1]:161.",
        )
    return host, int(match["port"] or default_port)


def _can_look_up(host: str) -> bool:
    try:
        host.encode("idna")
    except UnicodeError:
        return False
    return True


def add(store: Store, name: str, endpoint: str, login: Login) -> None:
    check_host_name(name)
    host, port = parse_endpoint(endpoint, _SNMP_PORT)
    check_login(login)
    if name in store.hosts():
        (enrolled,) = store.named([name])
        raise PalisadeError(
            f"gateway {quote(name)} was added already, at {enrolled.info.address}.\n"
            "Choose another name, or run `palisade gateway remove` first."
        )
    try:
        credentials, is_bound = asyncio.run(_introduce(host, port, login, store))
    except GatewayError as error:
        raise PalisadeError(f"gateway {quote(name)}: {error}") from None
    store.add_gateway(name, host, port, credentials, _due(store, name) if is_bound else None)


def _due(store: Store, name: str) -> int | None:
    """The latest revision, if that covers the gateway: it was removed, and not released."""
    number = revisions.latest(store.database)
    with suppress(PolicyError):  # this version of Palisade would refuse it
        if number and name in revisions.policy(store.database, number).covered:
            return number
    return None


def release(store: Store, gateway: Enrolled, progress: push.Progress) -> None:
    """Stop enforcing at once, then take back our rows and the keys in them."""

    async def job(gateway: Enrolled, agent: Agent) -> None:
        head = await agent.head()
        # A timer that ran on would bring a policy back.
        confirm = encode_value("palisadeConfirm", "confirm") if head.unconfirmed else b""
        await agent.commit(head.serial, encode_value("palisadeRelease", "release") + confirm)
        rows = store.recall_rows(gateway, head.digest)
        store.forget_deployment(gateway)
        if rows is None:
            holding = await push.read(agent)
        else:
            rows = {key: row for key, row in rows.items() if key.table not in BINDING_TABLES}
            rows[BINDINGS] = await agent.read_bindings()
            holding = push.Holding(head._replace(serial=next_serial(head.serial)), rows)
        nothing = Program({BINDINGS: {}}, Manifest())
        await push.Push(holding, lambda held, renewal: nothing, progress).finish(agent)

    fleet.visit([gateway], job, fleet.refuse)


def check_login(login: Login) -> None:
    if not (login.user.isprintable() and 0 < len(login.user.encode()) <= _MAX_USER):
        raise InvalidError(
            f"{quote(login.user)} cannot be an SNMP user.", f"Use 1 to {_MAX_USER} characters."
        )
    for kind, passphrase, protocol, known in (
        ("authentication", login.auth_passphrase, login.auth_protocol, AUTH_PROTOCOLS),
        ("privacy", login.priv_passphrase, login.priv_protocol, PRIV_PROTOCOLS),
    ):
        if protocol not in known:
            raise InvalidError(
                f"{quote(protocol)} is not a known {kind} protocol.", f"Use {listing(known, 'or')}."
            )
        if len(passphrase) < _MIN_PASSPHRASE:
            raise InvalidError(
                f"the {kind} passphrase is too short.",
                f"SNMPv3 needs at least {_MIN_PASSPHRASE} characters.",
            )


async def _introduce(host: str, port: int, login: Login, store: Store) -> tuple[Credentials, bool]:
    """Also tells whether the gateway enforces a policy of Palisade's."""
    async with Manager().session(host, port) as session:
        credentials = login.localize(await session.discover())
        for other in store.with_engine(credentials.engine_id):
            raise GatewayError(
                f"it has the same engine ID as {quote(other.name)} ({other.address}), so "
                "it is that gateway, or a clone.\nOn a clone, stop snmpd, remove "
                "/var/lib/snmp/snmpd.conf, and create the user again."
            )
        session.sign_in(credentials)
        agent = Agent(session)
        await agent.commit((await agent.head()).serial, b"")  # proves that the user may write
        groups = (await agent.read_bindings()).values()
        return credentials, any(OWN_NAME.fullmatch(str(group)) for group in groups)
