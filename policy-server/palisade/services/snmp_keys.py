"""Rotating the SNMP keys of gateways.

The new keys are stored before a gateway hears of them, and the old ones stay until it is sure to
keep the new. In between the server tries both, so no crash or lost datagram locks it out.
"""

import secrets
from collections.abc import Sequence
from dataclasses import replace

from palisade.services import fleet
from palisade.services.audit import Audit
from palisade.services.gateways import check_login
from palisade.services.reports import KeyOutcome
from palisade.services.store import Enrolled, Store
from palisade.snmp import key_change
from palisade.snmp.agent import Agent
from palisade.snmp.errors import GatewayError
from palisade.snmp.session import Session
from palisade.snmp.usm import Credentials, Login
from palisade.snmp.varbinds import encode_value

Passphrases = tuple[bytes, bytes]
"""For authentication, and for privacy."""

_ATTEMPTS = 3


def rotate(
    store: Store, audit: Audit, gateways: Sequence[Enrolled], passphrases: Passphrases | None
) -> list[KeyOutcome]:
    """Without passphrases, each gateway gets random keys."""
    if passphrases:
        check_login(Login("any", *passphrases))

    async def job(gateway: Enrolled, agent: Agent) -> KeyOutcome:
        old = gateway.credentials
        if old.successor:
            old = await _carry_out(store, audit, gateway, agent.session, old)
        await _hand_over(agent)
        changing = replace(old, successor=_new_keys(old, passphrases))
        store.set_credentials(gateway, changing)
        await _carry_out(store, audit, gateway, agent.session, changing)
        return KeyOutcome(gateway.name)

    return fleet.visit(gateways, job, _failure)


def settle(store: Store, audit: Audit) -> list[KeyOutcome]:
    """Finish the changes that were begun."""

    async def job(gateway: Enrolled, agent: Agent) -> KeyOutcome:
        await _carry_out(store, audit, gateway, agent.session, gateway.credentials)
        return KeyOutcome(gateway.name)

    unsettled = [each for each in store.gateways().values() if each.credentials.successor]
    return fleet.visit(unsettled, job, _failure)


async def _hand_over(agent: Agent) -> None:
    """Leave the keys to snmpd alone, or those from setup would come back at its next start."""
    await key_change.save_keys(agent.session)
    if (await agent.get("palisadeSetupKeys"))["palisadeSetupKeys"] == "present":
        erasure = encode_value("palisadeSetupKeys", "absent")
        await agent.commit((await agent.head()).serial, erasure)


async def _carry_out(
    store: Store, audit: Audit, gateway: Enrolled, session: Session, changing: Credentials
) -> Credentials:
    old, new = replace(changing, successor=None), changing.successor
    assert new is not None
    attempts = 0
    while (present := await key_change.sign_in(session, changing)) != new:
        if (attempts := attempts + 1) > _ATTEMPTS:
            raise GatewayError(
                "snmpd has not taken the new keys. Both pairs are kept.\nRotate again."
            )
        try:
            await key_change.change_keys(session, present, new)
        except key_change.RefusedError:
            if present == old:
                store.set_credentials(gateway, old)
            raise
    await key_change.save_keys(session)
    store.set_credentials(gateway, new)
    audit.record("snmp-keys rotate", gateway.name)
    return new


def _new_keys(old: Credentials, passphrases: Passphrases | None) -> Credentials:
    if passphrases:
        login = Login(old.user, *passphrases, old.auth_protocol, old.priv_protocol)
        return login.localize(old.engine_id)
    auth_key, priv_key = (secrets.token_bytes(len(key)) for key in (old.auth_key, old.priv_key))
    return replace(old, auth_key=auth_key, priv_key=priv_key)


def _failure(gateway: Enrolled, error: GatewayError) -> KeyOutcome:
    return KeyOutcome(gateway.name, str(error))
