"""How the time and the memory of an apply, a restart and a walk grow at ten times the rules."""

import time
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from palisade.policy import reader
from palisade.rows import RULES
from palisade.services import Services
from palisade.snmp.agent import Agent
from palisade.snmp.errors import AgentAbsentError
from palisade_bench import fresh, workload
from palisade_bench.bench import Bench
from palisade_bench.link import Link, renew
from palisade_bench.memory import agent_megabytes
from palisade_bench.results import BenchError, Measure, Target, interleave, ratio
from palisade_bench.server import Server, require_ok
from palisade_lab import Gateway, Network, sites

GATEWAY = "paris"
GROWTH = 10
TARGET = Target("<=", 12)
_POLL_SECONDS, _PATIENCE_SECONDS = 0.005, 300
_FIGURES = {
    "apply": ("Apply", "s"),
    "apply_server": ("Server's memory in an apply", "MB"),
    "apply_agent": ("Agent's memory in an apply", "MB"),
    "restart": ("Restart of the agent", "s"),
    "restart_agent": ("Agent's memory in a restart", "MB"),
    "walk": ("Walk of every row", "s"),
    "walk_server": ("Server's memory in a walk", "MB"),
    "walk_agent": ("Agent's memory after a walk", "MB"),
}


def measure(bench: Bench) -> list[Measure]:
    settings = bench.settings
    small = max(1, (settings.memory_rules if settings.full else settings.rules) // GROWTH)
    sizes = small, GROWTH * small
    with sites(bench.lab, GATEWAY, agent_options=bench.backend.agent_options) as net:
        bench.backend.confirm(net[GATEWAY])
        link = Link.to(net[GATEWAY])
        trials = {str(size): partial(_trial, bench, net, link, size) for size in sizes}
        found = interleave(trials, settings.long_rounds)
    measures = []
    for key, (title, unit) in _FIGURES.items():
        few, many = ([each[key] for each in rounds] for rounds in found.values())
        measures += [
            Measure(f"scale.{key}.small", f"{title}, {sizes[0]:,} rules", unit, few),
            Measure(f"scale.{key}.large", f"{title}, {sizes[1]:,} rules", unit, many),
            ratio(f"scale.{key}.ratio", f"  {title}, ten times the rules", many, few, TARGET),
        ]
    return measures


def _trial(bench: Bench, net: Network, link: Link, size: int) -> dict[str, float]:
    bench.say(f"{size:,} rules")
    gateway, rules, figures = net[GATEWAY], workload.make_rules(size - 1), {}
    renew(gateway, link)
    server = Server(bench.folder(), gateway)
    server.policy.write_text(workload.policy_file(GATEWAY, 1, rules))
    job = partial(_apply, server.environment, server.policy)
    figures["apply"], figures["apply_server"] = fresh.run(job)
    figures["apply_agent"] = agent_megabytes(gateway)

    figures["restart"] = _restart(gateway, link)
    figures["restart_agent"] = agent_megabytes(gateway)
    for rule in rules[-1:]:
        workload.confirm_enforced(net, rule)

    (figures["walk"], walked), figures["walk_server"] = fresh.run(partial(_walk, link))
    figures["walk_agent"] = agent_megabytes(gateway)
    if walked < size:
        raise BenchError(f"a walk found {walked:,} of {size:,} rules.")
    return figures


def _apply(environment: Mapping[str, str], policy: Path) -> float:
    """Python's start is left out: it would make any growth look smaller."""
    with closing(Services.open(environment)) as services:
        start = time.perf_counter()
        require_ok(services.apply(reader.load(policy)))
        return time.perf_counter() - start


def _walk(link: Link) -> tuple[float, int]:
    seconds, rows = link.timed(Agent.read_rows)
    return seconds, sum(key.table == RULES for key in rows)


def _restart(gateway: Gateway, link: Link) -> float:
    """From the start of the process until it answers with the digest that it had."""
    digest = link.head().digest
    gateway.agent.stop()
    start = time.perf_counter()
    gateway.agent.start(wait=False)
    while time.perf_counter() - start < _PATIENCE_SECONDS:
        with suppress(AgentAbsentError):
            head = link.head()
            if head.digest != digest or head.fault:
                raise BenchError("the agent does not enforce the same rows after a restart.")
            return time.perf_counter() - start
        gateway.agent.check()
        time.sleep(_POLL_SECONDS)
    raise BenchError(f"the agent did not answer within {_PATIENCE_SECONDS} s of its start.")
