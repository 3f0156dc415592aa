"""The push of a large policy, beside a C client that sends the same PDUs."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from palisade import push
from palisade.policy import reader
from palisade.rows import RULES
from palisade.snmp.agent import Agent
from palisade_bench import fresh, pdus, workload
from palisade_bench.bench import Bench
from palisade_bench.c_client import CClient
from palisade_bench.link import Link, renew
from palisade_bench.results import BenchError, Measure, Target, interleave, ratio
from palisade_bench.server import Server
from palisade_lab import sites

GATEWAY = "paris"
READS = 20_000  # octets, more than the server needs to find a gateway empty
TARGET = Target("<=", 2)


def measure(bench: Bench) -> list[Measure]:
    rules = workload.make_rules(bench.settings.rules)
    text = workload.policy_file(GATEWAY, 1, rules)
    (path := bench.folder() / "policy.yaml").write_text(text)
    client = CClient(bench.folder())
    with sites(bench.lab, GATEWAY, agent_options=bench.backend.agent_options) as net:
        gateway = net[GATEWAY]
        bench.backend.confirm(gateway)
        link = Link.to(gateway)
        encoded = pdus.of_policy(reader.load(path), GATEWAY, link.rows())
        octets = sum(map(len, encoded))

        def by_command() -> float:
            server = Server(bench.folder(), gateway)
            server.policy.write_text(text)
            start = time.perf_counter()
            server.apply()
            return time.perf_counter() - start

        def by_push() -> float:
            (seconds, sent), _ = fresh.run(partial(_push, link, path))
            if sent != len(encoded):
                raise BenchError(f"the push sent {sent} PDUs, and the C client {len(encoded)}.")
            return seconds

        senders: dict[str, Callable[[], float]] = {
            "palisade apply": by_command,
            "the push": by_push,
            "the C client": lambda: client.send(gateway, link.head().serial, encoded),
        }

        def trial(name: str) -> float:
            bench.say(name)
            renew(gateway, link)
            before, seconds = gateway.relay.octets, senders[name]()
            if not octets <= (sent := gateway.relay.octets - before) <= 1.05 * octets + READS:
                raise BenchError(f"{name} sent {sent:,} octets for varbinds of {octets:,}.")
            if (found := link.count(RULES)) <= len(rules):
                raise BenchError(f"{name} left only {found:,} rules.")
            workload.confirm_enforced(net, rules[-1])
            return seconds

        trials = {name: partial(trial, name) for name in senders}
        command, pushes, bare = interleave(trials, bench.settings.rounds).values()
    return [
        Measure("push.c", f"C client, {len(encoded):,} PDUs", "s", bare),
        Measure("push.seconds", f"Compile and push {len(rules):,} rules", "s", pushes),
        ratio("push.ratio", "  push / C client", pushes, bare, TARGET),
        Measure("push.command", "The whole of palisade apply", "s", command),
        ratio("push.command_ratio", "  palisade apply / C client", command, bare, TARGET),
    ]


def _push(link: Link, path: Path) -> tuple[float, int]:
    compile_ = pdus.compiler(reader.load(path), GATEWAY)

    async def job(agent: Agent) -> int:
        pushing = push.Push(await push.read(agent), compile_, lambda _: None)
        await pushing.finish(agent)
        return pushing.pdus_sent

    return link.timed(job)
