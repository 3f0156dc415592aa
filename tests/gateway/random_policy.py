"""Random policies, each as rows and as a plain list that is searched from the top."""

import functools
import ipaddress
from collections.abc import Callable
from dataclasses import dataclass, replace

from palisade_lab import Flow, rows

OWN = {"10.1.0.1", "192.0.2.1", "2001:db8:1::1", "2001:db8::1"}
PORTS = range(1200, 3800)
DSCPS = [0, 10, 46]
LABELS = [0, 1, 0xFFFFF]
HOSTS = 1 << 16

parse = functools.cache(ipaddress.ip_address)


def with_port(flow, port):
    return replace(flow, service=f"{flow.service[:3]}/{port}")


def address(ipv6, inside, host):
    """One of 65,536 hosts on a side. In IPv6 the number straddles the middle of the address."""
    if ipv6:
        base = ipaddress.ip_address("2001:db8:1::9" if inside else "2001:db8:ffff::9")
        return base + (host << 56)
    return ipaddress.ip_address("10.1.0.0" if inside else "172.16.0.0") + host


@dataclass(frozen=True, eq=False)
class Filter:
    row: object
    holds: Callable[[Flow], bool]


@dataclass(frozen=True)
class Rule:
    """A rule as the reference sees it: with the filters of the groups above it."""

    name: str
    filters: tuple[Filter, ...]
    accepts: bool


def first_match(rules, flow):
    holds = functools.cache(lambda each: each.holds(flow))  # a group's rules share its filter
    return next((rule for rule in rules if all(map(holds, rule.filters))), None)


def negate(inner):
    return Filter(rows.Not(inner.row), lambda flow: not inner.holds(flow))


