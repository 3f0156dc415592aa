"""Reading the tests of a policy file."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

from palisade.errors import quote
from palisade.policy import fields, vocabulary
from palisade.policy.addresses import family_of
from palisade.policy.document import MisplacedError, Node
from palisade.policy.fields import Problems, Subject, parsed
from palisade.policy.model import Action, Expectation, Packet
from palisade.policy.objects import Objects
from palisade.policy.ports import LAST_PORT
from palisade.policy.sections.filters import parse_dscp
from palisade.policy.sections.policies import read_action
from palisade.policy.sections.schedules import parse_time
from palisade.policy.sections.sites import Sites

ONE_FAMILY = "Use one family: icmp is IPv4's, and icmpv6 is IPv6's."


def read_tests(
    problems: Problems, objects: Objects, sites: Sites, nodes: list[Node]
) -> Iterator[Expectation]:
    for position, node in enumerate(nodes, 1):
        with problems.about(f"test {position}") as entry:
            entry.open(node, vocabulary.TEST, required=vocabulary.TEST_NEEDS)
            packet = _packet(entry, objects)
            action = entry.get("expect", read_action, Action.DROP)
            peer = entry.get("peer", sites.end, None)
            entry.finish()
            service = objects.service(entry.fields["service"])
            if not {family_of(packet.source)} & {family_of(packet.destination)} & service.families:
                raise MisplacedError(node.line, "it mixes IPv4 and IPv6.", ONE_FAMILY)
            if peer and action is not Action.PROTECT:
                cause = "only protected traffic has a peer."
                raise MisplacedError(node.line, cause, 'Write "expect: protect", or remove "peer".')
            source, destination = (entry.fields[key].value for key in ("from", "to"))
            text = f"{service.text} from {source} to {destination}"
            yield Expectation(node.line, text, packet, action, peer.name if peer else None)


def _packet(entry: Subject, objects: Objects) -> Packet:
    port = partial(fields.number, least=0, most=LAST_PORT)
    interface = partial(parsed, parse=fields.parse_interface)
    return Packet(
        entry.get("from", partial(_one_address, objects), 0),
        entry.get("to", partial(_one_address, objects), 0),
        *entry.get("service", partial(_one_port, objects), (0, 0)),
        source_port=entry.get("source_port", port, Packet.source_port),
        dscp=entry.get("dscp", partial(parsed, parse=parse_dscp), 0),
        time=entry.get("at", _moment, None),
        in_interface=entry.get("in_interface", interface, None),
        out_interface=entry.get("out_interface", interface, None),
    )


def _one_address(objects: Objects, node: Node) -> int:
    word = fields.text(node)
    hosts = objects.hosts(node)
    spans = hosts.addresses.spans
    if hosts.local or spans[0].first != spans[-1].last:
        cause = f"{quote(word)} is not a single address."
        raise MisplacedError(node.line, cause, "A test follows one packet: give one address.")
    return spans[0].first


def _one_port(objects: Objects, node: Node) -> tuple[int, int]:
    (protocol, first, last), *others = objects.service(node).ports
    if others or protocol is None or last - first not in (0, LAST_PORT):
        cause = "this is more than one port."
        raise MisplacedError(node.line, cause, "A test follows one packet: give one port.")
    return protocol, first


def _moment(node: Node) -> datetime:
    moment = parsed(node, parse_time)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
