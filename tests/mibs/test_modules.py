"""The MIB modules, as stock tools read them."""

import os
import re
import subprocess
from pathlib import Path

import pytest

MIBS = Path(__file__).parents[2] / "mibs"
RELEASED = Path(__file__).with_name("released-oids.txt")

# What smilint also says of the published modules.
STANDARD_FAULTS = {
    "IPSEC-IKEACTION-MIB": {"module-identity-registration"},
    "IPSEC-IPSECACTION-MIB": {"module-identity-registration"},
    "SNMPv2-SMI": {"range-bounds", "range-exchanged"},
}


def smilint(path):
    """The errors and warnings (severities up to 4) that a module draws."""
    report = subprocess.run(
        ["smilint", "--config=/dev/null", "--level=4", "--error-names", path],
        env=os.environ | {"SMIPATH": str(MIBS)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ).stdout
    return {re.sub(r".*?\{(.*?)\}.*", r"\1", line) for line in report.splitlines()}


@pytest.fixture
def snmptranslate(tmp_path):
    """Runs snmptranslate with no modules but ours, and insists that it has no complaint."""
    (tmp_path / "cert_indexes").mkdir()
    environment = os.environ | {"SNMPCONFPATH": str(tmp_path), "SNMP_PERSISTENT_DIR": str(tmp_path)}

    def run(*arguments):
        command = ["snmptranslate", "-M", MIBS, "-m", "ALL", *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        assert done.stderr == ""
        return done.stdout

    return run


@pytest.mark.parametrize("path", sorted(MIBS.glob("*.txt")), ids=lambda path: path.stem)
def test_module_passes_smilint(path):
    assert smilint(path) == STANDARD_FAULTS.get(path.stem, set())


def test_smilint_notices_a_fault(tmp_path):
    broken = tmp_path / "DIFFSERV-MIB.txt"
    broken.write_text((MIBS / broken.name).read_text().replace("{ 255 }", "{ 256 }"))
    assert smilint(broken) == {"defval-range"}


@pytest.mark.parametrize(
    ("name", "oid"),
    [
        ("spdIngressPolicyGroupName.0", ".1.3.6.1.2.1.153.1.1.1.0"),
        ('spdGroupContRowStatus."in".10', ".1.3.6.1.2.1.153.1.3.1.8.2.105.110.10"),
        ("diffServMultiFieldClfrStatus.7", ".1.3.6.1.2.1.97.1.2.6.1.15.7"),
        ('ipsaSaPreActESPSPI."a".outbound', ".1.3.6.1.2.1.153.4.1.1.1.1.13.1.97.2"),
        ('ipiaIkePropDhGroup."a"', ".1.3.6.1.2.1.153.4.2.1.10.1.8.1.97"),
        ('palisadeRulePackets."a"', ".1.3.6.1.4.1.8072.9999.4807.1.6.1.1.1.97"),
    ],
)
def test_symbolic_instance_resolves(snmptranslate, name, oid):
    assert snmptranslate("-IR", "-On", name).strip() == oid


def test_released_names_keep_their_oids(snmptranslate):
    present = dict(re.findall(r'"(\S+)"\s+"(\S+)"', snmptranslate("-Tz")))
    released = dict(line.split() for line in RELEASED.read_text().splitlines())
    assert {name: present.get(name) for name in released} == released
