"""What a campaign strikes: three sites under watch, and their server."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from palisade_lab.campaign.policies import SINK, SITES
from palisade_lab.campaign.server import Server
from palisade_lab.gateway import STATE_DIR, start_daemons
from palisade_lab.inside.disk import Disk
from palisade_lab.inside.watch import Watch
from palisade_lab.lab import Lab
from palisade_lab.network import Network
from palisade_lab.topology import sites

DISK_MEGABYTES = 64


class Fleet:
    def __init__(self, net: Network, server: Server, watch: Watch) -> None:
        self.lab, self.net, self.server, self.watch = net.lab, net, server, watch
        self.router = net.nodes["internet"]
        self.disks = {
            name: net.lab.create(Disk, gateway.machine, Path(STATE_DIR).name, DISK_MEGABYTES)
            for name, gateway in net.gateways.items()
        }
        self.until_mended = contextlib.ExitStack()
        """Closed when the fleet has converged."""
        self._outages: Counter[str] = Counter()
        self._counting = threading.Lock()

    @contextlib.contextmanager
    def outage(self, site: str) -> Iterator[None]:
        """Meanwhile the gateway may pass nothing."""
        self._count_outage(site, +1)
        yield
        self._count_outage(site, -1)

    def _count_outage(self, site: str, change: int) -> None:
        with self._counting:
            self._outages[site] += change
            self.watch.excuse(set(+self._outages))


@contextlib.contextmanager
def assemble(lab: Lab, folder: Path) -> Iterator[Fleet]:
    """The folder gets the server's key, and every process's log."""
    with contextlib.ExitStack() as resources:
        net = resources.enter_context(sites(lab, *SITES))
        resources.callback(lambda: (folder / "gateways.log").write_text(net.logs(lines=5000)))
        hosts = {name: gateway.host.machine for name, gateway in net.gateways.items()}
        watch = lab.create(Watch, net.nodes["internet"].machine, hosts)
        resources.callback(watch.close)
        fleet = Fleet(net, Server(folder, resources), watch)

        fleet.router.ip(f"route add blackhole {SINK}")
        net["oslo"].agent.argv += ["--backend", "iptables"]
        for gateway in net.gateways.values():
            gateway.reboot(start=False)  # onto its new disk
        start_daemons(list(net.gateways.values()))
        for name, gateway in net.gateways.items():
            login = {"auth_passphrase": gateway.auth_pass, "priv_passphrase": gateway.priv_pass}
            login |= {"name": name, "address": gateway.endpoint, "user": gateway.user}
            fleet.server.ask("POST", "/gateways", **login)
        fleet.server.ask("PUT", "/settings/auto-mend", enabled=True)
        yield fleet
