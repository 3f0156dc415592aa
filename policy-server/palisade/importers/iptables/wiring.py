"""Interfaces.

A policy's rules can name where flows arrive or where they leave, but cannot mix the two. Where
they leave follows from their destination, though. So if a file has both -i and -o, the networks
that the user gives for an interface stand in for its -o.
"""

from collections.abc import Mapping, Sequence

from palisade.errors import InvalidError, PalisadeError, quote
from palisade.importers.iptables.boxes import EVERYTHING, Numbers, members, numbers
from palisade.importers.notation import parse_network
from palisade.policy.addresses import EVERYWHERE, Addresses
from palisade.policy.fields import parse_interface

UNNAMED = numbers([0])  # also the side that a flow to or from the gateway itself lacks
LOOPBACK = numbers([1])


class Wiring:
    def __init__(self, networks: Mapping[str, Sequence[str]], *, has_inputs: bool) -> None:
        self.named_side = "inputs" if has_inputs else "outputs"
        self._given = list(networks)
        self._names = ["", "lo"]
        self._numbers = {"lo": 1}
        try:
            self._routes = _longest_prefixes(networks)
        except InvalidError as error:
            raise PalisadeError(f"an interface: {error.cause}\n{error.mend}") from None

    def matching(self, pattern: str, side: str, family: int) -> Numbers:
        """Raises InvalidError if a policy cannot tell these interfaces from the others."""
        if pattern == "+":
            return EVERYTHING.inputs
        names = [pattern]
        if pattern.endswith("+"):
            if not self._given:
                raise InvalidError(
                    f"a policy names interfaces in full, and not as {quote(pattern)}.",
                    "List all of the gateway's interfaces, each with --interface NAME.",
                )
            names = [name for name in self._given if name.startswith(pattern[:-1])]
        for name in map(parse_interface, names):
            routed = self._routes.get(name, Addresses())
            if side != self.named_side and name != "lo" and family not in routed.families:
                raise InvalidError(
                    f"a policy cannot mix -i and -o, and the networks behind {quote(name)} are "
                    "not known.",
                    f"Give --interface {name}=NETWORK,... with =any for the default route, and "
                    "likewise for the other interfaces.",
                )
            if self._numbers.setdefault(name, len(self._names)) == len(self._names):
                self._names.append(name)
        return numbers(self._numbers[name] for name in names)

    def names(self, interfaces: Numbers) -> list[str]:
        return sorted(self._names[number] for number in members(interfaces - LOOPBACK))

    def behind(self, interfaces: Numbers) -> Addresses:
        """The destinations that leave by these interfaces."""
        if UNNAMED & interfaces:
            return EVERYWHERE - self.behind(EVERYTHING.outputs - interfaces)
        routes = (self._routes[name] for name in self.names(interfaces))
        return Addresses.of(span for addresses in routes for span in addresses.spans)


def _longest_prefixes(networks: Mapping[str, Sequence[str]]) -> dict[str, Addresses]:
    routes = [
        (span.last - span.first, span, parse_interface(name))
        for name, texts in networks.items()
        for text in texts
        for span in (EVERYWHERE.spans if text.lower() == "any" else [parse_network(text)])
    ]
    behind = dict.fromkeys(networks, Addresses())
    taken = Addresses()
    for _, span, name in sorted(routes):
        behind[name] |= Addresses((span,)) - taken
        taken |= Addresses((span,))
    return behind
