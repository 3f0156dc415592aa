"""The lab's one shape of network: sites around a router, and a manager beside them."""

import contextlib
from collections.abc import Collection, Iterator, Sequence

from palisade_lab.base import LabError
from palisade_lab.gateway import MANAGER, Gateway, start_daemons
from palisade_lab.lab import Lab
from palisade_lab.network import Network
from palisade_lab.node import End, Link, Node, plug

ROUTER = ["192.0.2.254", "2001:db8::fe"]
INTERNET = ["203.0.113.0/24", "172.16.0.0/12", "2001:db8:ffff::/48"]
EVERYWHERE = ["0.0.0.0/0", "::/0"]
MOST_SITES = 253


def _site_links(gateway: Gateway, number: int, router: Node, manager: Node) -> Iterator[Link]:
    lan = gateway.host.owns
    host_addresses = [f"10.{number}.0.5", f"2001:db8:{number}::5"]
    yield (
        End(gateway, "lan", [gateway.inside, gateway.inside6], routes=lan),
        End(gateway.host, "eth0", host_addresses, routes=EVERYWHERE, answers_for=lan),
    )
    yield (
        End(gateway, "wan", [gateway.address, gateway.address6], routes=EVERYWHERE),
        End(router, gateway.name, ROUTER, routes=lan, answers_for=INTERNET),
    )
    if gateway.managed:
        yield (
            End(gateway, "mgmt", [gateway.management_address]),
            End(manager, gateway.name, [MANAGER]),
        )


@contextlib.contextmanager
def sites(
    lab: Lab,
    *names: str,
    plain: Collection[str] = (),
    agent_options: Sequence[str] = (),
    charon_options: str = "",
    snmpd_options: Sequence[str] = (),
) -> Iterator[Network]:
    """Build a site for each name, and check the agents' health when done with them."""
    if not 0 < len(names) <= MOST_SITES or len(set(names)) < len(names):
        raise LabError(f"a network has 1 to {MOST_SITES} sites, each with a name of its own")
    nodes: list[Node] = []
    try:
        nodes.append(router := Node(lab, "internet", ROUTER + INTERNET, forwarding=True))
        nodes.append(manager := Node(lab, "manager", [MANAGER]))
        links: list[Link] = []
        for number, name in enumerate(names, 1):
            lan = [f"10.{number}.0.0/16", f"2001:db8:{number}::/48"]
            nodes.append(host := Node(lab, f"{name}-host", lan))
            managed_by = None if name in plain else manager
            gateway = Gateway(
                lab, name, number, host, managed_by, agent_options, charon_options, snmpd_options
            )
            nodes.append(gateway)
            links += _site_links(gateway, number, router, manager)
        plug(links)
        network = Network(router, nodes)
        start_daemons(list(network.gateways.values()))
        yield network
        for gateway in network.gateways.values():
            gateway.check()
    finally:
        for node in reversed(nodes):
            with contextlib.suppress(LabError):  # the lab has ended, and the node with it
                node.close()
