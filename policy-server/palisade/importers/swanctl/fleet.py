"""Children of connections, to one gateway with its peers, protections and rules."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from palisade.errors import InvalidError, quote
from palisade.importers.source import Place, Report
from palisade.importers.swanctl import selectors
from palisade.importers.swanctl.connections import DYNAMIC, Child
from palisade.importers.writer import Names, Value, Writer
from palisade.policy import fields
from palisade.policy.addresses import Addresses, parse_address
from palisade.policy.ports import EVERY_PORT

_MUST_AGREE = ("auth", "ike_version", "ike", "esp", "ah", "mode")
_RANKS = {"accept": 0, "protect": 1, "drop": 2}  # as charon orders its policies


@dataclass
class Peer:
    name: str
    children: list[Child] = field(default_factory=list)
    networks: Addresses = field(default_factory=Addresses)

    @property
    def secret(self) -> str | None:
        return self.name if self.children[0].protection["auth"] == "psk" else None


class Fleet:
    """Takes the children in turn. One that clashes with those before it gets an obstacle."""

    def __init__(self, gateway: str, children: list[Child]) -> None:
        self._gateway = gateway
        self._children = sorted(children, key=_precedence)
        if any(child.prioritised for child in children):
            self._children.sort(key=lambda child: child.action == "accept")
        self._networks = self._remote = Addresses()
        self._names = Names(gateway)
        self._peers: dict[tuple[Value, ...], Peer] = {}
        tunnels = [each for each in children if each.action == "protect" and not each.obstacle]
        self._local = next((each.local for each in tunnels if _own(each.local)), {})
        for child in sorted(tunnels, key=_precedence):
            try:
                self._add(child)
            except InvalidError as error:
                child.obstacle = child.place, error

    def _add(self, child: Child) -> None:
        local = self._local or child.local
        if child.local["address"] not in (DYNAMIC, local["address"]):
            raise _one_only("address")
        if child.local.get("identity") != local.get("identity"):
            raise _one_only("identity")
        key = tuple(child.remote.values())
        peer = self._peers.get(key)
        here, there = map(selectors.addresses, child.traffic)
        ours, theirs = here | _own(local), there | _own(child.remote)
        new = theirs - (peer.networks | _own(child.remote)) if peer else theirs
        if shared := (theirs & (ours | self._networks)) | ((ours | new) & self._remote):
            raise InvalidError(
                f"{shared} would lie behind two ends.",
                "Narrow the selectors. If the file lacks the gateway's address, give --address.",
            )
        first = peer.children[0].protection if peer else child.protection
        if differing := [key for key in _MUST_AGREE if first.get(key) != child.protection.get(key)]:
            raise InvalidError(
                f"another child for this peer has a different {differing[0]}.",
                "Give all of a peer's children the same.",
            )
        peer = self._peers[key] = peer or Peer(self._names.take(_host_name(child.connection)))
        peer.children.append(child)
        peer.networks |= there
        self._local = local
        self._networks |= ours
        self._remote |= theirs

    def write(self, start: Place, origins: Mapping[Child, Place], *, complete: bool) -> Writer:
        """`complete` says that the children are all that the file has."""
        writer = Writer(start, "Imported from swanctl.conf. Keys stay out of a policy file.")
        peers = {peer.name: peer for peer in self._peers.values()}
        places = {name: origins[peer.children[0]] for name, peer in peers.items()}
        writer.section("gateways", {self._gateway: (start, _end(self._local, self._networks))})
        for section, describe in ("peers", _peer), ("protections", _protection):
            writer.section(section, {name: (places[name], describe(peers[name])) for name in peers})
        writer.policy("tunnels", {"gateways": [self._gateway]})
        names = Names("everything-else")
        protections = {child: name for name, peer in peers.items() for child in peer.children}
        for child in self._children:
            verdict = {"action": "drop" if child.obstacle else child.action}
            verdict |= {"with": protections[child]} if child in protections else {}
            for way, conditions in child.traffic.rules():
                name = names.take(f"{child.name}-{way}-{child.connection}")
                remark = "in place of a tunnel that was not imported" if child.obstacle else ""
                writer.rule(origins[child], {"name": name, **conditions, **verdict}, remark)
        if complete:
            rule = {"name": "everything-else", "action": "accept"}
            writer.rule(start, rule, "as strongSwan lets it pass")
        return writer

    def remark(self, report: Report) -> None:
        for peer in self._peers.values():
            first = peer.children[0]
            for cause, mend in self._remarks(peer):
                report.warning(first.place, f"peer {quote(peer.name)} {cause}", mend)
            for child in peer.children:
                if child.protection != first.protection:
                    report.warning(
                        child.place,
                        f"this child gets the lifetimes and options of {quote(first.name)}.",
                        "A peer has one protection: check that it suits both.",
                    )

    def _remarks(self, peer: Peer) -> Iterator[tuple[str, str]]:
        if peer.secret:
            yield (
                "has a pre-shared key, which is not imported.",
                f"Give it to `palisade secret set`, under the name {quote(peer.secret)}.",
            )
        else:
            yield (
                "uses certificates, which are not imported.",
                'Put its CA under "ca", and have it trust the CA that Palisade uses.',
            )
        traffic = peer.children[0].traffic
        wider = self._networks - _own(self._local) - selectors.addresses(traffic.local)
        if len(peer.children) > 1 or wider or any(list(side) != [EVERY_PORT] for side in traffic):
            yield (
                "gets one tunnel, whose selectors are the two ends' networks. Rules keep it to the "
                "same traffic.",
                "Check that the peer takes those selectors, or narrows them.",
            )


def _precedence(child: Child) -> tuple[int, int, int]:
    """The more specific selectors come first."""
    sides = child.traffic
    size = sum(
        sum(last - first + 1 for first, last in selectors.addresses(side).spans).bit_length()
        for side in sides
    )
    return _RANKS[child.action], size, sum(EVERY_PORT in side for side in sides)


def _own(end: Mapping[str, Value]) -> Addresses:
    address = end.get("address", DYNAMIC)
    return Addresses() if address == DYNAMIC else Addresses.single(parse_address(str(address)))


def _end(end: Mapping[str, Value], territory: Addresses) -> Value:
    networks = Addresses.of(span for span in territory.spans if (span,) != _own(end).spans)
    return {**end, "networks": selectors.listed(networks)} if networks else end


def _peer(peer: Peer) -> Value:
    return _end(peer.children[0].remote, peer.networks)


def _protection(peer: Peer) -> Value:
    return peer.children[0].protection | ({"secret": peer.secret} if peer.secret else {})


def _host_name(name: str) -> str:
    """A connection may have a name that means something else in a rule."""
    try:
        return fields.check_host_name(name[: fields.MAX_NAME])
    except InvalidError:
        return f"peer-{name}"


def _one_only(key: str) -> InvalidError:
    return InvalidError(
        f"a gateway has one {key}, and another connection gives it a different one.",
        "Use the same in all connections.",
    )
