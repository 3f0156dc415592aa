"""What `trace` says of the latest revision, against packets through two real gateways."""

import json
import random

from palisade import analysis
from palisade.policy import reader
from palisade_lab import Flow

from ..server.support import rule
from .support import BOTH, FAR, LAN

HOSTS = [LAN, "10.1.0.200"], ["10.2.0.5", "10.2.0.200", FAR]
SERVICES = ["tcp/80", "tcp/443", "udp/53", "icmp"]


def random_rules(rng, prefix):
    def hosts():
        return rng.sample(["paris", "oslo", "10.1.0.0/25", "10.2.0.128/25", FAR, "any"], 2)

    def one(name):
        entry = rule(
            name, rng.choice(["accept", "drop"]), hosts(), hosts(), rng.sample(SERVICES, 2)
        )
        return entry | ({"not": {"to": hosts()[0]}} if rng.random() < 0.3 else {})

    return [one(f"{prefix}{n}") for n in range(5)]


def test_traces_foretell_what_real_gateways_do(palisade, clear_sites):
    palisade.enrol(clear_sites["paris"], clear_sites["oslo"])
    flows = [Flow(a, b, service) for a in HOSTS[0] for b in HOSTS[1] for service in SERVICES]
    seen = set()
    for seed in range(3):
        rng = random.Random(seed)
        policies = {
            "oslo": {"gateways": "oslo", "rules": random_rules(rng, "o")},
            "both": {"gateways": list(BOTH), "rules": [*random_rules(rng, "b"), rule("rest")]},
        }
        palisade.apply([], BOTH, policies=policies)
        file = reader.load(palisade.folder / "policy.yaml")
        for flow, outcome in zip(flows, clear_sites.probe_all(flows), strict=True):
            packet = analysis.packet(file, flow.source, flow.destination, flow.service)
            trace = analysis.trace(file, packet)
            assert outcome.replied == (trace.action == "accept"), (seed, flow)
            seen.add((trace.action, trace.hops[-1].gateway))
    assert seen == {(action, name) for action in ("accept", "drop") for name in BOTH}

    command = "trace", "--from", LAN, "--to", "10.2.0.5", "--service", "udp/9", "--json"
    stored = json.loads(palisade(*command).stdout)
    assert ([hop["rule"]["name"] for hop in stored["hops"]], stored["notes"]) == (["rest"] * 2, [])
    clear_sites["oslo"].agent.stop()
    (note,) = json.loads(palisade(*command).stdout)["notes"]
    assert note == 'Gateway "oslo" may do otherwise: its state is "agent absent".'
    clear_sites["oslo"].agent.start()
