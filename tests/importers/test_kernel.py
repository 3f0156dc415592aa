"""An imported policy, enforced by a real agent, against its original in the kernel."""

import random
import textwrap

import pytest

from palisade.importers import Source, iptables
from palisade_lab import Flow, sites

from ..fleet.support import Palisade
from . import random_rules
from .support import INTERFACES, SAMPLES, sample

LAN, LAN6, FAR6 = "10.1.0.5", "2001:db8:1::5", "2001:db8:ffff::1"
RESTORE = ("iptables-legacy-restore", "ip6tables-legacy-restore")


@pytest.fixture(scope="module")
def enforce(lab, tmp_path_factory):
    """Applies a policy file to a managed site, and sends flows through it."""
    palisade = Palisade(tmp_path_factory.mktemp("imported"))

    def enforce(text, flows):
        path = palisade.folder / "policy.yaml"
        path.write_text(text)
        palisade("apply", "--yes", path)
        return fates(net, flows)

    with sites(lab, "paris") as net:
        palisade.enrol(net["paris"])
        yield enforce


def fates(net, flows):
    outcomes = zip(flows, net.probe_all(flows), strict=True)
    return {flow: (outcome.delivered, outcome.replied) for flow, outcome in outcomes}


def original(lab, flows, *texts):
    """The same flows, on a site that has only iptables."""
    with sites(lab, "paris", plain=["paris"]) as net:
        for restore, text in zip(RESTORE, texts, strict=False):
            net["paris"].run(restore, stdin=text)
        return fates(net, flows)


def imported(*sources, **options):
    return iptables.translate(*sources, gateway="paris", interfaces=INTERFACES, **options)


def test_an_offices_rules_give_the_verdicts_that_they_gave_in_the_kernel(lab, enforce):
    flows = [
        *random_rules.flows(random.Random(0), 150),
        Flow("203.0.113.1", "192.0.2.1", "tcp/22"),
        banned := Flow("203.0.113.66", "192.0.2.1", "tcp/22"),
        Flow("203.0.113.200", "192.0.2.1", "tcp/443"),
        Flow("203.0.113.200", "10.1.0.1", "tcp/443"),
        Flow("203.0.113.200", "10.1.0.200", "tcp/8042"),
        Flow("10.1.0.200", "203.0.113.1", "tcp/25"),
        Flow(LAN, "10.1.0.1", "udp/53"),
        Flow("203.0.113.1", "10.1.0.1", "udp/53"),
        *(Flow(LAN6, FAR6, f"tcp/{port}") for port in (25, 80)),
        *(Flow(each, "2001:db8::1", s) for each in (LAN6, FAR6) for s in ("tcp/22", "icmp")),
        Flow(FAR6, LAN6, "tcp/80"),
    ]
    sources = sample("office.rules"), sample("office6.rules")
    expected = original(lab, flows, *(source.content for source in sources))
    assert 40 < sum(replied for _, replied in expected.values()) < len(flows) - 40
    result = imported(*sources)
    assert result.exact
    assert enforce(result.text, flows) == expected

    lines = (SAMPLES / "office.rules").read_text().splitlines()
    unbanned = "\n".join(line for line in lines if "203.0.113.66" not in line)
    control = enforce(imported(Source("control", unbanned), sources[1]).text, [banned])
    assert (expected[banned], control[banned]) == ((False, False), (True, True))


@pytest.mark.parametrize("seed", range(4))
def test_random_chains_give_the_verdicts_that_they_gave_in_the_kernel(lab, enforce, seed):
    rng = random.Random(seed)
    text, flows = random_rules.rule_set(rng, inputs=seed % 4 > 0), random_rules.flows(rng, 120)
    expected = original(lab, flows, text)
    assert set(expected.values()) == {(True, True), (False, False)}
    result = imported(Source("random", text))
    assert result.exact
    assert enforce(result.text, flows) == expected


def test_a_rule_that_cannot_be_translated_errs_only_to_the_side_that_was_chosen(lab, enforce):
    rng = random.Random(5)
    # The lab's ICMP and UDP packets are longer than its SYNs, so the kernel matches some of each.
    lengths = ["", "", "", "-m length --length 0:80", "-m length ! --length 0:80"]
    text = random_rules.rule_set(rng, extra=lambda: rng.choice(lengths))
    flows = random_rules.flows(rng, 120)
    results = [imported(Source("random", text), in_doubt=side) for side in ("drop", "accept")]
    assert not any(result.exact for result in results)
    fewer, more = (enforce(result.text, flows) for result in results)
    fewer, exact, more = (
        {flow for flow, (delivered, _) in each.items() if delivered}
        for each in (fewer, original(lab, flows, text), more)
    )
    assert set() < fewer < exact < more


def test_stateless_rules_differ_on_the_wire_just_where_that_is_reported(lab, enforce):
    text = (
        "*filter\n:FORWARD DROP [0:0]\n"
        "-A FORWARD -s 10.1.0.0/24 -p udp --dport 53 -j ACCEPT\n"
        "-A FORWARD -d 10.1.0.0/24 -p udp --sport 53 -j ACCEPT\n"
        "{}COMMIT\n"
    )
    flows = [Flow(LAN, "203.0.113.1", f"udp/{port}") for port in (53, 514)]
    syslog = "-A FORWARD -s 10.1.0.0/24 -p udp --dport 514 -j ACCEPT\n"
    for given, exact in (text.format(""), True), (text.format(syslog), False):
        result = imported(Source("stateless", given))
        assert result.exact == exact
        assert (enforce(result.text, flows) == original(lab, flows, given)) == exact


def test_icmp_types_are_told_apart_on_the_wire(lab, enforce):
    text = textwrap.dedent("""\
        *filter
        :INPUT DROP [0:0]
        -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT
        -A INPUT -i lan -p icmp --icmp-type echo-request -j ACCEPT
        -A INPUT -i wan -p icmp --icmp-type timestamp-request -j ACCEPT
        -A FORWARD -m conntrack --ctstate ESTABLISHED -j ACCEPT
        -A FORWARD -i wan -p icmp --icmp-type 8 -j DROP
        -A FORWARD -i lan -p icmp --icmp-type 13 -j DROP
        COMMIT
    """)
    far = "203.0.113.1"
    flows = [Flow(LAN, "10.1.0.1"), Flow(far, "192.0.2.1"), Flow(LAN, far), Flow(far, LAN)]
    expected = original(lab, flows, text)
    assert [replied for _, replied in expected.values()] == [True, False, True, False]
    assert enforce(imported(Source("icmp", text)).text, flows) == expected
