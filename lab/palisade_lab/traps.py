"""A real snmptrapd on the manager's node."""

from dataclasses import dataclass

from palisade_lab.base import MIBS, eventually
from palisade_lab.gateway import MANAGER, SNMPD_CONF, Gateway
from palisade_lab.network import Network
from palisade_lab.node import Daemon
from palisade_lab.snmp import Reading, parse_varbinds

BEGIN, END = "<notification>\n", "\n</notification>"


@dataclass(frozen=True)
class Notification:
    name: str
    objects: dict[str, Reading]
    """By name, without the instance."""


class TrapSink:
    """Receives the notifications of one gateway, whose snmpd and agent it restarts."""

    def __init__(self, net: Network, gateway: Gateway) -> None:
        layout = f"{BEGIN}%V\n%v{END}\n".replace("\n", r"\n")
        argv = ["snmptrapd", "-f", "-n", "-X", "-Le", "-C", "--disableAuthorization=yes"]
        argv += ["-M", str(MIBS), "-m", "ALL", "-ObsUtx", "--hexOutputLength=0", "-F", layout]
        self._daemon: Daemon = Daemon(
            net.nodes["manager"],
            "snmptrapd",
            [*argv, f"udp:{MANAGER}:162"],
            {"SNMP_PERSISTENT_DIR": "/run/snmp"},
            ready=lambda: "NET-SNMP version" in self._daemon.log(),
        )
        self._daemon.start()
        gateway.write(SNMPD_CONF, f"{gateway.read(SNMPD_CONF)}trap2sink {MANAGER} lab\n")
        gateway.agent.stop()  # it would take a second to reconnect
        gateway.snmpd.restart()
        gateway.agent.start()

    def received(self, name: str, **objects: Reading) -> list[Notification]:
        """Those so far that have this name and these values."""
        found = []
        for text in self._daemon.log().split(END)[:-1]:
            _uptime, (_, kind), *rest = parse_varbinds(text.partition(BEGIN)[2]).items()
            values = {instance.partition(".")[0]: value for instance, value in rest}
            if kind == name and objects.items() <= values.items():
                found.append(Notification(name, values))
        return found

    def expect(self, name: str, count: int = 1, **objects: Reading) -> Notification:
        """Wait until so many have come, and return the last."""
        return eventually(
            lambda: self.received(name, **objects)[count - 1 :], f"{name} with {objects}"
        )[-1]
