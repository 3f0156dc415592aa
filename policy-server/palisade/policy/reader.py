"""Reading a policy file into the model."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from palisade.errors import InvalidError, PalisadeError, PolicyError, Problem, printable, quote
from palisade.policy import document, fields
from palisade.policy.addresses import family_of, parse_address
from palisade.policy.document import MisplacedError, Node
from palisade.policy.ends import Atlas
from palisade.policy.fields import AlreadyReportedError, Problems, parsed
from palisade.policy.model import (
    Action,
    Expectation,
    Gateway,
    Hosts,
    Packet,
    Policy,
    PolicyFile,
    Protection,
    Rule,
    Service,
)
from palisade.policy.objects import TAG, Objects, lookup
from palisade.policy.ports import LAST_PORT
from palisade.policy.proposals import parse_esp, parse_ike

VERSION = "1"
MAX_RULES = 100_000

_SECTIONS = ("version", "gateways", "networks", "services", "protections", "policies", "tests")
_GATEWAY_KEYS = ("address", "public_address", "networks", "tags")
_PROTECTION_KEYS = ("auth", "ike", "esp", "secret", "always_up")
_RULE_KEYS = ("name", "from", "to", "service", "action", "with", "log")
_TEST_KEYS = ("from", "to", "service", "expect")
_ACTIONS = {action.value: action for action in Action}
_DEFAULT_IKE = parse_ike("aes256gcm16-prfsha384-ecp384")
_DEFAULT_ESP = parse_esp("aes256gcm16")
_ANY_HOST = Hosts()
_ANY_SERVICE = Service()


def load(path: Path) -> PolicyFile:
    name = printable(str(path))
    try:
        with path.open("rb") as file:
            return parse(file.read(document.MAX_BYTES + 1), name)
    except OSError as error:
        raise PalisadeError(f"{name}: {error.strerror}.\nGive the path of a policy file.") from None


def parse(data: bytes, name: str) -> PolicyFile:
    """Raises PolicyError with everything that is wrong."""
    try:
        source = document.decode(data)
        root, mistakes = document.compose(source)
        _check_version(root)
    except MisplacedError as error:
        raise PolicyError([Problem(name, error.line, error.cause, error.mend)]) from None
    problems = Problems(name)
    for mistake in mistakes:
        problems.add("", mistake)
    policy_file = _Reader(problems, root).read(source)
    problems.raise_any()
    return policy_file


def _check_version(root: Node) -> None:
    version = root.value.get("version") if isinstance(root.value, dict) else None
    if version is None:
        cause = "the file is empty." if root.value == "" else "the file states no version."
        raise MisplacedError(root.line, cause, f'A policy file starts with "version: {VERSION}".')
    if fields.text(version) not in (VERSION, f"{VERSION}.0"):
        raise MisplacedError(
            version.line,
            f"this Palisade cannot read version {quote(fields.text(version))}.",
            f'Write "version: {VERSION}", or upgrade Palisade.',
        )


class _Reader:
    def __init__(self, problems: Problems, root: Node) -> None:
        self._problems = problems
        self._objects = Objects(problems)
        self._top = problems.about("")
        self._top.open(root, _SECTIONS)
        self._rules_read = 0
        # None stands for an object whose definition is wrong.
        self._gateways: dict[str, Gateway | None] = {}
        self._protections: dict[str, Protection | None] = {}
        self._atlas: Atlas | None = None

    def read(self, source: str) -> PolicyFile:
        gateway_nodes = self._section("gateways")
        self._declare(gateway_nodes)
        for name, node in gateway_nodes.items():
            self._gateways[name] = self._gateway(name, node)
        for name, node in self._section("protections").items():
            self._protections[name] = self._protection(name, node)
        gateways = {name: gateway for name, gateway in self._gateways.items() if gateway}
        if len(gateways) == len(self._gateways):
            self._atlas = Atlas(gateways)
        policies = tuple(self._policies())
        return PolicyFile(self._problems.file, source, gateways, policies, tuple(self._tests()))

    def _section(self, key: str) -> dict[str, Node]:
        return self._top.get(key, fields.mapping, {})

    def _declare(self, gateways: dict[str, Node]) -> None:
        """Make every name known before any is resolved, so that their order does not matter."""
        objects = self._objects
        for name, node in gateways.items():
            entry = node.value if isinstance(node.value, dict) else {}
            objects.networks.define("gateway", name, entry.get("networks", Node(node.line, [])))
            with self._problems.about(f"gateway {quote(name)}: tags"):
                for tag in fields.one_or_more(entry.get("tags", Node(node.line, []))):
                    objects.tags[parsed(tag, fields.check_name)].append(name)
        for kind, definitions, check in (
            ("network", objects.networks, fields.check_host_name),
            ("service", objects.services, fields.check_service_name),
        ):
            for name, node in self._section(f"{kind}s").items():
                with self._problems.about(f"{kind} {quote(name)}"):
                    definitions.define(kind, parsed(Node(node.line, name), check), node)
            definitions.read_all()

    def _gateway(self, name: str, node: Node) -> Gateway | None:
        with self._problems.about(f"gateway {quote(name)}") as entry:
            parsed(Node(node.line, name), fields.check_host_name)
            entry.open(node, _GATEWAY_KEYS)
            address = entry.get("address", _address, None)
            public = entry.get("public_address", _address, None)
            entry.finish()
            if public is not None and (address is None or family_of(address) != family_of(public)):
                raise MisplacedError(
                    node.line,
                    "a public_address needs an address of the same family.",
                    "Set address to the gateway's own, behind the NAT.",
                )
            return Gateway(name, node.line, address, public, self._objects.networks.get(name))
        return None

    def _protection(self, name: str, node: Node) -> Protection | None:
        with self._problems.about(f"protection {quote(name)}") as entry:
            parsed(Node(node.line, name), fields.check_name)
            entry.open(node, _PROTECTION_KEYS)
            entry.get("auth", partial(fields.choice, words=["psk"]), "psk")
            protection = Protection(
                name,
                node.line,
                ike=entry.get("ike", partial(parsed, parse=parse_ike), _DEFAULT_IKE),
                esp=entry.get("esp", partial(parsed, parse=parse_esp), _DEFAULT_ESP),
                secret=entry.get("secret", fields.text, None),
                always_up=entry.get("always_up", fields.flag, False),
            )
            entry.finish()
            return protection
        return None

    def _policies(self) -> Iterator[Policy]:
        for name, node in self._section("policies").items():
            with self._problems.about(f"policy {quote(name)}") as entry:
                parsed(Node(node.line, name), fields.check_name)
                entry.open(node, ("gateways", "rules"), required=("gateways", "rules"))
                covered = entry.get("gateways", self._covered, frozenset[str]())
                rules = self._rules(entry.get("rules", self._rule_nodes, []), covered)
                yield Policy(name, node.line, covered, tuple(rules))

    def _covered(self, node: Node) -> frozenset[str]:
        def named(word: str) -> list[str]:
            if word.startswith(TAG):
                return self._objects.tagged(word)
            return [lookup(word, self._gateways, "gateway", "gateways").name]

        names = frozenset(name for item in fields.one_or_more(node) for name in parsed(item, named))
        if not names:
            raise MisplacedError(node.line, "the list is empty.", "Name gateways or tags.")
        return names

    def _rule_nodes(self, node: Node) -> list[Node]:
        nodes = fields.sequence(node)
        self._rules_read += len(nodes)
        if self._rules_read > MAX_RULES:
            cause = f"the file has more than {MAX_RULES:,} rules."
            raise MisplacedError(node.line, cause, "Join rules by giving them lists.")
        return nodes

    def _rules(self, nodes: list[Node], covered: frozenset[str]) -> Iterator[Rule]:
        lines: dict[str, int] = {}
        for position, node in enumerate(nodes, 1):
            given = node.value.get("name") if isinstance(node.value, dict) else None
            name = given.value if given and isinstance(given.value, str) else ""
            with self._problems.about(f"rule {quote(name) if name else position}") as entry:
                entry.open(node, _RULE_KEYS, required=("name", "action"))
                if name in lines:
                    cause = f"the rule on line {lines[name]} has the same name."
                    entry.report(MisplacedError(node.line, cause, "Rename one of them."))
                elif name:
                    lines[name] = node.line
                yield self._rule(entry, node.line, covered)

    def _rule(self, entry: fields.Subject, line: int, covered: frozenset[str]) -> Rule:
        name = entry.get("name", _name, "")
        source = entry.get("from", self._objects.hosts, _ANY_HOST)
        destination = entry.get("to", self._objects.hosts, _ANY_HOST)
        service = entry.get("service", self._objects.service, _ANY_SERVICE)
        action = entry.get("action", _action, Action.DROP)
        protection = entry.get("with", self._named_protection, None)
        log = entry.get("log", fields.flag, False)
        entry.finish()
        protect = None
        try:
            _check_families(source, destination, service)
            _check_protection(action, protection)
            if protection:
                if not self._atlas or not covered:
                    raise AlreadyReportedError
                protect = self._atlas.protect(source, destination, service, protection, covered)
        except InvalidError as error:
            raise MisplacedError(line, error.cause, error.mend) from None
        return Rule(name, line, source, destination, service, action, log, protect)

    def _named_protection(self, node: Node) -> Protection:
        return parsed(
            node, lambda word: lookup(word, self._protections, "protection", "protections")
        )

    def _tests(self) -> Iterator[Expectation]:
        for position, node in enumerate(self._top.get("tests", fields.sequence, list[Node]()), 1):
            with self._problems.about(f"test {position}") as entry:
                entry.open(node, _TEST_KEYS, required=_TEST_KEYS)
                source = entry.get("from", self._one_address, 0)
                destination = entry.get("to", self._one_address, 0)
                protocol, port = entry.get("service", self._one_port, (0, 0))
                action = entry.get("expect", _action, Action.DROP)
                entry.finish()
                given = {key: value.value for key, value in entry.fields.items()}
                service = self._objects.service(entry.fields["service"])
                if not {family_of(source)} & {family_of(destination)} & service.families:
                    raise MisplacedError(node.line, "it mixes IPv4 and IPv6.", "Use one family.")
                text = f"{service.text} from {given['from']} to {given['to']}"
                packet = Packet(source, destination, protocol, port)
                yield Expectation(node.line, text, packet, action)

    def _one_address(self, node: Node) -> int:
        word = fields.text(node)
        hosts = self._objects.hosts(node)
        spans = hosts.addresses.spans
        if hosts.local or spans[0].first != spans[-1].last:
            cause = f"{quote(word)} is not a single address."
            raise MisplacedError(node.line, cause, "A test follows one packet: give one address.")
        return spans[0].first

    def _one_port(self, node: Node) -> tuple[int, int]:
        (protocol, first, last), *others = self._objects.service(node).ports
        if others or protocol is None or last - first not in (0, LAST_PORT):
            cause = "this is more than one port."
            raise MisplacedError(node.line, cause, "A test follows one packet: give one port.")
        return protocol, first


def _name(node: Node) -> str:
    return parsed(node, fields.check_name)


def _address(node: Node) -> int:
    return parsed(node, parse_address)


def _action(node: Node) -> Action:
    return _ACTIONS[fields.choice(node, _ACTIONS)]


def _check_families(source: Hosts, destination: Hosts, service: Service) -> None:
    families = source.families & destination.families
    if not families:
        raise InvalidError(
            "one side is IPv4 and the other IPv6, so it can never match.",
            "Give from and to addresses of the same family.",
        )
    if not families & service.families:
        raise InvalidError(
            "its service does not exist in the family of its addresses, so it can never match.",
            "Write icmp for IPv4, and icmpv6 for IPv6.",
        )


def _check_protection(action: Action, protection: Protection | None) -> None:
    if action is Action.PROTECT and not protection:
        raise InvalidError(
            "it names no protection.", 'Add "with: NAME", and define NAME under protections.'
        )
    if action is not Action.PROTECT and protection:
        raise InvalidError(
            f'"with" would do nothing, because the action is {action}.',
            'Write "action: protect", or remove "with".',
        )
