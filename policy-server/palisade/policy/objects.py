"""Resolving the names of networks, gateways, tags and services."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

from palisade.errors import InvalidError, quote, suggest
from palisade.policy import fields
from palisade.policy.addresses import EVERYWHERE, Addresses, Span
from palisade.policy.document import MisplacedError, Node
from palisade.policy.fields import AlreadyReportedError, Problems, Subject
from palisade.policy.model import Definition, Hosts, Service
from palisade.policy.ports import EVERY_PORT, PROTOCOLS, Ports

T = TypeVar("T")

MAX_NESTING = 32
MAX_ENTRIES = 30_000  # in one list, once names are replaced by what they stand for
TAG = "tag:"


class Definitions(Generic[T]):
    """Named values that may use one another. Each is read once, when it is first needed."""

    def __init__(self, problems: Problems, read: Callable[[Node], T]) -> None:
        self._problems = problems
        self._read = read
        self._nodes: dict[str, tuple[str, Node]] = {}
        self._values: dict[str, T | None] = {}
        self._reading: list[str] = []
        self._used: set[str] = set()

    def define(self, kind: str, name: str, node: Node) -> None:
        if name in self._nodes:
            cause = f"a {self._nodes[name][0]} has the same name."
            raise MisplacedError(node.line, cause, "Rename one of them.")
        self._nodes[name] = kind, node

    def __contains__(self, name: str) -> bool:
        return name in self._nodes

    @property
    def names(self) -> list[str]:
        return list(self._nodes)

    @property
    def sound(self) -> dict[str, T]:
        return {name: value for name, value in self._values.items() if value is not None}

    def read_all(self) -> None:
        for name in self._nodes:
            with self._problems.about(""):
                self.get(name)

    def unused(self) -> Iterator[Definition]:
        for name, (kind, node) in self._nodes.items():
            if name not in self._used:
                yield Definition(kind, name, node.line)

    def use(self, name: str) -> T:
        self._used.add(name)
        return self.get(name)

    def get(self, name: str) -> T:
        if name in self._reading:
            raise InvalidError(f"{quote(name)} is defined by way of itself.", "Break the circle.")
        if name not in self._values:
            if len(self._reading) == MAX_NESTING:
                raise InvalidError(f"names are nested more than {MAX_NESTING} deep.", "Use fewer.")
            kind, node = self._nodes[name]
            self._values[name] = None
            self._reading.append(name)
            with self._problems.about(f"{kind} {quote(name)}"):
                self._values[name] = self._read(node)
            self._reading.pop()
        value = self._values[name]
        if value is None:
            raise AlreadyReportedError
        return value


class Section(Generic[T]):
    """Named objects that are read in their turn, such as the protections."""

    def __init__(self, problems: Problems, kind: str, section: str) -> None:
        self._problems = problems
        self._kind = kind
        self._section = section
        self._values: dict[str, T | None] = {}  # None stands for one whose definition is wrong
        self._unused: dict[str, Definition] = {}

    def read(self, nodes: Mapping[str, Node], read: Callable[[Subject, str, Node], T]) -> None:
        for name, node in nodes.items():
            self._values[name] = None
            self._unused[name] = Definition(self._kind, name, node.line)
            with self._problems.about(f"{self._kind} {quote(name)}") as entry:
                fields.parsed(Node(node.line, name), fields.check_name)
                self._values[name] = read(entry, name, node)

    @property
    def sound(self) -> dict[str, T]:
        return {name: value for name, value in self._values.items() if value is not None}

    def unused(self) -> Iterator[Definition]:
        return iter(self._unused.values())

    def use(self, node: Node) -> T:
        self._unused.pop(fields.text(node), None)
        return fields.parsed(
            node, lambda word: lookup(word, self._values, self._kind, self._section)
        )


class Objects:
    def __init__(self, problems: Problems) -> None:
        self.networks = Definitions(problems, self.addresses)
        self.services = Definitions(problems, self._ports)
        self.tags: defaultdict[str, list[str]] = defaultdict(list)

    def hosts(self, node: Node) -> Hosts:
        """The `from` or the `to` of a rule."""
        if isinstance(node.value, str) and node.value.lower() != "self":
            hosts = Hosts(fields.parsed(node, self._named_addresses), False, node.value)
        else:
            items = fields.entries(node)
            others = [item for item in items if fields.text(item).lower() != "self"]
            addresses = self.addresses(Node(node.line, others))
            hosts = Hosts(addresses, len(others) < len(items), ", ".join(map(fields.text, items)))
        if not hosts.addresses.spans and not hosts.local:
            cause = f"{quote(hosts.text)} holds no address."
            raise MisplacedError(node.line, cause, "Give it networks.")
        return hosts

    def service(self, node: Node) -> Service:
        if isinstance(node.value, str):
            return Service(fields.parsed(node, self._named_ports), node.value)
        return Service(self._ports(node), ", ".join(map(fields.text, fields.entries(node))))

    def tagged(self, word: str) -> list[str]:
        """The gateways that `tag:NAME` stands for."""
        tag = word.removeprefix(TAG).strip()
        if tag not in self.tags:
            mend = suggest(tag, self.tags, "Add it to a gateway's tags.")
            raise InvalidError(f"no gateway has the tag {quote(tag)}.", mend)
        return self.tags[tag]

    def addresses(self, node: Node) -> Addresses:
        sets = [fields.parsed(item, self._named_addresses) for item in fields.one_or_more(node)]
        if len(sets) == 1:
            return sets[0]
        _check_size(node, sum(len(addresses.spans) for addresses in sets))
        return Addresses.of(span for addresses in sets for span in addresses.spans)

    def _named_addresses(self, word: str) -> Addresses:
        if word in self.networks:
            return self.networks.use(word)
        if fields.looks_like_address(word):
            _refuse_run_on(word)
            return Addresses((Span.parse(word),))
        if word.lower() == "any":
            return EVERYWHERE
        if word.startswith(TAG):
            members = map(self.networks.use, self.tagged(word))
            return Addresses.of(span for addresses in members for span in addresses.spans)
        if word.lower() == "self":
            raise InvalidError('"self" can stand only in a rule.', "Put it in from or to.")
        _refuse_run_on(word)
        mend = "Define it under networks, or write an address, a prefix or a range."
        raise InvalidError(
            f"no network or gateway is named {quote(word)}.",
            suggest(word, [*self.networks.names, "any", "self"], mend),
        )

    def _ports(self, node: Node) -> tuple[Ports, ...]:
        lists = [fields.parsed(item, self._named_ports) for item in fields.entries(node)]
        _check_size(node, sum(map(len, lists)))
        ports = {entry for entries in lists for entry in entries}
        return (EVERY_PORT,) if EVERY_PORT in ports else tuple(sorted(ports))

    def _named_ports(self, word: str) -> tuple[Ports, ...]:
        if word in self.services:
            return self.services.use(word)
        if word.lower() == "any":
            return (EVERY_PORT,)
        _refuse_run_on(word)
        if "/" in word or word.lower() in PROTOCOLS:
            return (Ports.parse(word),)
        if word.isdigit():
            raise InvalidError(
                f"port {quote(word)} has no protocol.", "Write tcp/PORT or udp/PORT."
            )
        mend = "Define it under services, or write a protocol and its ports, such as tcp/443."
        raise InvalidError(
            f"no service is named {quote(word)}.",
            suggest(word, [*self.services.names, *PROTOCOLS, "any"], mend),
        )


def lookup(word: str, known: Mapping[str, T | None], kind: str, section: str) -> T:
    """The object that `word` names. `known` holds None for one whose definition is wrong."""
    if word not in known:
        mend = suggest(word, known, f"Define it under {section}.")
        raise InvalidError(f"no {kind} is named {quote(word)}.", mend)
    value = known[word]
    if value is None:
        raise AlreadyReportedError
    return value


def _refuse_run_on(word: str) -> None:
    if "," in word:
        raise InvalidError(f"{quote(word)} holds a comma.", "Put a list in brackets: [a, b].")


def _check_size(node: Node, entries: int) -> None:
    if entries > MAX_ENTRIES:
        cause = f"the list has more than {MAX_ENTRIES:,} entries."
        raise MisplacedError(node.line, cause, "Divide it among several rules.")
