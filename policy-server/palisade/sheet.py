"""What the other side of a tunnel must set, when Palisade does not manage it. It holds no key."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from palisade.compiler.negotiated import REKEY_AT_PERCENT, identity_of, stays_up
from palisade.compiler.static import layers, spi_of
from palisade.errors import InvalidError, quote, suggest
from palisade.policy import routes
from palisade.policy.addresses import Addresses, format_address
from palisade.policy.identities import Identity, IdentityType
from palisade.policy.model import Auth, Gateway, PolicyFile
from palisade.policy.proposals import Proposal
from palisade.policy.routes import Tunnel

KEY_PLACEHOLDER = "PUT THE KEY HERE"

_USUAL_LIFETIME = 8 * 3600
_AUTH = {Auth.PSK: "pre-shared key", Auth.CERTIFICATE: "certificates", Auth.STATIC: "static keys"}
_ID_PREFIXES = {IdentityType.DOMAIN_NAME: "fqdn:", IdentityType.EMAIL: "rfc822:"}

_Section = Mapping[str, "str | _Section"]


@dataclass(frozen=True)
class Setting:
    label: str
    value: str


@dataclass(frozen=True)
class Sheet:
    """One tunnel, worded for the administrator of the external peer."""

    peer: str
    gateway: str
    protection: str
    settings: tuple[Setting, ...]
    swanctl: str | None  # the same for strongSwan; static keys have no such form

    @property
    def title(self) -> str:
        return f"Tunnel between {self.peer} (you) and {self.gateway} (us)"


def sheets(file: PolicyFile, peer: str) -> list[Sheet]:
    """One for each tunnel of an external peer."""
    if peer not in file.peers:
        mend = suggest(peer, file.peers, "Define it under peers.")
        raise InvalidError(f"{file.name}: no external peer is named {quote(peer)}.", mend)
    tunnels = routes.tunnels_of(file, peer).values()
    if not tunnels:
        raise InvalidError(
            f"{file.name}:{file.peers[peer].line}: peer {quote(peer)} has no tunnel.",
            "Name it in a protect rule.",
        )
    return [
        Sheet(
            peer,
            tunnel.remote.name,
            tunnel.protection.name,
            tuple(Setting(*pair) for pair in _settings(tunnel)),
            None if tunnel.protection.auth is Auth.STATIC else "".join(_lines(_swanctl(tunnel))),
        )
        for tunnel in tunnels
    ]


def _settings(tunnel: Tunnel) -> Iterator[tuple[str, str]]:
    """`tunnel` is as the peer sees it."""
    protection = tunnel.protection
    yield "Your address", _endpoint(tunnel.local, "any; your side calls")
    yield "Our address", _endpoint(tunnel.remote, "any; our side calls")
    yield "Your networks", _prefixes(tunnel.local_selectors)
    yield "Our networks", _prefixes(tunnel.remote_selectors)
    yield "Mode", "transport" if protection.transport else "tunnel"
    yield "Authentication", _AUTH[protection.auth]
    yield from _static(tunnel) if protection.auth is Auth.STATIC else _negotiated(tunnel)
    if protection.lifetime_kb:
        yield "SA volume", f"{protection.lifetime_kb} KB"
    yield "Replay protection", "off" if protection.replay_window == 0 else "on"
    yield "Compression", "IPComp, DEFLATE" if protection.compress else "none"
    if protection.auth is not Auth.CERTIFICATE:
        yield "Key", "sent to you separately"


def _static(tunnel: Tunnel) -> Iterator[tuple[str, str]]:
    yours, ours = tunnel.local.name, tunnel.remote.name
    for protocol, proposal in layers(tunnel.protection):
        if proposal:
            yield f"{protocol} algorithms", str(proposal)
        for way, ends in ("you to us", (yours, ours)), ("us to you", (ours, yours)):
            yield f"{protocol} SPI, {way}", f"{spi_of(*ends, tunnel.protection, protocol):#010x}"
    yield "SA lifetime", f"{seconds} s" if (seconds := tunnel.protection.lifetime) else "unlimited"


def _negotiated(tunnel: Tunnel) -> Iterator[tuple[str, str]]:
    protection = tunnel.protection
    children = protection.esp or protection.ah
    yield "IKE version", "2" if protection.ike_version == 2 else "1, main mode"
    for whose, identity in zip(("Your", "Our"), _identities(tunnel), strict=True):
        yield f"{whose} identity", f"{identity.value} ({identity.type.label})"
    yield "IKE proposals", _proposals(protection.ike)
    yield "IKE lifetime", f"{protection.ike_lifetime or _USUAL_LIFETIME} s"
    algorithms = tuple(replace(proposal, group=None) for proposal in children)
    yield f"{'ESP' if protection.esp else 'AH'} proposals", _proposals(algorithms)
    group = children[0].group
    yield "PFS", f"{group.keyword} (group {group.number})" if group else "none"
    yield "SA lifetime", f"{protection.lifetime or _USUAL_LIFETIME} s"
    yield "Dead-peer detection", f"after {protection.dpd} s" if protection.dpd else "off"


def _swanctl(tunnel: Tunnel) -> _Section:
    protection = tunnel.protection
    yours, ours = map(_swanctl_identity, _identities(tunnel))
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{tunnel.remote.name}-{protection.name}")
    lifetime = protection.lifetime or _USUAL_LIFETIME
    child = {
        "mode": "transport" if protection.transport else "tunnel",
        "local_ts": _prefixes(tunnel.local_selectors),
        "remote_ts": _prefixes(tunnel.remote_selectors),
        "esp_proposals" if protection.esp else "ah_proposals": _proposals(
            protection.esp or protection.ah
        ),
        "rekey_time": f"{lifetime * REKEY_AT_PERCENT // 100}s",
        "life_time": f"{lifetime}s",
        "ipcomp": "yes" if protection.compress else "no",
        "start_action": "start" if stays_up(tunnel) else "trap",
    }
    if tunnel.remote.dynamic:
        del child["start_action"]
    proof = {"auth": "psk" if protection.auth is Auth.PSK else "pubkey"}
    connection: _Section = {
        "version": str(protection.ike_version),
        "remote_addrs": _endpoint(tunnel.remote, "%any"),
        "proposals": _proposals(protection.ike),
        "rekey_time": f"{(protection.ike_lifetime or _USUAL_LIFETIME) * REKEY_AT_PERCENT // 100}s",
        "dpd_delay": f"{protection.dpd}s",
        "local": proof | {"id": yours},
        "remote": proof | {"id": ours},
        "children": {name: child},
    }
    if protection.auth is Auth.CERTIFICATE:
        return {"connections": {name: connection}}
    secret = {"id-1": yours, "id-2": ours, "secret": f'"{KEY_PLACEHOLDER}"'}
    return {"connections": {name: connection}, "secrets": {f"ike-{name}": secret}}


def _lines(section: _Section, indent: str = "") -> Iterator[str]:
    for key, value in section.items():
        if isinstance(value, str):
            yield f"{indent}{key} = {value}\n"
        else:
            yield f"{indent}{key} {{\n"
            yield from _lines(value, indent + "    ")
            yield f"{indent}}}\n"


def _identities(tunnel: Tunnel) -> tuple[Identity, Identity]:
    yours, ours, protection = tunnel.local, tunnel.remote, tunnel.protection
    return identity_of(yours, ours, protection), identity_of(ours, yours, protection)


def _swanctl_identity(identity: Identity) -> str:
    text = str(identity)
    if identity.type is IdentityType.DISTINGUISHED_NAME:  # strongSwan's order is RFC 4514's reverse
        text = ", ".join(part.strip() for part in reversed(re.split(r"(?<!\\),", text)))
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{_ID_PREFIXES.get(identity.type, "")}{escaped}"'


def _endpoint(end: Gateway, otherwise: str) -> str:
    return otherwise if end.endpoint is None else format_address(end.endpoint)


def _prefixes(addresses: Addresses) -> str:
    prefixes = addresses.prefixes()
    return ", ".join(f"{format_address(each.first)}/{each.prefix_length}" for each in prefixes)


def _proposals(proposals: tuple[Proposal, ...]) -> str:
    return ", ".join(map(str, proposals))
