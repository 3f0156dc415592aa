"""The rows of negotiated tunnels: one for each peer and protection."""

from collections.abc import Callable
from dataclasses import dataclass

from palisade.compiler.pool import Pool, digest
from palisade.manifest import DeployedTunnel
from palisade.policy.addresses import Addresses, family_of, pack
from palisade.policy.model import Gateway, PolicyFile, Protection
from palisade.policy.proposals import Proposal
from palisade.rows import Key, Secret

Keyring = Callable[[str, str, Protection], Secret]
"""The key of the tunnel between two gateways, whichever is named first."""

# Numbers from IANA's IKEv1 and IPsec DOI registries, which the action modules refer to.
_ESP = 3
_ID_FQDN = 2
_PRE_SHARED_KEY = 1
_IKE_AES_CBC = 7
_IKE_PRIVATE_USE = 65000  # plus IKEv2's number, for the ciphers that IKEv1 never had
_IKE_HASHES = {256: 4, 384: 5, 512: 6}
_ESP_INTEGRITY = {None: 0, 256: 5, 384: 6, 512: 7}

_ACTIONS = "ipiaIpsecActionTable"
_REKEY_AT_PERCENT = 90


@dataclass
class _Tunnel:
    peer: Gateway
    protection: Protection
    local: Addresses
    remote: Addresses


