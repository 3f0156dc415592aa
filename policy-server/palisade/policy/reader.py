"""Reading a policy file into the model."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from palisade.errors import PalisadeError, PolicyError, Problem, printable, quote
from palisade.policy import document, fields, vocabulary
from palisade.policy.conditions import Schedule
from palisade.policy.conflicts import conflicts
from palisade.policy.document import MisplacedError, Node
from palisade.policy.fields import Problems
from palisade.policy.model import Definition, Gateway, Policy, PolicyFile, Protection
from palisade.policy.objects import Definitions, Objects, Section
from palisade.policy.sections.expectations import read_tests
from palisade.policy.sections.filters import Filters
from palisade.policy.sections.policies import Policies
from palisade.policy.sections.protections import read_protection
from palisade.policy.sections.schedules import read_schedule
from palisade.policy.sections.sites import Sites

VERSION = "1"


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
    policy_file = _read(problems, root, source)
    problems.raise_any()
    if found := list(islice(conflicts(policy_file), fields.MAX_PROBLEMS)):
        raise PolicyError(found)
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


def _read(problems: Problems, root: Node, source: str) -> PolicyFile:
    """Sections are read in the order of their needs, so their order in the file does not matter."""
    top = problems.about("")
    top.open(root, vocabulary.SECTIONS)
    nodes = {
        key: top.get(key, fields.mapping, dict[str, Node]())
        for key, schema in vocabulary.SECTIONS.items()
        if "additionalProperties" in schema
    }
    objects = Objects(problems)
    sites = Sites(problems, objects, nodes)
    schedules = Section[Schedule](problems, "schedule", "schedules")
    schedules.read(nodes["schedules"], read_schedule)
    filters = Filters(problems, objects, schedules)
    _define(problems, objects.networks, "network", nodes["networks"], fields.check_host_name)
    _define(problems, objects.services, "service", nodes["services"], fields.check_service_name)
    _define(problems, filters.named, "filter", nodes["filters"], fields.check_name)
    protections = Section[Protection](problems, "protection", "protections")
    protections.read(nodes["protections"], read_protection)
    sites.read(protections)

    policies = Policies(problems, objects, filters, sites, protections)
    read = tuple(policies.read(nodes["policies"]))
    tests = tuple(read_tests(problems, objects, sites, top.get("tests", fields.sequence, [])))
    peers = {name: end for name, end in sites.ends.items() if end.external}
    unused = (
        *(each for each in objects.networks.unused() if each.kind == "network"),
        *(*objects.services.unused(), *filters.named.unused(), *schedules.unused()),
        *(*protections.unused(), *sites.topologies.unused(), *_idle_peers(peers, read)),
    )
    return PolicyFile(
        problems.file,
        source,
        {name: end for name, end in sites.ends.items() if not end.external},
        read,
        tests,
        peers,
        protections.sound,
        sites.topologies.sound,
        tuple(sorted(unused, key=lambda definition: definition.line)),
        objects.networks.sound,
        objects.services.sound,
    )


def _define(
    problems: Problems,
    definitions: Definitions[Any],
    kind: str,
    nodes: Mapping[str, Node],
    check: Callable[[str], str],
) -> None:
    for name, node in nodes.items():
        with problems.about(f"{kind} {quote(name)}"):
            definitions.define(kind, fields.parsed(Node(node.line, name), check), node)
    definitions.read_all()


def _idle_peers(peers: Mapping[str, Gateway], policies: tuple[Policy, ...]) -> Iterator[Definition]:
    """Those that no tunnel reaches."""
    busy: set[str | None] = set()
    for protect in (rule.protect for policy in policies for rule in policy.rules if peers):
        if protect:
            busy.update(protect.near.parts, protect.far.parts, [protect.hub])
    busy |= {peer.backup for name, peer in peers.items() if name in busy}
    return (Definition("peer", name, peer.line) for name, peer in peers.items() if name not in busy)
