"""Tunnels that IKE negotiates."""

from palisade.compiler.certificates import (
    ANY_INTERFACE,
    Trust,
    certificate_identity,
    put_certificate,
    put_trust,
)
from palisade.compiler.keyring import Keyring
from palisade.compiler.pool import Pool, digest
from palisade.compiler.static import put_secret
from palisade.compiler.transforms import handling, put_compression, put_transform
from palisade.policy.addresses import format_address
from palisade.policy.identities import Identity, IdentityType
from palisade.policy.model import Auth, Gateway, Protection
from palisade.policy.proposals import Proposal
from palisade.policy.routes import Tunnel
from palisade.rows import Row

# Numbers from IANA's IKEv1 and IPsec DOI registries, which the action modules refer to.
_AH, _ESP, _IPCOMP = 2, 3, 4
_METHODS = {Auth.PSK: 1, Auth.CERTIFICATE: 8}  # a gateway's key is for ECDSA

REKEY_AT_PERCENT = 90


def identity_of(end: Gateway, other: Gateway, protection: Protection) -> Identity:
    """Both ends must derive the same, also when they were deployed by different versions."""
    if protection.auth is Auth.CERTIFICATE and not end.external:
        return Identity(IdentityType.DOMAIN_NAME, certificate_identity(end.name))
    if end.external or other.external:
        if end.identity:
            return end.identity
        if end.endpoint is not None:
            return Identity.parse(format_address(end.endpoint))
    # Each end of each tunnel has its own, which tells apart tunnels with equal selectors.
    label = digest((end.name, other.name, protection.name), 10).hex()
    return Identity(IdentityType.DOMAIN_NAME, f"{label}.palisade")


def stays_up(tunnel: Tunnel) -> bool:
    """Nobody can call an end whose address changes, so it must be the one to keep in touch."""
    protection = tunnel.protection
    wanted = protection.always_up or (tunnel.local.dynamic and not protection.idle_timeout)
    return wanted and not tunnel.remote.dynamic


def put_negotiated(pool: Pool, name: str, tunnel: Tunnel, keyring: Keyring) -> tuple[Identity, str]:
    """Gives the identity and the credential that its peer's row needs."""
    local, remote, protection = tunnel.local, tunnel.remote, tunnel.protection
    ours, theirs = identity_of(local, remote, protection), identity_of(remote, local, protection)
    if protection.auth is Auth.CERTIFICATE:
        context = put_certificate(pool, keyring.certificate(local.name))
        trust = Trust(remote.authority) if remote.authority else keyring.trust(remote.name)
        credential = put_trust(pool, trust)
    elif remote.external:
        context = credential = name
        put_secret(pool, name, keyring(local.name, remote.name, protection), ours.value)
        index = ANY_INTERFACE, int(ours.type), context
        pool.put("ipiaIkeIdentityTable", index, {"ipiaIkeIdCredentialName": name})
    else:
        context, credential = ours.value, name
        put_secret(pool, name, keyring(local.name, remote.name, protection))
    _ike_action(pool, name, protection, ours.type, context)
    _ipsec_action(pool, name, tunnel)
    return theirs, credential


def _ike_action(
    pool: Pool, name: str, protection: Protection, identity: IdentityType, context: str
) -> None:
    row: Row = {
        "ipiaIkeActParametersName": _parameters(pool),
        "ipiaIkeActIdentityType": int(identity),
        "ipiaIkeActIdentityContext": context,
        "ipiaIkeActPeerName": name,
        "ipiaIkeActDoActionLogging": "true" if protection.log_sas else "false",
        "palisadeIkeActVersion": f"ikev{protection.ike_version}",
        "palisadeIkeActDpdSeconds": protection.dpd,
    }
    pool.put("ipiaIkeActionTable", (name,), row)
    for priority, proposal in enumerate(protection.ike, 1):
        row = {"ipiaIkeActPropName": _ike_proposal(pool, protection, proposal)}
        pool.put("ipiaIkeActionProposalsTable", (name, priority), row)


def _ipsec_action(pool: Pool, name: str, tunnel: Tunnel) -> None:
    protection = tunnel.protection
    group = (protection.esp or protection.ah)[0].group  # they all have the same
    row: Row = {
        "ipiaIpsecActParametersName": _parameters(pool, protection.idle_timeout),
        "ipiaIpsecActProposalsName": _child_proposals(pool, protection),
        "ipiaIpsecActPeerGatewayIdName": name.encode(),
        "ipiaIpsecActUsePfs": "true" if group else "false",
        "ipiaIpsecActUseIkeGroup": "false",
        "ipiaIpsecActGroupId": group.number if group else 0,
        "ipiaIpsecActGranularity": "subnet",
        "ipiaIpsecActMode": "transport" if protection.transport else "tunnel",
        "palisadeIpsecActAlwaysUp": "true" if stays_up(tunnel) else "false",
    }
    pool.put("ipiaIpsecActionTable", (name,), row | handling(protection, "ipiaIpsecAct"))


def _parameters(pool: Pool, idle_timeout: int = 0) -> str:
    row: Row = {
        "ipiaSaNegParamRefreshThreshSecs": REKEY_AT_PERCENT,
        "ipiaSaNegParamRefreshThresholdKB": REKEY_AT_PERCENT,
    }
    idle: Row = {"ipiaSaNegParamIdleDurationSecs": idle_timeout}
    return pool.share("ipiaSaNegotiationParametersTable", row, idle)


def _ike_proposal(pool: Pool, protection: Protection, proposal: Proposal) -> str:
    cipher, hash_, group = proposal.cipher, proposal.hash, proposal.group
    assert cipher and hash_ and group, "the reader refuses IKE without one"  # noqa: PT018
    row: Row = {
        "ipiaIkePropCipherAlgorithm": cipher.ike_number,
        "ipiaIkePropCipherKeyLength": cipher.key_bits,
        "ipiaIkePropHashAlgorithm": hash_.ike_number,
        "ipiaIkePropDhGroup": group.number,
        "ipiaIkePropAuthenticationMethod": _METHODS[protection.auth],
    }
    lifetime: Row = {"ipiaIkePropMaxLifetimeSecs": protection.ike_lifetime}
    return pool.share("ipiaIkeProposalTable", row, lifetime)


def _child_proposals(pool: Pool, protection: Protection) -> str:
    protocol, proposals = (_ESP, protection.esp) if protection.esp else (_AH, protection.ah)
    lists = {protocol: [put_transform(pool, protection, each) for each in proposals]}
    if protection.compress:
        lists[_IPCOMP] = [put_compression(pool)]
    first, *others = (transform for each in lists.values() for transform in each)
    name = pool.name(("proposals", first, *others)) if others else first
    for protocol, transforms in lists.items():
        for priority, transform in enumerate(transforms, 1):
            row: Row = {"ipiaIpsecTranTransformName": transform}
            pool.put("ipiaIpsecTransformsTable", (protocol, name, priority), row)
        row = {"ipiaIpsecPropTransformsName": name}
        pool.put("ipiaIpsecProposalsTable", (name, 1, protocol), row)
    return name
