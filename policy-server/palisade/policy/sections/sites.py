"""Reading gateways, external peers, and the topologies that join them."""

from collections.abc import Iterator, Mapping
from functools import partial

from palisade.errors import InvalidError, quote
from palisade.policy import fields, vocabulary
from palisade.policy.addresses import Addresses, Span, family_of, parse_address
from palisade.policy.agreement import describe
from palisade.policy.document import MisplacedError, Node
from palisade.policy.ends import MAX_SELECTORS
from palisade.policy.fields import AlreadyReportedError, Problems, Subject, parsed
from palisade.policy.identities import Identity, IdentityType
from palisade.policy.model import Gateway, Protection, Shape, Topology
from palisade.policy.objects import TAG, Objects, Section, lookup
from palisade.policy.sections.protections import read_supports

_DYNAMIC = "dynamic"
_MEMBER_KEYS = ("members", "hub", "spokes")
_HUB_KEYS = ("hub", "spokes", "spoke_to_spoke", "summary")
_PRIVATE = tuple(
    map(Span.parse, ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"))
)


class Sites:
    """Their names stand for their networks, so they are declared before any network is read."""

    def __init__(
        self, problems: Problems, objects: Objects, nodes: Mapping[str, Mapping[str, Node]]
    ) -> None:
        self._problems = problems
        self._objects = objects
        self._nodes = nodes
        self._ends: dict[str, Gateway | None] = {}  # None stands for a wrong definition
        self._members: dict[str, frozenset[str] | None] = {}
        self.topologies = Section[Topology](problems, "topology", "topologies")
        for kind, name, node in self._end_nodes():
            self._declare_end(kind, name, node)
        for name, node in nodes["topologies"].items():
            self._declare_topology(name, node)

    @property
    def sound(self) -> bool:
        return all(self._ends.values())

    @property
    def ends(self) -> dict[str, Gateway]:
        return {name: end for name, end in self._ends.items() if end}

    def read(self, protections: Section[Protection]) -> None:
        for kind, name, node in self._end_nodes():
            with self._problems.about(f"{kind} {quote(name)}") as entry:
                self._ends[name] = self._end(entry, name, node, external=kind == "peer")
        backups: set[str] = set()
        for name, end in self.ends.items():
            if end.backup:
                self._ends[name] = None
                with self._problems.about(f"{describe(end)}: backup"), fields.at(end.line):
                    self._check_backup(end.backup, backups)
                    self._ends[name] = end
        self.topologies.read(self._nodes["topologies"], partial(self._topology, protections))

    def end(self, node: Node) -> Gateway:
        return parsed(node, lambda word: lookup(word, self._ends, "gateway or peer", "gateways"))

    def covered(self, node: Node) -> frozenset[str]:
        """The gateways of a policy. Tags and topologies may hold peers, which run no policy."""

        def named(word: str) -> frozenset[str]:
            if word.startswith(TAG):
                return frozenset(self._objects.tagged(word))
            if word in self._members:
                return lookup(word, self._members, "topology", "topologies")
            if lookup(word, self._ends, "gateway", "gateways").external:
                raise InvalidError(f"{quote(word)} is an external peer.", "Leave it out.")
            return frozenset([word])

        names = frozenset[str]().union(*(parsed(item, named) for item in fields.one_or_more(node)))
        names = names.difference(self._nodes["peers"])
        if not names:
            raise MisplacedError(node.line, "the list is empty.", "Name gateways or tags.")
        return names

    def endpoints(self, node: Node) -> Addresses:
        """Where peers reach the ends that a list names, singly or by tag or topology."""
        names: list[str] = []
        for word in map(fields.text, fields.one_or_more(node)):
            is_tag = word.startswith(TAG)
            names += self._objects.tagged(word) if is_tag else self._members.get(word) or [word]
        found = (end.endpoint for name in names if (end := self._ends.get(name)))
        return Addresses.of(Span(each, each) for each in found if each is not None)

    def _end_nodes(self) -> Iterator[tuple[str, str, Node]]:
        for kind in "gateway", "peer":
            yield from ((kind, *item) for item in self._nodes[f"{kind}s"].items())

    def _declare_end(self, kind: str, name: str, node: Node) -> None:
        entry = node.value if isinstance(node.value, dict) else {}
        self._ends[name] = None
        with self._problems.about(f"{kind} {quote(name)}"):
            self._objects.networks.define(kind, name, entry.get("networks", Node(node.line, [])))
        with self._problems.about(f"{kind} {quote(name)}: tags"):
            for tag in fields.one_or_more(entry.get("tags", Node(node.line, []))):
                self._objects.tags[parsed(tag, fields.check_name)].append(name)

    def _declare_topology(self, name: str, node: Node) -> None:
        def named(word: str) -> tuple[str, ...]:
            if word.startswith(TAG):
                return tuple(self._objects.tagged(word))
            return (lookup(word, known, "gateway or peer", "gateways"),)

        known = {each: each for each in self._ends}
        given = node.value if isinstance(node.value, dict) else {}
        self._members[name], names = None, []
        with self._problems.about(f"topology {quote(name)}"):
            parsed(Node(node.line, name), fields.check_host_name)
            lists = (fields.each(given[key], named) for key in _MEMBER_KEYS if key in given)
            names = [member for each in lists for members in each for member in members]
            networks = Node(node.line, [Node(node.line, member) for member in names])
            self._objects.networks.define("topology", name, networks)
            self._members[name] = frozenset(names)

    def _end(self, entry: Subject, name: str, node: Node, *, external: bool) -> Gateway:
        parsed(Node(node.line, name), fields.check_host_name)
        entry.open(node, vocabulary.PEER if external else vocabulary.GATEWAY)
        address = entry.get("address", _address, None)
        public = entry.get("public_address", _address, None)
        identity = entry.get("identity", partial(parsed, parse=_identity), None)
        authority = entry.get("ca", partial(parsed, parse=_authority), None)
        backup = entry.get("backup", fields.text, None)
        supports = entry.get("supports", read_supports, None)
        entry.finish()
        if public is not None and (address is None or family_of(address) != family_of(public)):
            raise MisplacedError(
                node.line,
                "a public_address needs an address of the same family.",
                "Set address to the gateway's own, behind the NAT.",
            )
        given = (entry.fields.get(key) for key in ("address", "public_address"))
        dynamic = any(each and fields.text(each).lower() == _DYNAMIC for each in given)
        return Gateway(
            name,
            node.line,
            address,
            public,
            self._objects.networks.get(name),
            dynamic,
            external,
            identity,
            authority,
            backup,
            supports,
        )

    def _check_backup(self, name: str, taken: set[str]) -> None:
        known = {each: each for each in self._ends}
        node = self._nodes["gateways"].get(name) or self._nodes["peers"].get(name)
        lookup(name, known, "gateway or peer", "gateways")
        given = node.value if node and isinstance(node.value, dict) else {}
        if name in taken or "backup" in given or self._objects.networks.get(name):
            raise InvalidError(
                f"{quote(name)} has a part of its own to play.",
                "A backup stands in for one end, and has no networks or backup of its own.",
            )
        taken.add(name)

    def _topology(
        self, protections: Section[Protection], entry: Subject, name: str, node: Node
    ) -> Topology:
        entry.open(node, vocabulary.TOPOLOGY, required=("type",))
        members = self._members[name]
        if members is None:
            raise AlreadyReportedError
        kind = entry.get("type", partial(fields.choice, words=tuple(Shape)), "")
        hub = entry.get("hub", self.end, None)
        relays = entry.get("spoke_to_spoke", fields.flag, False)
        summary = entry.get("summary", self._objects.addresses, None)
        protection = entry.get("with", protections.use, None)
        entry.finish()
        shape = Shape(kind)
        with fields.at(node.line):
            _check_shape(shape, members, entry.fields)
            if relays:
                summary = _summary(self._objects.networks.get(name), summary)
        return Topology(
            name,
            node.line,
            shape,
            members,
            hub.name if hub else None,
            relays,
            summary or Addresses(),
            protection,
        )


def _check_shape(shape: Shape, members: frozenset[str], given: Mapping[str, Node]) -> None:
    has_hub = shape is Shape.HUB_AND_SPOKE
    needed, foreign = (("hub", "spokes"), ("members",)) if has_hub else (("members",), _HUB_KEYS)
    for key in foreign:
        if key in given:
            raise InvalidError(
                f'a {shape} topology has no "{key}".', "Remove it, or change the type."
            )
    for key in needed:
        if key not in given:
            raise InvalidError(f'"{key}" is missing.', "Add it.")
    if len(members) < 2:
        raise InvalidError("it has only one member.", "Add another.")
    if shape is Shape.POINT_TO_POINT and len(members) > 2:
        raise InvalidError(f"it has {len(members):,} members.", "Keep two, or make it a full-mesh.")


def _summary(networks: Addresses, given: Addresses | None) -> Addresses:
    """The hub's side of each tunnel. It is wide, so that a new spoke changes no other's SAs."""
    if given is None:
        blocks = (block for block in _PRIVATE if Addresses((block,)) & networks)
        given = networks | Addresses.of(blocks)
    if left_out := networks - given:
        raise InvalidError(f"its summary leaves out {left_out}.", "Widen it.")
    if len(given.prefixes()) >= MAX_SELECTORS:
        raise InvalidError(
            f"its networks make more than {MAX_SELECTORS - 1} prefixes, too many for a tunnel.",
            'Give it a "summary" of a few prefixes that cover them all.',
        )
    return given


def _address(node: Node) -> int | None:
    return None if fields.text(node).lower() == _DYNAMIC else parsed(node, parse_address)


def _identity(text: str) -> Identity:
    identity = Identity.parse(text)
    if "*" in text or ("/" in text and identity.type in (IdentityType.IPV4, IdentityType.IPV6)):
        raise InvalidError("an end has one identity, not a pattern.", "Write it in full.")
    return identity


def _authority(text: str) -> bytes:
    from cryptography import x509  # slow to import, and seldom needed

    try:
        if "PRIVATE KEY" not in text and x509.load_pem_x509_certificates(text.encode()):
            return text.encode() + b"\n"
    except ValueError:
        pass
    raise InvalidError(
        "this is not a certificate in PEM, or it holds a key too.",
        'Write "ca: |", and put the certificate on the lines below.',
    )
