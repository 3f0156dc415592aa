"""A set of linked nodes, and the traffic that can be sent among them."""

import contextlib
import ipaddress
from collections.abc import Iterable
from typing import Any

from palisade_lab.base import LabError, eventually
from palisade_lab.gateway import Gateway
from palisade_lab.inside import flows
from palisade_lab.node import Node
from palisade_lab.traffic import Flow, Outcome, Transfer, Verdict


class Network:
    """`router` stands between the gateways; what it receives from each is that one's capture."""

    def __init__(self, router: Node, nodes: Iterable[Node]) -> None:
        self.lab = router.lab
        self.nodes = {node.name: node for node in nodes}
        self.gateways = {name: g for name, g in self.nodes.items() if isinstance(g, Gateway)}
        self._router = router
        self._owners = sorted(
            (
                (ipaddress.ip_network(each), node)
                for node in self.nodes.values()
                for each in node.owns
            ),
            key=lambda owner: -owner[0].prefixlen,
        )

    def __getitem__(self, name: str) -> Gateway:
        return self.gateways[name]

    def owner(self, address: str) -> Node:
        parsed = ipaddress.ip_address(address)
        for prefix, node in self._owners:
            if parsed in prefix:
                return node
        raise LabError(f"no node of the lab has the address {address}")

    def _path(self, flow: Flow) -> flows.Path:
        sender = self.nodes[flow.sender] if flow.sender else self.owner(flow.source)
        landing = flow.landing[0]
        receiver = sender if ipaddress.ip_address(landing).is_loopback else self.owner(landing)
        return flows.Path(flow, sender.machine, receiver.machine, self._router.machine)

    def probe_all(self, batch: Iterable[Flow]) -> list[Outcome]:
        return self.lab.call(flows.probe, [self._path(flow) for flow in batch])

    def probe(self, flow: Flow) -> Outcome:
        return self.probe_all([flow])[0]

    def verdict(self, source: str, destination: str, service: str, **options: Any) -> Verdict:
        return self.probe(Flow(source, destination, service, **options)).verdict

    def await_tunnel(self, flow: Flow, timeout: float = 60) -> Outcome:
        """Probe until the flow is answered under ESP: IKE starts with a packet that is lost."""

        def answered() -> Outcome | None:
            outcome = self.probe(flow)
            if outcome.verdict == "clear":
                raise LabError(f"{flow} went in clear: {outcome}")
            return outcome if outcome.replied else None

        return eventually(answered, f"a tunnel to carry {flow}", timeout)

    def converse(self, flow: Flow) -> contextlib.closing[flows.Conversation]:
        return contextlib.closing(self.lab.create(flows.Conversation, self._path(flow)))

    def stream(self, flow: Flow, rate: float = 50) -> contextlib.closing[flows.Stream]:
        """Send at most `rate` datagrams a second, and have each answered."""
        return contextlib.closing(self.lab.create(flows.Stream, self._path(flow), rate))

    def transfer(self, flow: Flow, size: int, timeout: float = 20) -> Transfer:
        with self.converse(flow) as conversation:
            return conversation.transfer(size, timeout)

    def logs(self, lines: int = 40) -> str:
        """The end of every daemon's log."""
        return "\n".join(
            f"{node.name} {daemon.name}: {line}"
            for node in self.nodes.values()
            for daemon in node.daemons.values()
            for line in daemon.log().splitlines()[-lines:]
        )
