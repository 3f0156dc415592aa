"""A gateway: a forwarding node with snmpd, charon and the agent."""

import re
import secrets
from collections.abc import Sequence

from palisade_lab.base import LabError
from palisade_lab.lab import Lab
from palisade_lab.node import Daemon, Node, plug
from palisade_lab.relay import LOOPBACK, Relay
from palisade_lab.snmp import Snmp

AGENTX = "/run/agentx"
VICI = "/run/charon.vici"
STATE_DIR = "/run/disk/palisade"
SNMPD_CONF = "/run/disk/snmpd.conf"
STRONGSWAN_CONF = "/run/disk/strongswan.conf"
MANAGER = "198.18.0.1"
PALISADE_VERSION = ".1.3.6.1.4.1.8072.9999.4807.1.1.1.0"

# Each snmpd reads its interfaces every few seconds, under a lock that all namespaces share.
# Hundreds on one kernel do little else, unless they leave those tables out.
LEAN_SNMPD = ("-I", "vacm_conf,usmConf,usmUser,usmStats,snmpEngine,system_mib")

SNMPD_SETTINGS = """\
agentAddress udp:161,udp6:161
engineID {engine_id}
createUser {user} SHA-256 {auth_pass} AES {priv_pass}
rwuser {user} priv
master agentx
agentXSocket {agentx}
agentXTimeout 30
agentXRetries 0
dontLogTCPWrappersConnects yes
"""
CHARON_SETTINGS = """\
charon {{
    load = random nonce openssl aes sha1 sha2 hmac gcm kdf drbg pem pkcs1 pkcs8 x509 pubkey \
kernel-netlink socket-default vici
    install_routes = no
    filelog {{
        stderr {{
            default = 1
            time_format = %T
        }}
    }}
    {options}
}}
swanctl {{
    load = pem pkcs1 pkcs8 x509 pubkey openssl random
}}
"""
SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|runtime error:|-CRITICAL \*\*")


class Gateway(Node):
    """The gateway of site `number`. A plain one, with no `manager`, has only charon."""

    user = "palisade"

    def __init__(
        self,
        lab: Lab,
        name: str,
        number: int,
        host: Node,
        manager: Node | None,
        agent_options: Sequence[str] = (),
        charon_options: str = "",
        snmpd_options: Sequence[str] = (),
    ) -> None:
        self.address, self.address6 = f"192.0.2.{number}", f"2001:db8::{number}"
        self.inside, self.inside6 = f"10.{number}.0.1", f"2001:db8:{number}::1"
        self.network, self.network6 = f"10.{number}.0.0/24", f"2001:db8:{number}::/64"
        self.management_address = f"198.18.1.{number}"
        owns = [self.address, self.address6, self.inside, self.inside6, self.management_address]
        super().__init__(lab, name, owns, forwarding=True)
        self.host = host
        self.managed = manager is not None
        if lab.ipsec:
            self._add_charon(charon_options)
        if manager:
            self._add_snmpd(manager, snmpd_options)
            self._add_agent(agent_options)

    def _add_charon(self, options: str) -> None:
        self.write(STRONGSWAN_CONF, CHARON_SETTINGS.format(options=options))
        self.charon = Daemon(
            self,
            "charon",
            ["/usr/lib/ipsec/charon"],
            {"STRONGSWAN_CONF": STRONGSWAN_CONF},
            ready=lambda: self.machine.listens(VICI),
            pid_file="/run/charon.pid",
        )

    def _add_snmpd(self, manager: Node, options: Sequence[str]) -> None:
        self.auth_pass, self.priv_pass = secrets.token_hex(8), secrets.token_hex(8)
        settings = SNMPD_SETTINGS.format(
            engine_id=secrets.token_hex(8),  # snmpds that start together may draw the same one
            user=self.user,
            auth_pass=self.auth_pass,
            priv_pass=self.priv_pass,
            agentx=AGENTX,
        )
        self.write(SNMPD_CONF, settings)
        # With -C, snmpd reads its boot count only if it is told where it is.
        self.write("/run/disk/snmp/snmpd.conf", "")
        self.snmpd = Daemon(
            self,
            "snmpd",
            ["snmpd", "-f", "-Le", "-C", "-c", f"{SNMPD_CONF},/run/disk/snmp/snmpd.conf", *options],
            {"MIBS": "", "MIBDIRS": "", "SNMP_PERSISTENT_DIR": "/run/disk/snmp"},
            ready=lambda: self.machine.listens(AGENTX),
        )
        self.relay = Relay(manager, (self.management_address, 161))
        self.endpoint = f"{LOOPBACK}:{self.relay.port}"
        self.snmp = Snmp(self.endpoint, self.user, self.auth_pass, self.priv_pass)

    def _add_agent(self, options: Sequence[str]) -> None:
        argv = [self.lab.agent, "--agentx", AGENTX, "--state-dir", STATE_DIR, "--vici", VICI]
        argv += ["--snmpd-state", "/run/disk/snmp"]  # never the host's
        self.agent = Daemon(
            self,
            "agent",
            [*argv, "--manager", f"{MANAGER}/32", *options],
            {"SNMP_PERSISTENT_DIR": "/run/snmp", "UBSAN_OPTIONS": "print_stacktrace=1"},
            ready=lambda: self.snmp.serves(PALISADE_VERSION),
        )

    def swanctl(self, configuration: str) -> str:
        """Load a swanctl.conf. Like `swanctl --load-all`, this unloads all else."""
        self.write("/run/swanctl/swanctl.conf", configuration)
        command = "swanctl --load-all --noprompt --file /run/swanctl/swanctl.conf"
        return self.run(f"env STRONGSWAN_CONF={STRONGSWAN_CONF} {command}")

    def reboot(self, start: bool = True) -> None:
        """Lose power and come back. With `start` false, stop before the daemons start."""
        for daemon in self.daemons.values():
            if daemon.wanted:
                daemon.kill()
        # The default route goes first, or it would briefly take the LAN's traffic.
        self.ip(*(f"link delete {interface}" for interface in reversed(self.links)))
        self.machine.reboot()
        if self.managed:
            self.write("/run/disk/log/early-boot", self.run([*self.agent.argv, "--once"]))
        plug(list(self.links.values()))
        if start:
            start_daemons([self])

    def check(self) -> None:
        """Stop the agent, and fail if it had died, or if a sanitizer has found fault with it."""
        if not self.managed:
            return
        status = self.agent.stop() if self.agent.wanted else 0
        log = self.agent.log()
        if status or SANITIZER_REPORT.search(log):
            raise LabError(f"the agent on {self.name} was at fault (status {status}):\n{log}")

    def close(self) -> None:
        try:
            if self.managed:
                self.relay.close()
        finally:
            super().close()


def start_daemons(gateways: Sequence[Gateway]) -> None:
    """Start side by side what can be: first snmpd and charon, then the agents that use them."""
    for stage in (("snmpd", "charon"), ("agent",)):
        daemons = [
            each.daemons[name] for each in gateways for name in stage if name in each.daemons
        ]
        for daemon in daemons:
            daemon.start(wait=False)
        for daemon in daemons:
            daemon.await_ready()
