"""The transforms of ESP, AH and IPComp, which static and negotiated tunnels share."""

from palisade.compiler.pool import Pool
from palisade.policy.model import Protection
from palisade.policy.proposals import Proposal
from palisade.rows import Row

_DEFLATE = 2


def put_transform(pool: Pool, protection: Protection, proposal: Proposal) -> str:
    """ESP's if the proposal has a cipher, and otherwise AH's."""
    integrity = proposal.hash.integrity_number if proposal.hash else 0
    checks_replay = "false" if protection.replay_window == 0 else "true"
    row: Row
    if proposal.cipher:
        table, prefix = "ipsaEspTransformTable", "ipsaEspTran"
        row = {
            "ipsaEspTranCipherTransformId": proposal.cipher.transform,
            "ipsaEspTranCipherKeyLength": proposal.cipher.key_bits,
            "ipsaEspTranIntegrityAlgorithmId": integrity,
            "ipsaEspTranReplayPrevention": checks_replay,
        }
    else:
        table, prefix = "ipsaAhTransformTable", "ipsaAhTran"
        row = {"ipsaAhTranAlgorithm": integrity, "ipsaAhTranReplayProtection": checks_replay}
    limits: Row = {
        f"{prefix}MaxLifetimeSec": protection.lifetime,
        f"{prefix}MaxLifetimeKB": protection.lifetime_kb,
        f"{prefix}ReplayWindowSize": protection.replay_window or 0,
    }
    return pool.share(table, row, limits)


def put_compression(pool: Pool) -> str:
    return pool.share("ipsaIpcompTransformTable", {"ipsaIpcompTranAlgorithm": _DEFLATE})


def handling(protection: Protection, prefix: str) -> Row:
    """The columns that both kinds of action have, each under its own prefix."""
    return {
        f"{prefix}DFHandling": "clear" if protection.clear_df else "copy",
        f"{prefix}DoActionLogging": "true" if protection.log_sas else "false",
        f"{prefix}DoPacketLogging": -1
        if protection.log_packets is None
        else protection.log_packets,
    }
