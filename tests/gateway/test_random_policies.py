"""The kernel, under the agent's decision tree, gives the verdicts of a linear search."""

import random
from dataclasses import replace

import pytest

from palisade_lab.rows import DROP, INBOUND, OUTBOUND, bind, bind_interface, index

from .random_policy import OWN, Generator, first_match

RULES = 250
SHAPES = ["one group", "same filters", "two groups", "per interface"]


def interface(address):
    return "lan" if address.startswith(("10.1.", "2001:db8:1:")) else "wan"


def deploy(gateway, generator, shape, stateful):
    """Bind a random policy, and return the reference's list for each direction and interface."""
    outline = generator.outline(RULES)
    ingress = egress = generator.group(outline, 0.55 if shape == "one group" else 0.8)
    if shape != "one group":
        other = outline if shape == "same filters" else generator.outline(RULES // 2)
        egress = generator.group(other, 0.8)
    gateway.snmp.create(bind(ingress=ingress[0], egress=egress[0], stateful=stateful))
    lists = {
        (direction, name): bound[1]
        for direction, bound in ((INBOUND, ingress), (OUTBOUND, egress))
        for name in ("lan", "wan")
    }
    if shape == "per interface":
        for direction, bound in (INBOUND, egress), (OUTBOUND, ingress):
            gateway.snmp.create(
                bind_interface(direction, gateway.ifindex("wan"), bound[0], stateful)
            )
            lists[direction, "wan"] = bound[1]
    return lists


def judge(lists, flow):
    """Whether the flow passes, and the rules that had a say."""
    deciding = []
    for direction, end in (INBOUND, flow.source), (OUTBOUND, flow.destination):
        if end not in OWN:
            deciding.append(rule := first_match(lists[direction, interface(end)], flow))
            if not (rule and rule.accepts):
                return False, deciding
    return True, deciding


def reverse(flow):
    service = f"udp/{flow.source_port}"
    ends = {"source": flow.destination, "destination": flow.source}
    return replace(flow, **ends, service=service, source_port=flow.port, label=0)


@pytest.mark.parametrize("stateful", [False, True], ids=["stateless", "stateful"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_kernel_agrees_with_a_linear_search(site, paris, shape, stateful):
    # A reply does not carry its flow's label, so no stateful rule could follow one.
    generator = Generator(random.Random(f"{shape} {stateful}"), labels=not stateful)
    lists = deploy(paris, generator, shape, stateful)
    flows = [*dict.fromkeys(generator.near_rules), *(generator.flow() for _ in range(100))]

    wrong, passed, deciders = [], 0, set()
    for flow, outcome in zip(flows, site.probe_all(flows), strict=True):
        passes, deciding = judge(lists, flow)
        names = [rule and rule.name for rule in deciding]
        expected = {"delivered": passes, "verdict": "clear" if passes else "dropped"}
        if stateful and flow.service != "ip/253":
            expected["replied"] = passes
        elif flow.service.startswith("udp"):
            expected["replied"] = passes and judge(lists, reverse(flow))[0]
        if any(getattr(outcome, key) != value for key, value in expected.items()):
            wrong.append((flow, names, expected, outcome))
        passed += passes
        deciders.update(names)

    assert not wrong, f"{len(wrong)} of {len(flows)} flows differ, first {wrong[0]}"
    assert 0.15 < passed / len(flows) < 0.85, "the sample is too one-sided to prove much"
    assert len(deciders) > RULES / 2, "the sample reaches too few rules to prove much"

    # The comparison can fail: one rule changed behind the reference's back shows.
    flow, (decider, *_) = next((f, judged[1]) for f in flows if (judged := judge(lists, f))[0])
    paris.snmp.set({f"spdRuleDefAction.{index(decider.name)}": DROP})
    assert site.probe(flow).verdict == "dropped"
