"""The rows of a gateway's tunnels: one for each peer and protection."""

from palisade.compiler.keyring import Keyring
from palisade.compiler.negotiated import put_negotiated
from palisade.compiler.pool import Pool
from palisade.compiler.static import put_static
from palisade.manifest import DeployedTunnel
from palisade.policy import routes
from palisade.policy.addresses import Addresses, family_of, pack
from palisade.policy.model import Auth, PolicyFile, Protection
from palisade.rows import WEAK_ALGORITHMS, Key, Row

_NEED_NO_OPT_IN = {"sha1", "null"}  # at the agent


def action_of(pool: Pool, peer: str, protection: Protection) -> Key:
    """Tunnels are named for their peer and protection, so they outlive changes to the rules."""
    name = _name(pool, peer, protection)
    if protection.auth is Auth.STATIC:
        return Key("ipsaSaPreconfiguredActionTable", (name, "outbound"))
    return Key("ipiaIpsecActionTable", (name,))


def put_tunnels(
    pool: Pool, file: PolicyFile, gateway: str, keyring: Keyring
) -> dict[str, DeployedTunnel]:
    deployed = {}
    for tunnel in routes.tunnels_of(file, gateway).values():
        remote, protection = tunnel.remote, tunnel.protection
        name = _name(pool, remote.name, protection)
        peer = _address("ipsaPeerIdAddress", remote.endpoint)
        if protection.auth is Auth.STATIC:
            put_static(pool, name, tunnel, keyring(gateway, remote.name, protection))
        else:
            identity, credential = put_negotiated(pool, name, tunnel, keyring)
            peer = {
                "ipsaPeerIdType": int(identity.type),
                "ipsaPeerIdValue": identity.value.encode(),
                **peer,
                "ipsaPeerIdCredentialName": credential,
            }
        peer |= _address("palisadePeerLocalAddress", tunnel.local.address)
        pool.put("ipsaPeerIdentityTable", (name, 1), peer)
        if not protection.transport:
            _selectors(pool, name, "local", tunnel.local_selectors)
            _selectors(pool, name, "remote", tunnel.remote_selectors)
        if not _NEED_NO_OPT_IN.issuperset(protection.weaknesses):
            pool.rows[WEAK_ALGORITHMS] = {WEAK_ALGORITHMS.table: "true"}
        negotiated = protection.auth is not Auth.STATIC
        deployed[name] = DeployedTunnel(remote.name, protection.name, negotiated)
    return deployed


def _name(pool: Pool, peer: str, protection: Protection) -> str:
    kind = "static tunnel" if protection.auth is Auth.STATIC else "tunnel"
    return pool.name((kind, peer, protection.name))


def _address(column: str, address: int | None) -> Row:
    if address is None:
        return {}
    return {f"{column}Type": f"ipv{family_of(address)}", column: pack(address)}


def _selectors(pool: Pool, name: str, side: str, addresses: Addresses) -> None:
    for number, prefix in enumerate(addresses.prefixes(), 1):
        row = _address("palisadeSelectorAddress", prefix.first)
        row["palisadeSelectorPrefixLength"] = prefix.prefix_length or 0
        pool.put("palisadeSelectorTable", (name, side, number), row)