class Tunnels:
    """Tunnels are named for their peer and protection, so they outlive changes to the rules."""

    def __init__(self, pool: Pool, file: PolicyFile, gateway: Gateway, keyring: Keyring) -> None:
        self._pool = pool
        self._file = file
        self._gateway = gateway
        self._keyring = keyring
        self._tunnels: dict[str, _Tunnel] = {}

    def use(self, peer: str, protection: Protection, local: Addresses, remote: Addresses) -> Key:
        """The action that carries traffic between those addresses."""
        name = self._pool.name(("tunnel", peer, protection.name))
        other = self._file.gateways[peer]
        tunnel = self._tunnels.setdefault(
            name, _Tunnel(other, protection, self._gateway.networks, other.networks)
        )
        # Beyond a gateway's networks, only its own address can be added here.
        tunnel.local |= local
        tunnel.remote |= remote
        return Key(_ACTIONS, (name,))

    def finish(self) -> dict[str, DeployedTunnel]:
        for name, tunnel in self._tunnels.items():
            self._peer(name, tunnel)
            self._ike_action(name, tunnel)
            self._ipsec_action(name, tunnel.protection)
            self._selectors(name, "local", tunnel.local)
            self._selectors(name, "remote", tunnel.remote)
        return {
            name: DeployedTunnel(tunnel.peer.name, tunnel.protection.name)
            for name, tunnel in self._tunnels.items()
        }

    def _peer(self, name: str, tunnel: _Tunnel) -> None:
        own, peer, protection = self._gateway, tunnel.peer, tunnel.protection
        assert own.address is not None, "the reader refuses a tunnel's end without an address"
        assert peer.endpoint is not None
        self._pool.put(
            "ipsaCredentialTable",
            (name,),
            {
                "ipsaCredType": "sharedSecret",
                "ipsaCredCredential": self._keyring(own.name, peer.name, protection),
                "ipsaCredAdminStatus": "enabled",
            },
        )
        self._pool.put(
            "ipsaPeerIdentityTable",
            (name, 1),
            {
                "ipsaPeerIdType": _ID_FQDN,
                "ipsaPeerIdValue": _identity(peer, own, protection).encode(),
                "ipsaPeerIdAddressType": f"ipv{family_of(peer.endpoint)}",
                "ipsaPeerIdAddress": pack(peer.endpoint),
                "ipsaPeerIdCredentialName": name,
                "palisadePeerLocalAddressType": f"ipv{family_of(own.address)}",
                "palisadePeerLocalAddress": pack(own.address),
            },
        )

    def _ike_action(self, name: str, tunnel: _Tunnel) -> None:
        identity = _identity(self._gateway, tunnel.peer, tunnel.protection)
        self._pool.put(
            "ipiaIkeActionTable",
            (name,),
            {
                "ipiaIkeActParametersName": self._parameters(),
                "ipiaIkeActIdentityType": _ID_FQDN,
                "ipiaIkeActIdentityContext": identity,
                "ipiaIkeActPeerName": name,
            },
        )
        proposal = self._ike_proposal(tunnel.protection.ike[0])
        self._pool.put("ipiaIkeActionProposalsTable", (name, 1), {"ipiaIkeActPropName": proposal})

    def _ipsec_action(self, name: str, protection: Protection) -> None:
        self._pool.put(
            _ACTIONS,
            (name,),
            {
                "ipiaIpsecActParametersName": self._parameters(),
                "ipiaIpsecActProposalsName": self._esp_proposal(protection.esp[0]),
                "ipiaIpsecActPeerGatewayIdName": name.encode(),
                "ipiaIpsecActUsePfs": "true" if protection.esp[0].group else "false",
                "ipiaIpsecActUseIkeGroup": "false",
                "ipiaIpsecActGroupId": protection.esp[0].group.number
                if protection.esp[0].group
                else 0,
                "ipiaIpsecActGranularity": "subnet",
                "palisadeIpsecActAlwaysUp": "true" if protection.always_up else "false",
            },
        )

    def _selectors(self, name: str, side: str, addresses: Addresses) -> None:
        for number, prefix in enumerate(addresses.prefixes(), 1):
            self._pool.put(
                "palisadeSelectorTable",
                (name, side, number),
                {
                    "palisadeSelectorAddressType": f"ipv{prefix.family}",
                    "palisadeSelectorAddress": pack(prefix.first),
                    "palisadeSelectorPrefixLength": prefix.prefix_length or 0,
                },
            )

    def _parameters(self) -> str:
        return self._pool.share(
            "ipiaSaNegotiationParametersTable",
            {
                "ipiaSaNegParamRefreshThreshSecs": _REKEY_AT_PERCENT,
                "ipiaSaNegParamRefreshThresholdKB": _REKEY_AT_PERCENT,
            },
        )

    def _ike_proposal(self, proposal: Proposal) -> str:
        assert proposal.cipher
        assert proposal.hash
        assert proposal.group
        cipher = proposal.cipher.ike_number
        return self._pool.share(
            "ipiaIkeProposalTable",
            {
                "ipiaIkePropCipherAlgorithm": cipher,
                "ipiaIkePropCipherKeyLength": proposal.cipher.key_bits,
                "ipiaIkePropHashAlgorithm": proposal.hash.ike_number,
                "ipiaIkePropDhGroup": proposal.group.number,
                "ipiaIkePropAuthenticationMethod": _PRE_SHARED_KEY,
            },
        )

    def _esp_proposal(self, proposal: Proposal) -> str:
        assert proposal.cipher
        name = self._pool.share(
            "ipsaEspTransformTable",
            {
                "ipsaEspTranCipherTransformId": proposal.cipher.transform,
                "ipsaEspTranCipherKeyLength": proposal.cipher.key_bits,
                "ipsaEspTranIntegrityAlgorithmId": proposal.hash.integrity_number
                if proposal.hash
                else 0,
                "ipsaEspTranReplayPrevention": "true",
            },
        )
        put = self._pool.put
        put("ipiaIpsecTransformsTable", (_ESP, name, 1), {"ipiaIpsecTranTransformName": name})
        put("ipiaIpsecProposalsTable", (name, 1, _ESP), {"ipiaIpsecPropTransformsName": name})
        return name


def _identity(gateway: Gateway, peer: Gateway, protection: Protection) -> str:
    """Each end of each tunnel has its own, which tells apart tunnels with equal selectors.

    Both ends must derive the same text, also when they were deployed by different versions.
    """
    return f"{digest((gateway.name, peer.name, protection.name), 10).hex()}.palisade"
