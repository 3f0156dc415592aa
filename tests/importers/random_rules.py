"""Random iptables files and flows, over the addresses of the lab's first site."""

from palisade_lab import Flow

OWN = {"192.0.2.1": "wan", "10.1.0.1": "lan"}
INSIDE = ["10.1.0.5", "10.1.0.120", "10.1.0.200"]
OUTSIDE = ["203.0.113.1", "203.0.113.66", "203.0.113.200", "172.16.0.9"]
PORTS = [22, 25, 53, 80, 443, 8080]
SOURCE_PORTS = [700, 2000, 40000]

_PREFIXES = ["10.1.0.0/24", "10.1.0.0/25", "203.0.113.0/25", "192.0.0.0/2", "10.1.0.5", "10.1.0.1"]
_RANGES = ["10.1.0.3-10.1.0.130", "172.16.0.1-203.0.113.66"]
_OF_PORTS = [
    "{no}--dport 22",
    "{no}--dport 50:443",
    "{no}--sport 1024:",
    "-m multiport {no}--dports 25,80,8000:8080",
    "-m multiport {no}--ports 53,700",
]


def _conditions(rng, chain, inputs):
    def no():
        return "! " if rng.random() < 0.3 else ""

    options = [
        (0.3, f"{no()}-s {rng.choice(_PREFIXES)}"),
        (0.3, f"{no()}-d {rng.choice(_PREFIXES)}"),
        (0.15 * (inputs and chain != "OUTPUT"), f"{no()}-i {rng.choice(['lan', 'wan', 'w+'])}"),
        (0.15 * (chain != "INPUT"), f"{no()}-o {rng.choice(['lan', 'wan', 'w+'])}"),
        (0.15, f"-m iprange {no()}--{rng.choice(['src', 'dst'])}-range {rng.choice(_RANGES)}"),
        (0.1, f"-m conntrack {no()}--ctstate NEW"),
    ]
    chosen = [option for chance, option in options if rng.random() < chance]
    if rng.random() < 0.6:
        chosen += [f"-p {rng.choice(['tcp', 'udp'])}", rng.choice(_OF_PORTS).format(no=no())]
    elif rng.random() < 0.5 or not chosen:
        chosen += [f"{no()}-p {rng.choice(['tcp', 'udp', 'icmp'])}"]
    return " ".join(chosen)


def rule_set(rng, extra=lambda: "", inputs=True):
    """`extra` gives further conditions for each rule. Without `inputs`, no rule has -i."""
    hooks, chains = ["INPUT", "FORWARD", "OUTPUT"], ["one", "two", "three"]
    lines = ["*filter", *(f":{hook} {rng.choice(['ACCEPT', 'DROP'])} [0:0]" for hook in hooks)]
    lines += [f":{chain} - [0:0]" for chain in chains]
    lines += [f"-A {hook} -m state --state ESTABLISHED,RELATED -j ACCEPT" for hook in hooks]
    for chain in hooks + chains:
        callees = chains[chains.index(chain) + 1 :] if chain in chains else chains
        targets = ["-j ACCEPT", "-j DROP"] * 2 + ["-j RETURN"]
        targets += [f"{rng.choice(['-j', '-j', '-g'])} {callee}" for callee in callees]
        for _ in range(5):
            conditions = _conditions(rng, chain, inputs)
            lines += [f"-A {chain} {conditions} {extra()} {rng.choice(targets)}"]
    return "\n".join([*lines, "COMMIT", ""])


def flows(rng, count):
    """Flows through the gateway, to it and from it. No two share a connection."""
    sides = [(INSIDE, OUTSIDE), (list(OWN), OUTSIDE), (list(OWN), INSIDE)]
    found = {}
    while len(found) < count:
        source, destination = map(rng.choice, rng.sample(rng.choice(sides), 2))
        if rng.random() < 0.1:
            found[Flow(source, destination, "icmp")] = None
        else:
            service = f"{rng.choice(['tcp', 'udp'])}/{rng.choice(PORTS)}"
            found[Flow(source, destination, service, rng.choice(SOURCE_PORTS))] = None
    return list(found)
