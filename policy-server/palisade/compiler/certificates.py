"""The rows of a gateway's certificate, and of the CAs whose certificates it believes."""

import re
from dataclasses import dataclass

from palisade.compiler.pool import Pool, digest
from palisade.policy.identities import IdentityType
from palisade.rows import Row, Secret

ANY_INTERFACE = 1  # the agent uses the identity with the lowest ifIndex for all

_SEGMENT = 1024
_DNS_NAME = re.compile(r"[a-z0-9]+([.-][a-z0-9]+)*")  # in lower case, since IKE ignores case


@dataclass(frozen=True)
class Trust:
    """A CA."""

    chain: bytes  # its certificate in DER; or in PEM, followed by those above it
    crl: bytes | None = None  # in DER. There is none while nothing is revoked.


@dataclass(frozen=True)
class Certified:
    """What a gateway proves itself with."""

    certificate: bytes  # in DER
    key: str  # the row of palisadeKeyTable
    trust: Trust


def certificate_identity(gateway: str) -> str:
    """The DNS name that the gateway's certificate bears, and that it goes by in IKE."""
    if _DNS_NAME.fullmatch(gateway):
        return gateway
    return f"{digest(gateway, 10).hex()}.palisade"


def put_certificate(pool: Pool, certified: Certified) -> str:
    """Gives the IKE identity's context, which stays when the certificate is renewed."""
    links: Row = {
        "ipsaCredMngName": _put_authority(pool, certified.trust),
        "palisadeCredGatewayKey": certified.key,
    }
    credential = _put_material(pool, certified.certificate, links)
    context = pool.name("certificate")
    index = ANY_INTERFACE, int(IdentityType.DOMAIN_NAME), context
    pool.put("ipiaIkeIdentityTable", index, {"ipiaIkeIdCredentialName": credential})
    return context


def put_trust(pool: Pool, trust: Trust) -> str:
    """Gives the credential of a peer that may show any certificate of that CA."""
    return _put_material(pool, b"", {"ipsaCredMngName": _put_authority(pool, trust)})


def _put_authority(pool: Pool, trust: Trust) -> str:
    row: Row = {"ipiaIcmsCredentialName": _put_material(pool, trust.chain, {})}
    name = pool.share("ipiaIpsecCredMngServiceTable", row)
    if trust.crl is not None:
        crl = _put_material(pool, trust.crl, {})
        pool.put("ipiaCredMngCRLTable", (name, name), {"palisadeCmcCredentialName": crl})
    return name


def _put_material(pool: Pool, content: bytes, links: Row) -> str:
    """New content gets new rows, so that the gateway never sees it in part."""
    name = pool.name((content, *links.values()))
    row: Row = {"ipsaCredType": "x509", "ipsaCredAdminStatus": "enabled"} | links
    if len(content) <= _SEGMENT:
        row["ipsaCredCredential"] = content
    else:
        for number, start in enumerate(range(0, len(content), _SEGMENT), 1):
            part = content[start : start + _SEGMENT]
            unreadable = Secret(digest(part, 16).hex(), part)  # as every segment is
            pool.put("ipsaCredentialSegmentTable", (name, number), {"ipsaCredSegValue": unreadable})
    pool.put("ipsaCredentialTable", (name,), row)
    return name
