"""The time from a first packet to a working tunnel, beside strongSwan set up by hand."""

import re
import time
from dataclasses import dataclass
from functools import partial

from palisade_bench import filter_kinds, pdus, suites, testbed
from palisade_bench.bench import Bench
from palisade_bench.results import BenchError, Measure, Point, Target, interleave, ratio
from palisade_bench.testbed import BY_HAND, PALISADE, Pair, Testbed
from palisade_lab import Gateway, certificates, eventually, rows
from palisade_lab.certificates import Holder
from palisade_lab.gateway import STRONGSWAN_CONF
from palisade_lab.inside import stopwatch

TARGET = Target("<=", 1.1)
ROUNDS_PER_ROUND = 2
AFTERMATH_SECONDS = 0.3  # the agent audits the kernel 0.2 s after an SA ends
PING_SECONDS, EMULATED_PING_SECONDS = 0.0005, 0.005  # more pings would slow the negotiation
REJECT = "ipiaRejectIKEAction.0"
SWANCTL_CONF = """\
connections {{
    bench {{
        version = 2
        local_addrs = {own.address}
        remote_addrs = {other.address}
        proposals = aes128-sha256-x25519
        mobike = no
        local {{
            {local}
        }}
        remote {{
            {remote}
        }}
        children {{
            bench {{
                local_ts = {own.network}
                remote_ts = {other.network}
                esp_proposals = aes128gcm16
                start_action = trap
            }}
        }}
    }}
}}
secrets {{
    ike-bench {{
        secret = "{psk}"
    }}
}}
"""


@dataclass(frozen=True)
class Method:
    key: str
    title: str
    evidence: str  # in charon's log
    signed: bool = True
    rsa_bits: int = 0
    filters: int = 0
    in_2003: str = ""


def methods(filters: int) -> tuple[Method, ...]:
    return (
        Method("psk", "PSK", "pre-shared key", signed=False, in_2003="428 ms"),
        Method("rsa", "RSA 2048", "RSA", rsa_bits=2048, in_2003="1.8 s"),
        Method("ecdsa", "ECDSA P-256", "ECDSA"),
        Method("filters", f"ECDSA, {filters:,} credential filters", "ECDSA", filters=filters),
    )


