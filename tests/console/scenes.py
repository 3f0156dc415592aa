"""Gateways that say what a test tells them to, for states and sizes that the lab cannot reach."""

import json
import threading
from dataclasses import replace
from datetime import UTC, datetime

from palisade.services import reports, revisions
from palisade.services.reports import State

MARKUP = """"'><img src=x>`<i>`{{7*7}}"""


def store_peer(services, name, *auths):
    """Stores a revision in which paris has a tunnel of each kind to that external peer."""
    rule = {"from": "paris", "to": name, "action": "protect"}
    rules = [
        rule | {"name": auth, "service": f"tcp/{port}", "with": auth}
        for port, auth in enumerate(auths, 1)
    ]
    peer = {"address": "192.0.2.9", "identity": "vpn.example.org", "networks": "10.9.0.0/24"}
    policy = {
        "version": 1,
        "gateways": {"paris": {"address": "192.0.2.1", "networks": "10.1.0.0/24"}},
        "peers": {name: peer},
        "protections": {auth: {"auth": auth} for auth in auths},
        "policies": {"sites": {"gateways": "paris", "rules": rules}},
    }
    with services.database.transaction() as session:
        revisions.store(session, json.dumps(policy), "cli", "", None)


def tunnel(peer, state="up", text="strong", **fields):
    sa = reports.SaStatus("inbound", 0xC0FFEE, text, text, "esp", "tunnel", text, 3, 900, 75)
    detail = f"the peer refused {text}" if state in ("down", "degraded") else ""
    sas = (sa,) if state in ("up", "degraded") else ()
    status = reports.TunnelStatus(f"to-{peer}", peer, text, text, "negotiated", state, detail, sas)
    return replace(status, **fields)


class Fleet:
    def __init__(self):
        self.by_name = {}
        self.asked = []
        self.error = None
        self.hanging = set()
        self.hang_reached, self.hang_over = threading.Event(), threading.Event()
        self._deployed_at = datetime.now(UTC)

    def put(self, name, text="web", state=State.IN_SYNC, rule_count=1, tunnels=(), **fields):
        """A gateway with `text` in every field that a person or an agent can fill."""
        info = reports.GatewayInfo(name, text, text, "80001f88", 7, self._deployed_at)
        rules = tuple(
            reports.RuleStatus(
                text, f"{text}-{n}", text, text, text, "protect", text, True, 1234, 5_600_000
            )
            for n in range(1, rule_count + 1)
        )
        agent = reports.AgentStatus(
            text, text, True, True, True, "", 42, rules, tuple(tunnels), (f"exempt {text}",)
        )
        counters = (reports.DefenceCounter("untrusted SYNs dropped", 8765),)
        guard = reports.DefenceStatus("syn_guard", "SYN guard", text, text, counters)
        top = ("Busy prefix", "Sent/s"), (reports.DefenceLine(text, (4321,)),)
        monitor = reports.DefenceStatus("rate_monitor", "rate monitor", text, text, (), *top)
        agent = replace(
            agent, defences=(guard, monitor), exempt_packets=(5678,), unprotected_drops=17
        )
        status = reports.GatewayStatus(info, state, "", replace(agent, **fields))
        if state is State.DRIFT:
            status = replace(status, differences=(reports.RowDifference("added", *[text] * 3),))
        if not status.healthy:
            answers = state is not State.UNREACHABLE
            status = replace(status, detail=text, agent=status.agent if answers else None)
        self.by_name[name] = status

    def join(self, pairs, states=None, text="strong"):
        """Gateways with a tunnel for each pair, which is up unless `states` has the pair."""
        ends = {}
        for one, other in pairs:
            state = (states or {}).get((one, other), "up")
            ends.setdefault(one, []).append(tunnel(other, state, text))
            ends.setdefault(other, []).append(tunnel(one, state, text))
        for name, tunnels in ends.items():
            self.put(name, text, tunnels=tunnels)

    def gateways(self):
        if self.error:
            raise self.error
        return [status.gateway for _, status in sorted(self.by_name.copy().items())]

    def statuses(self, names, *, rules):
        self.asked.append((names, rules))
        if self.hanging.intersection(names):
            self.hang_reached.set()
            self.hang_over.wait()
        found = filter(None, map(self.by_name.get, names))
        return [
            each if rules or not each.agent else replace(each, agent=replace(each.agent, rules=()))
            for each in found
        ]
