"""Compound filters at their limits, and compound actions that need no ESP."""

from palisade_lab import Flow, eventually
from palisade_lab.rows import (
    ACCEPT,
    ACCEPT_LOG,
    DROP,
    DROP_LOG,
    TRUE,
    Not,
    all_of,
    any_of,
    compound_action,
    ike_tunnel,
    keys_of,
    match,
    member,
    rule,
)

from .support import FAR, LAN, accept_only, enforce, open_ports, refused

NESTING = 32
ALL, UNTIL_SUCCESS, UNTIL_FAILURE = "doAll", "doUntilSuccess", "doUntilFailure"


def udp(span):
    return match(service=f"udp/{span}")


def test_negation_nested_to_the_limit(site, paris, backend):
    ports = range(1, NESTING + 4)
    test, accepted = udp("1-2"), {1, 2}
    for level in range(NESTING):
        # Each level changes the answer for one port, and inverts it for the others.
        port, others = level + 3, set(ports) - accepted
        if port in others:
            test, accepted = all_of(Not(test), Not(udp(port))), others - {port}
        else:
            test, accepted = any_of(Not(test), udp(port)), others | {port}
    only = accept_only(paris, test)
    assert open_ports(site, ports) == sorted(accepted)
    assert len(backend.rules(paris)) < 50 * NESTING

    paris.snmp.create(deeper := all_of(Not(test), TRUE), deepest := all_of(Not(deeper), TRUE))
    with refused("inconsistentValue"):
        paris.snmp.set({only["Filter"]: deepest})


def test_an_and_of_many_ors(site, paris, backend):
    # Port N is open only to source port N. Multiplied out, this has 3 to the 24th terms.
    guarded = range(2, 26)
    clauses = [
        any_of(udp(f"1-{n - 1}"), udp(f"{n + 1}-99"), match(source_ports=(n, n))) for n in guarded
    ]
    accept_only(paris, all_of(*clauses))
    pairs = [(source, port) for port in range(1, 27) for source in (port, port + 1)]
    outcomes = site.probe_all(Flow(LAN, FAR, f"udp/{port}", source) for source, port in pairs)
    assert [each.delivered for each in outcomes] == [s == p or p not in guarded for s, p in pairs]
    assert len(backend.rules(paris)) < 50 * len(guarded)


def test_strategies_decide_which_steps_run(site, paris):
    do = compound_action
    cases = [  # an action, whether it accepts, and whether it logs
        (do(ALL, ACCEPT, DROP), False, False),
        (do(ALL, DROP, ACCEPT_LOG), False, True),
        (do(UNTIL_SUCCESS, ACCEPT, DROP_LOG), True, False),
        (do(UNTIL_SUCCESS, DROP, ACCEPT_LOG), False, False),
        (do(UNTIL_FAILURE, ACCEPT, DROP_LOG), False, True),
        (do(UNTIL_SUCCESS, do(UNTIL_FAILURE, ACCEPT, do(ALL, ACCEPT_LOG)), DROP), True, True),
    ]
    ports = dict(enumerate(cases, 1))
    rules = [rule(f"port-{port}", udp(port), action) for port, (action, _, _) in ports.items()]
    enforce(paris, *rules)
    assert open_ports(site, ports) == [port for port, (_, accepts, _) in ports.items() if accepts]
    eventually(lambda: f"port-{len(ports)}" in paris.agent.log(), "the last rule in the log")
    log = paris.agent.log()
    assert [f"port-{port}" in log for port in ports] == [logs for _, _, logs in cases]

    paris.snmp.set({cases[0][0]["ExecutionStrategy"]: UNTIL_SUCCESS})
    assert open_ports(site, [1]) == [1]


def test_cycles_and_deep_nests_are_refused(site, paris, snmp):
    nest = [compound_action(ALL, ACCEPT)]
    while len(nest) <= NESTING:
        nest.append(compound_action(ALL, nest[-1]))
    snmp.create(nest[-1])
    enforce(paris, only := rule("only", udp(1), nest[-2]))
    with refused("inconsistentValue", at=(innermost := nest[0].parts[0]["SubActionName"])):
        snmp.set({innermost: nest[2]})
    with refused("inconsistentValue"):
        snmp.set({only["Action"]: nest[-1]})
    with refused("inconsistentValue"):
        snmp.set({nest[0].parts[0].status: "destroy"})
    assert open_ports(site, [1, 2]) == [1]


def test_a_step_that_a_restart_removes_drops_the_packet(site, paris):
    fleeting = compound_action(ALL, ACCEPT)
    for row in fleeting, *fleeting.parts:
        row.columns["StorageType"] = "volatile"
    enforce(paris, rule("only", udp(1), compound_action(UNTIL_SUCCESS, fleeting, ACCEPT)))
    assert open_ports(site, [1]) == [1]
    paris.agent.restart()
    assert open_ports(site, [1]) == []


def test_an_ipsec_action_takes_its_keys_from_the_ike_action_before_it(paris, snmp):
    first, second = ike_tunnel("first", "203.0.113.1"), ike_tunnel("second", "203.0.113.2")
    first.columns["PeerGatewayIdName"] = b""
    snmp.create(first, second)
    enforce(paris, rule("one", udp(1), compound_action(ALL, keys_of(second), first)))
    assert list(snmp.walk("palisadeTunnelPeerAddress").values()) == [bytes([203, 0, 113, 2])]

    snmp.create(other := rule("two", udp(2), compound_action(ALL, keys_of(first), first)))
    with refused("inconsistentValue") as caught:
        snmp.create(member("main", 20, other))
    assert 'from the IKE action "second"' in caught.value.reason


def test_what_could_send_in_clear_or_cannot_be_enforced_is_refused(site, paris, snmp):
    first, second = ike_tunnel("first", "203.0.113.1"), ike_tunnel("second", "203.0.113.2")
    snmp.create(first, second)
    enforce(paris, only := rule("only", udp(1), DROP))
    do = compound_action
    for action, reason in [
        (do(UNTIL_SUCCESS, first, ACCEPT), "in clear"),
        (do(UNTIL_SUCCESS, do(UNTIL_SUCCESS, first, second), do(ALL, ACCEPT_LOG)), "in clear"),
        (do(UNTIL_SUCCESS, keys_of(first), first), "without protecting"),
        (do(ALL, first, second), "two tunnels"),
    ]:
        snmp.create(action)
        with refused("inconsistentValue") as caught:
            snmp.set({only["Action"]: action})
        assert reason in caught.value.reason

    # These are sound, and drop, since no tunnel can come up here.
    for action in do(ALL, first, ACCEPT), do(UNTIL_SUCCESS, do(ALL, first), ACCEPT):
        snmp.create(action)
        snmp.set({only["Action"]: action})
        assert open_ports(site, [1]) == []
