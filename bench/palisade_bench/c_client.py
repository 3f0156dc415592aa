"""A C client of libnetsnmp, to which the server's is compared."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from palisade import mib
from palisade.snmp import codec, message
from palisade.snmp.agent import next_serial
from palisade.snmp.varbinds import encode_value
from palisade_bench.results import BenchError
from palisade_lab import Gateway

_TAG_OCTETS = 12  # as the server's


class CClient:
    def __init__(self, folder: Path) -> None:
        self._folder, self._program = folder, folder / "snmp-client"
        source = Path(__file__).with_name("snmp_client.c")
        options = ["-std=gnu11", "-O2", "-Wall", "-o", str(self._program)]
        subprocess.run(["cc", *options, source, "-lnetsnmp"], check=True)

    def send(self, gateway: Gateway, serial: int, pdus: Sequence[bytes]) -> float:
        """The seconds that the SETs take. Each begins with a serial and a tag, as the server's."""
        path = self._folder / "pdus"
        with path.open("wb") as file:
            for number, changes in enumerate(pdus, 1):
                guard = encode_value("palisadeChangeSerial", serial)
                guard += encode_value("palisadeChangeTag", number.to_bytes(_TAG_OCTETS))
                file.write(message.pdu(codec.SET, number, guard + changes))
                serial = next_serial(serial)
        return self._run(gateway, "set", str(path))[0]

    def walk(self, gateway: Gateway, table: mib.Table) -> tuple[float, int]:
        """The seconds, and the number of varbinds."""
        return self._run(gateway, "walk", "".join(f".{arc}" for arc in table.oid))

    def _run(self, gateway: Gateway, *arguments: str) -> tuple[float, int]:
        environment = dict.fromkeys(["SNMPCONFPATH", "SNMP_PERSISTENT_DIR"], str(self._folder))
        environment |= {"MIBS": "", "MIBDIRS": "", "SNMP_USER": gateway.user}
        environment |= {"SNMP_AUTH": gateway.auth_pass, "SNMP_PRIV": gateway.priv_pass}
        done = subprocess.run(
            [self._program, str(gateway.relay.port), *arguments],
            env=environment,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise BenchError(f"the C client failed: {done.stderr.strip()}")
        seconds, varbinds = done.stdout.split()
        return float(seconds), int(varbinds)