def measure(bench: Bench) -> list[Measure]:
    filters = max(1, bench.settings.filters // 10)
    return [measure for method in methods(filters) for measure in compare(bench, method)]


def compare(bench: Bench, method: Method) -> list[Measure]:
    bench.say(method.title)
    bed = testbed.of(bench)
    root = certificates.issue(f"ca-{method.key}", ca=True, rsa_bits=method.rsa_bits)
    for pair in bed.pairs.values():
        near, far = (
            certificates.issue(f"{end.name}-{method.key}", root, rsa_bits=method.rsa_bits)
            for end in pair.ends
        )
        set_up = partial(_by_rows, bed) if pair.near.managed else _by_hand
        set_up(pair.far, pair.near, method, root, far, near)
        set_up(pair.near, pair.far, method, root, near, far)

    interval = EMULATED_PING_SECONDS if bench.lab.emulated else PING_SECONDS
    trials = {
        name: partial(_trial, bed, each, method, interval) for name, each in bed.pairs.items()
    }
    try:
        for pair in bed.pairs.values():
            _first_reply(pair, interval)  # loads modules, and has the agents vet the certificates
            eventually(partial(_is_at_rest, bed, pair), "no IKE SA to be left", timeout=60)
        times = interleave(trials, ROUNDS_PER_ROUND * bench.settings.rounds)
    finally:
        for end in bed.by_hand.ends:
            end.swanctl("")
    measures = [
        Measure(
            f"ike.{method.key}.{'palisade' if name == PALISADE else 'hand'}",
            f"{method.title}, {name}",
            "ms",
            samples,
            point=Point("First packet to first reply", name, method.title),
            in_2003=method.in_2003,
        )
        for name, samples in times.items()
    ]
    title = f"  {method.title}, {PALISADE} / {BY_HAND}"
    judged = ratio(f"ike.{method.key}.ratio", title, times[PALISADE], times[BY_HAND], TARGET)
    return [*measures, judged]


def _by_rows(
    bed: Testbed,
    own: Gateway,
    other: Gateway,
    method: Method,
    root: Holder,
    ours: Holder,
    theirs: Holder,
) -> None:
    if method.signed:
        credential = certificates.material(ours.pem + ours.key_pem, certificates.service(root))
        kind = certificates.RSA_SIGNATURES if method.rsa_bits else certificates.ECDSA_SIGNATURES
        action = certificates.signed_tunnel(
            "bench", other.address, credential, None, theirs.subject, kind
        )
    else:
        action = rows.ike_tunnel("bench", other.address)
    arriving = rows.rule("in", rows.match(other.network, own.network), action)
    leaving = rows.rule("out", rows.match(own.network, other.network), action)
    vetoes = [
        rows.rule(f"veto{number}", filter_kinds.credential(number), REJECT)
        for number in range(method.filters)
    ]
    bed.links[own.name].send(pdus.of_rows([suites.binding([(arriving, leaving)], *vetoes)]))


def _by_hand(
    own: Gateway, other: Gateway, method: Method, root: Holder, ours: Holder, theirs: Holder
) -> None:
    local, remote = (f"auth = psk\nid = {end.address}" for end in (own, other))
    if method.signed:
        files = {"x509ca": root.pem, "x509": ours.pem, "private": ours.key_pem}
        for folder, content in files.items():
            own.write(f"/run/swanctl/{folder}/bench.pem", content.decode())
        local = "auth = pubkey\ncerts = bench.pem"
        remote = f'auth = pubkey\nid = "{_as_charon_writes(theirs)}"\ncacerts = bench.pem'
    psk = rows.PSK.decode()
    own.swanctl(SWANCTL_CONF.format(own=own, other=other, local=local, remote=remote, psk=psk))


def _as_charon_writes(holder: Holder) -> str:
    return ", ".join(reversed(holder.subject.decode().split(",")))


def _first_reply(pair: Pair, interval: float) -> float:
    return pair.near.lab.call(
        stopwatch.first_reply, pair.near.host.machine, pair.target(), interval
    )


def _trial(bed: Testbed, pair: Pair, method: Method, interval: float) -> float:
    """Milliseconds. It must have taken a new IKE SA, and leaves none."""
    near = pair.near
    logged = len(near.charon.log())
    seconds = _first_reply(pair, interval)
    pair.confirm("esp")
    proof = rf"authentication of '[^']*' with {method.evidence}.* successful"
    if not re.search(proof, near.charon.log()[logged:]):
        raise BenchError(f"{near.name} had a tunnel without a new {method.title} authentication.")
    _end(bed, pair)
    return 1000 * seconds


def _is_at_rest(bed: Testbed, pair: Pair) -> bool:
    """Once it has vetted a certificate, each end calls the other: one may come after the clear."""
    listing = f"env STRONGSWAN_CONF={STRONGSWAN_CONF} swanctl --list-sas"
    sas = "".join(end.run(listing) for end in pair.ends)
    if "ESTABLISHED" in sas:
        _end(bed, pair)
    return "IKEv2" not in sas


def _end(bed: Testbed, pair: Pair) -> None:
    near, logged = pair.near, len(pair.far.charon.log())
    if near.managed:
        link = bed.links[near.name]
        (tunnel,) = link.ask(
            lambda agent: agent.table("palisadeTunnelTable", "palisadeTunnelState")
        )
        link.set(f"palisadeTunnelCommand.{tunnel.instance[0]}", "clear")
    else:
        near.run(f"env STRONGSWAN_CONF={STRONGSWAN_CONF} swanctl --terminate --ike bench")
    eventually(lambda: "IKE_SA deleted" in pair.far.charon.log()[logged:], "the IKE SA to end")
    if near.managed:
        time.sleep(AFTERMATH_SECONDS)  # or the next trial would share the processor with that
