"""What the normalizer costs a packet, and what a flood costs those whom the SYN guard trusts."""

import itertools
from collections.abc import Sequence
from ipaddress import IPv4Address
from operator import attrgetter
from socket import IPPROTO_TCP, IPPROTO_UDP

from palisade_bench import workload
from palisade_bench.bench import Bench
from palisade_bench.results import BenchError, Measure, Target, interleave, ratio, ratios
from palisade_bench.route import FLOWS, SOURCE_INTERFACE, Route, compile_source
from palisade_bench.server import Server
from palisade_lab import Flow, Gateway, crafted, sites
from palisade_lab.crafted import SYN, Ends

SERVER = "203.0.113.9"
SYNS_PER_SECOND = 10_000
BUDGET = 1024
STREAM_BYTES = 32 << 20
# The packet source's TTL is 8, so each check looks at every packet, and finds it in order.
CHECKS = (
    "min_ttl: 4, clear_dscp: true, clear_df: true, clear_reserved: true, ip_options: remove, "
    "lengths: true, checksums: true, fragments: true, tcp_flags: true, tcp_window: true"
)


def enforce(
    b: Bench, gateway: Gateway, site: int, defences: str, rules: Sequence[str] = ()
) -> None:
    """Without `rules`, one accepts everything."""
    b.backend.confirm(gateway)
    server = Server(b.folder(), gateway)
    head, _, usual = workload.policy_file(gateway.name, site, ()).partition("    rules:\n")
    lines = "".join(f"      - {rule}\n" for rule in rules) or usual
    server.policy.write_text(f"{head}    defences: {{{defences}}}\n    rules:\n{lines}")
    server.apply()


def _flows(site: int) -> list[workload.Packet]:
    """Small packets, UDP and TCP in turn."""
    source, protocols = IPv4Address(f"10.{site}.0.5"), (IPPROTO_UDP, IPPROTO_TCP)
    return [
        workload.Packet(source, IPv4Address(SERVER), protocols[n % 2], 1024 + n, 9)
        for n in range(FLOWS)
    ]


def _confirm_normalizer(gateway: Gateway, site: int) -> None:
    with crafted.cable(gateway.host, "eth0") as lan:
        lan.send([Ends(f"10.{site}.0.5", SERVER, 9, 9).tcp(SYN, words=4)])
    if not any(gateway.snmp.walk("palisadeNormalizePackets").values()):
        raise BenchError(f"the normalizer on {gateway.name} let a malformed packet by.")


def normalizer(b: Bench) -> list[Measure]:
    defences = {
        "plain": "",
        "checks": f"normalize: {{{CHECKS}}}",
        "copies": f"normalize: {{{CHECKS}, retransmissions: true}}",
    }
    source, rounds = b.lab.install(compile_source(b.scratch)), b.settings.short_rounds
    with sites(b.lab, *defences, agent_options=b.backend.agent_options) as net:

        def stream(site: int) -> float:
            moved = net.transfer(Flow(f"10.{site}.0.5", SERVER, "tcp/80"), STREAM_BYTES)
            if moved.received != STREAM_BYTES:
                raise BenchError(f"only {moved.received} octets of a stream arrived.")
            return moved.seconds

        for site, name in enumerate(defences, 1):
            enforce(b, net[name], site, defences[name])
            if defences[name]:
                _confirm_normalizer(net[name], site)
        seconds = interleave(
            {"plain": lambda: stream(1), "copies": lambda: stream(3)}, b.settings.rounds
        )
        routes = {name: Route(source, net[name], net.nodes["internet"]) for name in defences}
        for site, route in enumerate(routes.values(), 1):
            route.prepare(_flows(site))
        costs = interleave({name: route.cost for name, route in routes.items()}, rounds)

    plain, least = costs["plain"], Target(">=", 0.8)
    return [
        Measure("normalizer.plain", "Packet with no normalizer", "µs", plain),
        ratio("normalizer.rate", "  Normalized / plain packet rate", plain, costs["checks"], least),
        ratio("normalizer.copies", "  The same, checking retransmissions", plain, costs["copies"]),
        ratio(
            "normalizer.stream",
            "  Bulk TCP, checking them / plain",
            seconds["plain"],
            seconds["copies"],
        ),
    ]


def _forged_syns(port: int) -> str:
    """A flood needs a new port, or its SYNs would pass as retransmissions of admitted ones."""
    sources = (f"10.1.{128 + n % 128}.{1 + n // 128}" for n in range(4 * BUDGET))
    return "\n".join(Ends(source, SERVER, port, 80).tcp(SYN).hex() for source in sources)


def syn_guard(b: Bench) -> list[Measure]:
    program = b.lab.install(compile_source(b.scratch, "handshakes"))
    ports = itertools.count(1024)
    with sites(b.lab, "paris", agent_options=b.backend.agent_options) as net:
        paris, internet = net["paris"], net.nodes["internet"]
        namespace = str(b.lab.call(attrgetter("net_path"), internet.machine))
        enforce(b, paris, 1, f"syn_guard: {{budget: {BUDGET}, trusted: 10.1.0.0/24}}")
        paris.host.ip(f"link property add dev eth0 altname {SOURCE_INTERFACE}")
        paris.host.run("iptables-legacy -t raw -A PREROUTING -d 10.1.128.0/17 -j DROP")

        def cost(rate: int) -> float:
            syns = _forged_syns(next(ports))
            printed = paris.host.run([program, namespace, SERVER, str(rate)], syns)
            return float(printed) / 1000

        cost(2 * SYNS_PER_SECOND)  # spends the budget
        trials = {"calm": lambda: cost(0), "flood": lambda: cost(SYNS_PER_SECOND)}
        before = paris.snmp.get("palisadeSynGuardDropped.2")
        costs = interleave(trials, b.settings.short_rounds)
        if paris.snmp.get("palisadeSynGuardDropped.2") == before:
            raise BenchError("the SYN guard dropped nothing of the flood.")

    slower = [100 * (each - 1) for each in ratios(costs["flood"], costs["calm"])]
    title = f"  Slower at {SYNS_PER_SECOND:,} untrusted SYN/s"
    return [
        Measure("syn.calm", "Trusted connection", "µs", costs["calm"]),
        Measure("syn.slowdown", title, "%", slower, Target("<=", 5)),
    ]
