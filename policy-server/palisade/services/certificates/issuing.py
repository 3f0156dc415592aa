"""Having a gateway make a key, and certifying it."""

import secrets
from collections.abc import Collection

from cryptography import x509

from palisade.compiler.certificates import certificate_identity
from palisade.errors import InvalidError, quote
from palisade.policy.routes import certified_ends
from palisade.rows import NAME_PREFIX, Change, Key, is_ours
from palisade.services import revisions
from palisade.services.audit import Audit
from palisade.services.certificates import files, records
from palisade.services.certificates.authority import common_name
from palisade.services.store import Enrolled, Store
from palisade.snmp.agent import Agent
from palisade.snmp.errors import GatewayError, MalformedError
from palisade.snmp.varbinds import encode_change
from palisade_db.models.base import now
from palisade_db.models.keys import Certificate, KeyRequest

_KEYS = "palisadeKeyTable"


def overdue(store: Store, revision: int) -> list[Enrolled]:
    """The gateways on that revision to which deploying it again would give a new certificate."""
    with store.database.transaction() as session:
        newest = records.newest(session)
    found = [
        gateway
        for gateway in (store.gateways().values() if newest else ())
        if gateway.info.revision == revision
        and (record := newest.get(gateway.id))
        and (records.is_due(record, now()) or not records.is_deployed(record, gateway))
    ]
    if not found:
        return []
    file = revisions.policy(store.database, revision)
    return [gateway for gateway in found if certified_ends(file, gateway.name)]


async def make_key(gateway: Enrolled, agent: Agent) -> tuple[str, x509.CertificateSigningRequest]:
    """The new key's name on the gateway, and the request that it has signed."""
    name = NAME_PREFIX + secrets.token_hex(4)
    key = Key(_KEYS, (name,))
    await _commit(agent, Change(key, None, {"palisadeKeyIdentity": _identity(gateway)}))
    request = (await _column(agent, _KEYS, "palisadeKeyRequest")).get(name)
    try:
        return name, files.request(request if isinstance(request, bytes) else b"")
    except InvalidError as error:
        raise MalformedError(f"of the new key's request, {error.cause.rstrip('.')}") from None


async def issue(store: Store, audit: Audit, gateway: Enrolled, agent: Agent) -> Certificate:
    """Of the request only the key is believed, so no gateway can get another's name."""
    _check_unclaimed(store, gateway)
    key_name, request = await make_key(gateway, agent)
    authority, name = records.ensure_built_in(store), _identity(gateway)
    signer = records.signer_of(store.vault, authority)
    certificate = signer.issue(request.public_key(), common_name(name), [x509.DNSName(name)])
    with store.database.transaction() as session:
        record = records.add(session, authority, certificate, gateway, key_name)
        audit.record("certificate issue", gateway.name, f"serial {record.serial}", within=session)
    return record


def _check_unclaimed(store: Store, gateway: Enrolled) -> None:
    """A peer's request may have asked for the name before there was such a gateway."""
    with store.database.transaction() as session:
        for record in records.of_peers(session):
            certificate = x509.load_der_x509_certificate(record.content)
            if record.holder != gateway.name and files.has_name(certificate, _identity(gateway)):
                raise GatewayError(
                    f"the certificate of the peer {quote(record.holder)} has its name.\n"
                    f"Revoke serial {record.serial}, or give the gateway another name."
                )


async def ensure(store: Store, gateway: Enrolled, agent: Agent) -> Certificate:
    """The certificate that a deployment is to give the gateway, issued or renewed if need be."""
    with store.database.transaction() as session:
        record = records.newest(session, gateway).get(gateway.id)
        waiting = session.get(KeyRequest, gateway.id)
    held = await key_names(agent)
    needed = {each.key_name for each in (record, waiting) if each}
    await _erase(agent, held - needed)

    lost = record is not None and record.key_name not in held
    if record and lost and (record.revoked_at or not records.is_ours(record)):
        command = "renew" if records.is_ours(record) else "request"
        raise GatewayError(
            "it no longer has the key of its certificate.\n"
            f"Run `palisade certificate {command}` for it."
        )
    if record is None or lost or records.is_due(record, now()):
        return await issue(store, Audit(store.database, "palisade"), gateway, agent)
    return record


async def key_names(agent: Agent) -> set[str]:
    """Of the keys that this server had the gateway make."""
    names = await _column(agent, _KEYS, "palisadeKeyRowStatus")
    return {name for name in names if is_ours(Key(_KEYS, (name,)))}


async def _erase(agent: Agent, names: Collection[str]) -> None:
    """A key that the rows still name stays until the next deployment."""
    if names:
        used = await _column(agent, "ipsaCredentialTable", "palisadeCredGatewayKey")
        for name in set(names) - set(used.values()):
            await _commit(agent, Change(Key(_KEYS, (name,)), {}, None))


async def _column(agent: Agent, table: str, column: str) -> dict[str, object]:
    rows = await agent.table(table, column)
    return {str(key.instance[0]): row[column] for key, row in rows.items()}


async def _commit(agent: Agent, change: Change) -> None:
    await agent.commit((await agent.head()).serial, encode_change(change))


def _identity(gateway: Enrolled) -> str:
    return certificate_identity(gateway.name)