class Generator:
    """Each rule is drawn around a flow of its own, so that most rules can be reached."""

    def __init__(self, random, labels):
        self.random = random
        self.labels = LABELS if labels else [0]
        self.near_rules = []
        self._names = 0

    def chance(self, probability):
        return self.random.random() < probability

    def flow(self):
        pick = self.random.choice
        ipv6, outward = self.chance(0.35), self.chance(0.5)
        ends = [
            str(address(ipv6, inside, self.random.randrange(2, HOSTS)))
            for inside in (outward, not outward)
        ]
        if self.chance(0.2):
            ends[pick([0, 1])] = pick(sorted(own for own in OWN if (":" in own) == ipv6))
        service = pick([f"tcp/{pick(PORTS)}"] * 3 + [f"udp/{pick(PORTS)}"] * 4 + ["icmp", "ip/253"])
        label = pick(self.labels) if ipv6 else 0
        return Flow(*ends, service, pick(PORTS), dscp=pick(DSCPS), label=label)

    def _span(self, around):
        reach = self.random.choice([0, 0, 3, 40, 600])
        return around - self.random.randint(0, reach), around + self.random.randint(0, reach)

    def _prefix(self, text):
        longest = 72 if ":" in text else 32
        length = longest - self.random.choice([0, 0, 1, 3, 4, 8, 8, 11])
        return ipaddress.ip_network((text, length), strict=False)

    def classifier(self, seed, wildness):
        source = None if self.chance(wildness) else self._prefix(seed.source)
        destination = None if self.chance(wildness) else self._prefix(seed.destination)
        protocol = None if self.chance(wildness) else seed.protocol
        has_ports = seed.protocol in (6, 17)
        ports = self._span(seed.port) if has_ports and not self.chance(wildness) else None
        source_ports = self._span(seed.source_port) if has_ports and self.chance(0.2) else None
        if not (source or destination or ports):
            source = self._prefix(seed.source)
        dscp = seed.dscp if self.chance(0.1) else None
        label = seed.label if self.chance(0.3) else 0

        columns = {"Protocol": protocol, "Dscp": dscp, "FlowId": label or None}
        if ports:
            columns["DstL4PortMin"], columns["DstL4PortMax"] = ports
            self.near_rules += [with_port(seed, port) for port in (ports[0] - 1, ports[1])]
        row = rows.match(
            source and str(source),
            destination and str(destination),
            source_ports=source_ports,
            ipv6=seed.ipv6,
            **{column: value for column, value in columns.items() if value is not None},
        )

        def within(span, flow, port):
            return span is None or (flow.protocol in (6, 17) and span[0] <= port <= span[1])

        def holds(flow):
            return (
                flow.ipv6 == seed.ipv6
                and protocol in (None, flow.protocol)
                and within(ports, flow, flow.port)
                and within(source_ports, flow, flow.source_port)
                and dscp in (None, flow.dscp)
                and label in (0, flow.label)
                and (source is None or parse(flow.source) in source)
                and (destination is None or parse(flow.destination) in destination)
            )

        return Filter(row, holds)

    def address_range(self, seed):
        side = self.random.choice(["source", "destination"])
        middle, unit = parse(getattr(seed, side)), 1 << 56 if seed.ipv6 else 1
        first, last = (middle + unit * offset for offset in self._span(0))
        return Filter(
            rows.address_range(side, str(first), str(last)),
            lambda flow: flow.ipv6 == seed.ipv6 and first <= parse(getattr(flow, side)) <= last,
        )

    def local(self):
        side, row = self.random.choice([("source", rows.FROM_SELF), ("destination", rows.TO_SELF)])
        return Filter(row, lambda flow: getattr(flow, side) in OWN)

    def filter(self, seed, depth=0):
        """A filter that few flows satisfy."""
        if depth < 3 and self.chance(0.3):
            first = self.filter(seed, depth + 1)
            if self.chance(0.5):
                others = [self.filter(self.remember(), depth + 1) for _ in range(2)]
                return self.compound(rows.any_of, any, [first, *others])
            return self.compound(rows.all_of, all, [first, self.qualifier(seed, depth + 1)])
        if self.chance(0.12):
            return self.address_range(seed)
        return self.classifier(seed, wildness=0.3)

    def qualifier(self, seed, depth):
        """A filter that many flows satisfy, and which may or may not hold for `seed`."""
        if self.chance(0.25):
            return negate(self.local()) if self.chance(0.7) else self.local()
        return negate(self.filter(seed if self.chance(0.4) else self.remember(), depth))

    def compound(self, build, logic, parts):
        row = build(*(part.row for part in parts))
        return Filter(row, lambda flow: logic(part.holds(flow) for part in parts))

    def remember(self):
        self.near_rules.append(flow := self.flow())
        return flow

    def name(self):
        self._names += 1
        return f"n{self._names}"

    def outline(self, size, depth=0):
        """A list of filters for rules, and of (group filter or None, outline) for subgroups."""
        items = []
        while size > 0:
            if depth < 3 and size > 10 and self.chance(0.06):
                share = self.random.randint(2, size // 2)
                guard = self.compound(rows.all_of, all, [self.qualifier(self.flow(), 1)])
                items.append((guard if self.chance(0.6) else None, self.outline(share, depth + 1)))
                size -= share
            else:
                items.append(self.filter(self.remember()))
                size -= 1
        if depth == 0:  # broad rules come last, where they shadow only the default
            items += [negate(self.broad(protocol)) for protocol in self.random.sample([6, 17], 2)]
        return items

    def broad(self, protocol):
        """A filter that is false for a quarter of the flows or so."""
        rare = self.filter(self.remember())
        plain = Filter(
            rows.match(Protocol=protocol), lambda flow: not flow.ipv6 and flow.protocol == protocol
        )
        return self.compound(rows.any_of, any, [rare, negate(plain)])

    def group(self, outline, accepting, guards=()):
        """Give an outline its actions. Return the group, and the reference's list."""
        components, flat = [], []
        for item in outline:
            if isinstance(item, Filter):
                name, accepts, enabled = self.name(), self.chance(accepting), self.chance(0.97)
                action = rows.ACCEPT if accepts else rows.DROP
                columns = {} if enabled else {"AdminStatus": "disabled"}
                components.append(rows.rule(name, item.row, action, **columns))
                flat += [Rule(name, (*guards, item), accepts)] * enabled
            else:
                guard, inner = item
                subgroup, rules = self.group(
                    inner, accepting, (*guards, guard) if guard else guards
                )
                components.append((subgroup, guard.row) if guard else subgroup)
                flat += rules
        return rows.group(self.name(), *components), flat
