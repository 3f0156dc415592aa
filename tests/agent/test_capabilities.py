"""palisadeCapabilityTable, against what the gateway really does."""

import re

import pytest

from palisade import mib
from palisade_lab.base import CHECKOUT

KINDS = mib.OBJECTS["palisadeCapabilityKind"].labels
KEY = "0x" + bytes(range(36)).hex()
HMAC = f"auth-trunc hmac(sha256) {KEY[:66]} 128"
SAS = {
    ("protocol", "esp"): f"esp enc ecb(cipher_null) '' {HMAC}",
    ("protocol", "ah"): f"ah {HMAC}",
    ("protocol", "ipcomp"): "comp comp deflate",
    ("cipher", "aes256"): f"esp enc cbc(aes) {KEY[:66]} {HMAC}",
    ("cipher", "aes256gcm16"): f"esp aead rfc4106(gcm(aes)) {KEY} 128",
    ("integrity", "sha256"): f"esp enc ecb(cipher_null) '' {HMAC}",
    ("compression", "deflate"): "comp comp deflate",
}


def column(gateway, name):
    found = {}
    for instance, value in gateway.snmp.walk(f"palisadeCapability{name}").items():
        kind, _, *letters = map(int, instance.split(".")[1:])
        found[KINDS[kind], bytes(letters).decode()] = value
    return found


def names(found, kind):
    return {name for each, name in found if each == kind}


def kernel_takes(gateway, sa):
    gateway.run(f"ip xfrm state add dst 192.0.2.9 src 192.0.2.1 spi 4096 proto {sa}", check=False)
    taken = bool(gateway.run("ip xfrm state"))
    gateway.run("ip xfrm state flush")
    return taken


@pytest.mark.parametrize("which", ["lab", "ipsec_lab"])
def test_the_kernel_and_charon_are_as_the_table_says(request, build, which):
    lab = request.getfixturevalue(which)
    paris = build(lab, "paris")["paris"]
    available = {key: value == "true" for key, value in column(paris, "Available").items()}
    assert paris.run("ip xfrm state") == ""
    assert {key: available[key] for key in SAS} == {
        key: kernel_takes(paris, sa) for key, sa in SAS.items()
    }
    assert available["ikeDaemon", "charon"] == lab.ipsec
    assert available["cipher", "aes256gcm16"] or not lab.ipsec


def test_filters_actions_and_limits_are_listed(build, lab):
    paris = build(lab, "paris", agent_options=["--mark-mask", "0x7ff"])["paris"]
    numbers = column(paris, "Number")
    filters = {name for name in (*mib.TABLES, *mib.SCALARS) if re.search("Filter(Table)?$", name)}
    assert names(numbers, "filter") == filters | {"diffServMultiFieldClfrTable"}
    assert names(numbers, "action") >= {"spdDropAction", "spdCompoundActionTable"}
    in_use = {key: 1 for key, value in column(paris, "Available").items() if value == "true"}
    assert names(in_use, "backend") == {paris.snmp.get("palisadeBackend.0")}

    assert numbers.pop(("limit", "tunnels")) == 14
    reference = (CHECKOUT / "docs/mib-reference.md").read_text()
    stated = dict(re.findall(r"^\| `(\w+)` \|.*?\| ([\d,]+) \|", reference, re.MULTILINE))
    assert stated == {name: f"{numbers['limit', name]:,}" for name in names(numbers, "limit")}
