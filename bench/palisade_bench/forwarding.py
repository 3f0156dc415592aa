"""What a forwarded packet costs: under one rule, under many, and without Palisade."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from palisade_bench import classbench, workload
from palisade_bench.backends import Backend
from palisade_bench.results import BenchError, Measure, Target, interleave, ratios
from palisade_bench.route import FLOWS, PACKETS, Route, compile_source
from palisade_bench.server import Server
from palisade_bench.workload import Rule
from palisade_lab import Gateway, Lab, sites

SLOW_PACKETS = 256  # for the long list, where one can take a millisecond
CLASSBENCH_SETS = "*_10k"

# No hook leads to this chain. It only makes the kernel track connections.
TRACKING = "table ip tracking { chain unused { ct state new; }; }\n"


def measure(
    lab: Lab, backend: Backend, rules: Sequence[Rule], rounds: int, scratch: Path
) -> list[Measure]:
    policies = {"tree-one": (), "tree-many": rules, "list-one": (), "list-many": rules, "bare": ()}
    costs = _costs(lab, backend, policies, rules, rounds, scratch)
    many = f"{len(rules):,} rules"
    return [
        Measure("packet.bare", "Packet with only connection tracking", "µs", costs["bare"]),
        Measure("packet.one", "Packet under 1 rule", "µs", costs["tree-one"]),
        _ratio("packet.overhead", "1 rule / none", costs["tree-one"], costs["bare"], 1.15),
        Measure("packet.many", f"Packet under {many}", "µs", costs["tree-many"]),
        _ratio("packet.ratio", f"{many} / 1 rule", costs["tree-many"], costs["tree-one"], 1.3),
        Measure("linear.one", f"Linear {backend.iptables}, 1 rule", "µs", costs["list-one"]),
        Measure("linear.many", f"Linear {backend.iptables}, {many}", "µs", costs["list-many"]),
        _ratio("linear.ratio", f"{many} / 1 rule", costs["list-many"], costs["list-one"]),
    ]


def measure_large(
    lab: Lab, backend: Backend, rules: Sequence[Rule], rounds: int, scratch: Path
) -> list[Measure]:
    """The policy is `rules` and the one that accepts the rest."""
    costs = _costs(lab, backend, {"tree-one": (), "tree-many": rules}, rules, rounds, scratch)
    many = f"{len(rules) + 1:,} rules"
    return [
        Measure("large.many", f"Packet under {many}", "µs", costs["tree-many"]),
        _ratio("large.ratio", f"{many} / 1 rule", costs["tree-many"], costs["tree-one"], 1.5),
    ]


def measure_classbench(
    lab: Lab, backend: Backend, folder: Path, rounds: int, scratch: Path
) -> list[Measure]:
    """Each set beside one rule, both with the packets that the set accepts."""
    sets = sorted(folder.glob(CLASSBENCH_SETS))
    if not sets:
        raise BenchError(f"{folder} has no set named {CLASSBENCH_SETS}.")
    source = lab.install(compile_source(scratch))
    measures = []
    for path in sets:
        accepted, dropped = classbench.draw(classbench.read(path), FLOWS)
        with sites(lab, "one", "many", agent_options=backend.agent_options) as net:
            _enforce(net["one"], backend, 1, (), scratch)
            server = Server(Path(tempfile.mkdtemp(dir=scratch)), net["many"])
            server.import_classbench(path, "many")
            server.apply()
            routes = {
                name: Route(source, gateway, net.nodes["internet"])
                for name, gateway in net.gateways.items()
            }
            routes["many"].confirm_drops(dropped)
            for route in routes.values():
                route.prepare(accepted)
            costs = interleave({name: route.cost for name, route in routes.items()}, rounds)
        key = f"classbench.{path.name}"
        measures += [
            Measure(key, f"Packet under {path.name}", "µs", costs["many"]),
            _ratio(f"{key}.ratio", f"{path.name} / 1 rule", costs["many"], costs["one"], 1.6),
        ]
    return measures


def _ratio(
    key: str, title: str, top: Sequence[float], bottom: Sequence[float], most: float | None = None
) -> Measure:
    return Measure(
        key, f"  {title}", "x", ratios(top, bottom), Target("<=", most) if most else None
    )


def _costs(
    lab: Lab,
    backend: Backend,
    policies: dict[str, Sequence[Rule]],
    missed: Sequence[Rule],
    rounds: int,
    scratch: Path,
) -> dict[str, list[float]]:
    """A gateway for each policy, all with packets that nearly match the `missed` rules."""
    source = lab.install(compile_source(scratch))
    plain = [name for name in policies if not name.startswith("tree")]
    with sites(lab, *policies, plain=plain, agent_options=backend.agent_options) as net:
        for site, (name, policy) in enumerate(policies.items(), start=1):
            if name == "bare":
                net[name].run("nft -f -", TRACKING)
            else:
                _enforce(net[name], backend, site, policy, scratch)
        routes = {}
        for site, (name, policy) in enumerate(policies.items(), start=1):
            packets = SLOW_PACKETS if name == "list-many" else PACKETS
            routes[name] = Route(source, net[name], net.nodes["internet"], packets)
            routes[name].prepare(workload.packets(workload.near_misses(missed, packets // 2), site))
            if policy:
                matched = policy[:: max(1, len(policy) // FLOWS)]
                routes[name].confirm_drops(workload.packets(matched, site))
        if "bare" in policies:
            _confirm_tracking(net["bare"])
        return interleave({name: route.cost for name, route in routes.items()}, rounds)


def _confirm_tracking(gateway: Gateway) -> None:
    if int(gateway.read("/proc/sys/net/netfilter/nf_conntrack_count")) == 0:
        raise BenchError(f"{gateway.name} does not track connections.")


def _enforce(
    gateway: Gateway, backend: Backend, site: int, rules: Sequence[Rule], scratch: Path
) -> None:
    if gateway.managed:
        backend.confirm(gateway)
        server = Server(Path(tempfile.mkdtemp(dir=scratch)), gateway)
        server.policy.write_text(workload.policy_file(gateway.name, site, rules))
        server.apply()
    else:
        gateway.run(f"{backend.iptables}-restore", workload.iptables_file(site, rules))
