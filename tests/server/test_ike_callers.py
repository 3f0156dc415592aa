"""Which callers the `from` of an IKE rule takes in."""

import pytest

from palisade.policy.conditions import Traffic

from .support import packet, policy

SITES = {
    "paris": {"address": "192.0.2.1", "networks": "10.1.0.0/24"},
    "oslo": {"address": "192.0.2.2", "networks": "10.2.0.0/24", "tags": "north"},
    "bergen": {"address": "172.16.0.2", "public_address": "192.0.2.4", "tags": "north"},
    "kiosk": {"address": "dynamic", "networks": "10.5.0.0/24", "tags": "north"},
}
SECTIONS = {
    "peers": {"acme": {"address": "192.0.2.9", "networks": "10.9.0.0/24"}},
    "topologies": {"link": {"type": "point-to-point", "members": ["oslo", "acme"]}},
}
CALLERS = "192.0.2.2", "192.0.2.4", "172.16.0.2", "192.0.2.9"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("acme", ["192.0.2.9"]),
        (["oslo", "192.0.2.8/30"], ["192.0.2.2", "192.0.2.9"]),
        ("tag:north", ["192.0.2.2", "192.0.2.4"]),
        ("link", ["192.0.2.2", "192.0.2.9"]),
        ("10.0.0.0/8", []),
    ],
)
def test_the_name_of_an_end_stands_for_the_address_that_it_calls_from(given, expected):
    closed = {"name": "closed", "from": given, "action": "reject"}
    main = {"gateways": "paris", "rules": [], "ike_rules": [closed]}
    (rule,) = policy([], SITES, policies={"main": main}, **SECTIONS).policies[0].ike_rules
    (callers,) = (part for part in rule.condition.walk() if isinstance(part, Traffic))
    assert [each for each in CALLERS if callers.holds(packet(each, "192.0.2.1"), ())] == expected
