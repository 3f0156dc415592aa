"""The warnings that bear on a deployment, given where the server and its gateways are."""

import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress

from palisade import analysis
from palisade.errors import InvalidError, Problem
from palisade.policy.addresses import family_of, parse_address
from palisade.policy.model import PolicyFile
from palisade.services.store import Enrolled


def warnings(file: PolicyFile, enrolled: Mapping[str, Enrolled]) -> tuple[Problem, ...]:
    managed_at = {name: gateway.info.address for name, gateway in enrolled.items()}
    manager = _own_address(file, enrolled.values())
    findings = analysis.findings(file, managed_at, manager=manager, quick=True)
    return tuple(finding.problem for finding in findings)


def _own_address(file: PolicyFile, gateways: Iterable[Enrolled]) -> str | None:
    """The server's, if it is behind a gateway. Elsewhere, NAT may give it another on the way."""
    for own in sorted(set(filter(None, map(_source_towards, gateways)))):
        if any(parse_address(own) in gateway.territory for gateway in file.covered.values()):
            return own
    return None


def _source_towards(gateway: Enrolled) -> str | None:
    """Connecting a UDP socket asks the routing table, and sends nothing."""
    with suppress(InvalidError, OSError):
        family = socket.AF_INET if family_of(parse_address(gateway.host)) == 4 else socket.AF_INET6
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((gateway.host, gateway.port))
            return str(probe.getsockname()[0]).partition("%")[0]
    return None
