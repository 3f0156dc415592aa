"""The external peers of the latest revision: `services.peers`."""

from dataclasses import dataclass

from palisade import sheet
from palisade.errors import InvalidError
from palisade.policy.model import PolicyFile
from palisade.policy.routes import tunnels_of
from palisade.services import revisions
from palisade.services.drafts.storage import Storage
from palisade_db import Database


@dataclass(frozen=True)
class PeerInfo:
    name: str
    gateways: tuple[str, ...]  # that have a tunnel to it


@dataclass(frozen=True)
class Peers:
    database: Database
    storage: Storage  # which remembers the revisions that it has read

    def all(self) -> list[PeerInfo]:
        file = self._latest()
        return [_info(file, name) for name in sorted(file.peers)] if file else []

    def sheets(self, peer: str) -> list[sheet.Sheet]:
        """What the other side must set, for each of its tunnels. They hold no key."""
        if file := self._latest():
            return sheet.sheets(file, peer)
        raise InvalidError("nothing is deployed yet.", "Deploy a policy that names the peer.")

    def _latest(self) -> PolicyFile | None:
        number = revisions.latest(self.database)
        return self.storage.revision(number).file() if number else None


def _info(file: PolicyFile, name: str) -> PeerInfo:
    gateways = {tunnel.remote.name for tunnel in tunnels_of(file, name).values()}
    return PeerInfo(name, tuple(sorted(gateways)))
