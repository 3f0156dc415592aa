"""The services of a server elsewhere, as far as the CLI uses them, through its REST API.

Each method takes and answers what its namesake in `palisade.services` does. The CLI is typed
against both, so mypy finds a call that only one of them has.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

from palisade.analysis.results import Trace
from palisade.policy import reader
from palisade.policy.model import PolicyFile
from palisade.remote.access import RemoteAccess, RemoteAudit
from palisade.remote.connection import Connection, decode, segment
from palisade.remote.keys import RemoteKeys
from palisade.services import Login, Options
from palisade.services.deployments.planning import Progress
from palisade.services.doctor import Examination
from palisade.services.reports import (
    DeploymentReport,
    DeploymentStatus,
    GatewayInfo,
    GatewayStatus,
    Revision,
    RevisionInfo,
)

__all__ = ["Connection", "RemoteServices"]


@dataclass(frozen=True)
class RemoteDeployments:
    api: Connection

    def get(self, number: int) -> DeploymentStatus:
        return decode(DeploymentStatus, self.api.get(f"/deployments/{number}"))

    def recent(self, limit: int) -> list[DeploymentStatus]:
        return self.api.every(DeploymentStatus, "/deployments", limit)


class RemoteServices:
    def __init__(self, api: Connection) -> None:
        self.api = api
        self.access = RemoteAccess(api)
        self.audit = RemoteAudit(api)
        self.deployments = RemoteDeployments(api)
        self.keys = RemoteKeys(api)

    def gateways(self) -> list[GatewayInfo]:
        return self.api.every(GatewayInfo, "/gateways")

    def add_gateway(self, name: str, endpoint: str, login: Login) -> GatewayInfo:
        body = {"name": name, "address": endpoint, **asdict(login)}
        return decode(GatewayInfo, self.api.call("POST", "/gateways", body))

    def release_gateway(self, name: str, progress: Progress) -> None:
        self.api.call("POST", f"/gateways/{segment(name)}/release", None, progress)

    def remove_gateway(self, name: str) -> GatewayInfo:
        return decode(GatewayInfo, self.api.call("DELETE", f"/gateways/{segment(name)}"))

    def statuses(self, names: Iterable[str] | None, *, rules: bool) -> list[GatewayStatus]:
        answer = self.api.get("/status", gateway=list(names or ()), rules=rules)
        return decode(list[GatewayStatus], answer["gateways"])

    def examine(self, name: str) -> Examination:
        return decode(Examination, self.api.get(f"/gateways/{segment(name)}/diagnosis"))

    def tunnel_command(self, gateway: str, tunnel: str, command: str) -> list[str]:
        path = f"/gateways/{segment(gateway)}/tunnels/{segment(tunnel)}/{command}"
        return decode(list[str], self.api.call("POST", path)["tunnels"])

    def set_secret(self, name: str, value: bytes) -> None:
        self.api.call("PUT", f"/secrets/{segment(name)}", {"value": value})

    def plan(self, file: PolicyFile, progress: Progress, *, options: Options) -> DeploymentReport:
        answer = self.api.call("POST", "/plan", _proposal(file, options), progress)
        return decode(DeploymentReport, answer)

    def apply(
        self,
        file: PolicyFile,
        progress: Progress,
        *,
        message: str,
        options: Options,
        based_on: int | None,
    ) -> DeploymentReport:
        body = _proposal(file, options) | {"message": message, "based_on": based_on}
        return decode(DeploymentReport, self.api.call("POST", "/apply", body, progress))

    def deploy_keys(self, progress: Progress) -> DeploymentReport:
        return decode(DeploymentReport, self.api.call("POST", "/keys/deploy", None, progress))

    def rollback_target(self, number: int | None) -> tuple[int, PolicyFile]:
        target = self._revision("previous" if number is None else number)
        return target.number, reader.parse(target.source.encode(), f"revision {target.number}")

    def revisions(self) -> list[RevisionInfo]:
        return self.api.every(RevisionInfo, "/revisions")

    def revision(self, number: int) -> Revision:
        return self._revision(number)

    def export(self) -> str | None:
        latest = self.api.every(RevisionInfo, "/revisions", 1)
        return self.revision(latest[0].number).source if latest else None

    def mends_drift(self) -> bool:
        return decode(bool, self.api.get("/settings")["auto_mend"])

    def set_mending(self, on: bool) -> None:
        self.api.call("PUT", "/settings/auto-mend", {"enabled": on})

    def trace(
        self,
        source: str,
        destination: str,
        service: str,
        gateway: str | None,
        *,
        live: bool,
        **details: str | None,
    ) -> Trace:
        packet = {"source": source, "destination": destination, "service": service, **details}
        return decode(Trace, self.api.get("/trace", **packet, gateway=gateway, live=live))

    def _revision(self, which: int | str) -> Revision:
        return decode(Revision, self.api.get(f"/revisions/{which}"))


def _proposal(file: PolicyFile, options: Options) -> dict[str, object]:
    return {"source": file.source, "name": file.name, "options": asdict(options)}
