"""A remote server's keys and certificates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from palisade.errors import printable
from palisade.remote.connection import Connection, decode, segment
from palisade.services.certificates.service import CertificateInfo
from palisade.services.key_care import RevealedKey
from palisade.services.reports import KeyOutcome
from palisade.services.snmp_keys import Passphrases


@dataclass(frozen=True)
class RemoteCertificates:
    api: Connection

    def all(self) -> list[CertificateInfo]:
        return self.api.every(CertificateInfo, "/certificates")

    def authority(self) -> str:
        return decode(str, self.api.get("/ca/certificate")["pem"])

    def crl(self) -> str:
        return decode(str, self.api.get("/ca/crl")["pem"])

    def renew(self, names: Sequence[str]) -> list[KeyOutcome]:
        answer = self.api.call("POST", "/certificates/renew", {"gateways": names})
        return decode(list[KeyOutcome], answer["outcomes"])

    def revoke(self, holder: str, serial: str | None) -> list[str]:
        answer = self.api.call("POST", "/certificates/revoke", {"holder": holder, "serial": serial})
        return decode(list[str], answer["serials"])

    def request(self, name: str) -> str:
        answer = self.api.call("POST", f"/gateways/{segment(name)}/certificate-request")
        return decode(str, answer["pem"])

    def import_chain(self, name: str, sources: Mapping[str, bytes]) -> str:
        body = {"files": [_file(*source) for source in sources.items()]}
        answer = self.api.call("PUT", f"/gateways/{segment(name)}/certificate", body)
        return decode(str, answer["serial"])

    def import_crl(self, source: str, content: bytes) -> int:
        return decode(int, self.api.call("POST", "/crls", _file(source, content))["entries"])

    def sign(self, peer: str, source: str, content: bytes) -> str:
        path = f"/peers/{segment(peer)}/certificates"
        return decode(str, self.api.call("POST", path, _file(source, content))["pem"])


@dataclass(frozen=True)
class RemoteKeys:
    api: Connection

    @property
    def certificates(self) -> RemoteCertificates:
        return RemoteCertificates(self.api)

    def rotate_tunnels(self, gateways: Sequence[str] | None) -> int:
        return decode(int, self.api.call("POST", "/keys/rotate", {"gateways": gateways})["keys"])

    def rotate_peer(self, peer: str) -> int:
        return decode(int, self.api.call("POST", f"/peers/{segment(peer)}/keys/rotate")["keys"])

    def reveal(self, peer: str) -> list[RevealedKey]:
        answer = self.api.call("POST", f"/peers/{segment(peer)}/keys/reveal")
        return decode(list[RevealedKey], answer["keys"])

    def rotate_snmp(
        self, gateways: Sequence[str] | None, passphrases: Passphrases | None
    ) -> list[KeyOutcome]:
        given = {"auth": passphrases[0], "priv": passphrases[1]} if passphrases else None
        body = {"gateways": gateways, "passphrases": given}
        return decode(
            list[KeyOutcome], self.api.call("POST", "/keys/rotate-snmp", body)["outcomes"]
        )


def _file(name: str, content: bytes) -> dict[str, object]:
    return {"name": printable(name), "content": content}
