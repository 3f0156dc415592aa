"""A store and a gateway's state, as text. When either format changes, add a specimen:

    .venv/bin/python -m tests.formats.specimen

The keys in a specimen are made up, and guard nothing.
"""

import re
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from palisade.services import Services
from palisade.services.access import Role
from palisade_db.database import SCHEMA
from palisade_lab import Lab, sites
from palisade_lab.gateway import SNMPD_CONF, STATE_DIR
from palisade_lab.snmp import Snmp

from ..fleet.support import Palisade

STORED = Path(__file__).with_name("stored")
PASSWORD = PASSPHRASE = "the phrase of a specimen"
SECRET = "the key that was agreed with acme"
POLICY = """\
version: 1
gateways:
  paris: {address: 192.0.2.1, networks: [10.1.0.0/24]}
peers:
  acme: {address: 203.0.113.1, networks: [172.16.1.0/24]}
  initech: {address: 203.0.113.2, networks: [172.16.2.0/24]}
protections:
  agreed: {secret: acme}
  generated: {}
policies:
  edge:
    gateways: [paris]
    rules:
      - {name: orders, from: paris, to: acme, action: protect, with: agreed}
      - {name: reports, from: paris, to: initech, action: protect, with: generated}
      - {name: web, from: paris, service: tcp/80, action: accept}  # and nothing else
"""
LATEST = POLICY.replace("tcp/80", "tcp/443")
DRAFT = POLICY.replace("tcp/80", "tcp/8443")


def impersonate(gateway):
    """Give the gateway's snmpd the engine ID and the keys that a specimen's store knows."""
    settings = re.sub("engineID .*", "engineID specimen", gateway.read(SNMPD_CONF))
    for passphrase in gateway.auth_pass, gateway.priv_pass:
        settings = settings.replace(passphrase, f'"{PASSPHRASE}"')
    gateway.agent.stop()
    gateway.snmpd.stop()
    gateway.write(SNMPD_CONF, settings)
    gateway.write("/run/disk/snmp/snmpd.conf", "")
    gateway.auth_pass = gateway.priv_pass = PASSPHRASE
    gateway.snmp = Snmp(gateway.endpoint, gateway.user, PASSPHRASE, PASSPHRASE)
    gateway.snmpd.start()


def dump(database):
    with closing(sqlite3.connect(database)) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        return version, "\n".join([*connection.iterdump(), f"PRAGMA user_version = {version};\n"])


def dump_state(gateway, scratch):
    """The folder for a specimen of today's formats, and the agent's state. It stops the agent."""
    gateway.agent.stop()
    state = bytes.fromhex(gateway.run(f"basenc --base16 {STATE_DIR}/state.db"))
    (scratch / "state.db").write_bytes(state)
    version, rows = dump(scratch / "state.db")
    return STORED / f"store-{SCHEMA}-state-{version}", rows


def load(text, database):
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(text)


def capture(scratch, gateway):
    palisade = Palisade(scratch)
    impersonate(gateway)
    gateway.agent.start()
    palisade.enrol(gateway)
    palisade("secret", "set", "acme", stdin=SECRET)
    for message, text in ("First", POLICY), ("Second", LATEST):
        (scratch / "policy.yaml").write_text(text)
        palisade("apply", scratch / "policy.yaml", "--yes", "--message", message)
    with closing(Services.open(palisade.environ)) as services:
        services.access.users.add("admin", Role.ADMINISTRATOR, PASSWORD)
        services.drafts.replace(services.drafts.view().status.version, DRAFT.encode())
    palisade("token", "create", "ci", "--user", "admin", "--scope", "read")
    palisade("key", "rotate-store")
    answers = palisade("ca", "export").stdout + palisade("key", "reveal", "initech").stdout

    folder, rows = dump_state(gateway, scratch)
    folder.mkdir(parents=True)
    (folder / "state.sql").write_text(rows)
    (folder / "store.sql").write_text(dump(scratch / "data/palisade.db")[1])
    (folder / "store-key.txt").write_text((scratch / "data/store.key").read_text())
    (folder / "answers.txt").write_text(answers)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        Lab(ipsec=False) as lab,
        sites(lab, "paris") as net,
    ):
        capture(Path(scratch), net["paris"])
