"""A swanctl.conf, to a gateway with external peers, protections and protect rules.

The `secrets` section is never looked at. The traffic of a child that cannot be translated is
dropped, so that none of it leaves in clear.
"""

from itertools import islice

from palisade.errors import InvalidError, PalisadeError, PolicyError, quote
from palisade.importers.source import Place, Report, Source, start_of
from palisade.importers.swanctl import connections, settings
from palisade.importers.swanctl.connections import MAX_CHILDREN, Child
from palisade.importers.swanctl.fleet import Fleet
from palisade.importers.swanctl.settings import Includer
from palisade.importers.writer import DEFAULT_GATEWAY, Imported, check_gateway_name
from palisade.policy.addresses import format_address, parse_address

_MOST_ROUNDS = 8


def translate(
    source: Source,
    *,
    gateway: str = DEFAULT_GATEWAY,
    address: str | None = None,
    includer: Includer | None = None,
) -> Imported:
    """`address` is the gateway's, for connections that give none.

    Without an `includer`, no other file is read, and each include is reported.
    """
    check_gateway_name(gateway)
    report, start = Report(), start_of(source)
    root = settings.parse(source, includer, report)
    complete = not report.differences
    found = connections.children(root, _checked(address), report)
    children = list(islice(found, MAX_CHILDREN + 1))
    report.raise_errors()
    if len(children) > MAX_CHILDREN:
        raise start.refusal(f"there are more than {MAX_CHILDREN:,} children.", "Import fewer.")
    if not children:
        raise PolicyError(
            [
                *report.differences,
                start.problem("the file has no connection with a child.", "Give a swanctl.conf."),
            ]
        )
    fleet = _settle(gateway, children)
    fleet.remark(report)
    for child in children:
        if child.obstacle:
            place, error = child.obstacle
            subject = f"child {quote(child.name)} of {quote(child.connection)}"
            cause = f"{subject} is left out, and its traffic is dropped: {error.cause}"
            report.difference(place, cause, error.mend)
    origins = {child: child.place for child in children}
    return fleet.write(start, origins, complete=complete).finish(report)


def _settle(gateway: str, children: list[Child]) -> Fleet:
    """The policy reader knows which tunnels can be made. Leave out those that it refuses."""
    origins = {child: Place("", number) for number, child in enumerate(children)}
    for _ in range(_MOST_ROUNDS):
        fleet = Fleet(gateway, children)
        try:
            fleet.write(Place("", -1), origins, complete=True).finish(Report())
        except PolicyError as error:
            for problem in error.problems:
                child = children[problem.line]
                if problem.line >= 0 and not child.obstacle:
                    child.obstacle = child.place, InvalidError(problem.cause, problem.mend)
        else:
            return fleet
    return Fleet(gateway, children)


def _checked(address: str | None) -> str | None:
    try:
        return format_address(parse_address(address)) if address else None
    except InvalidError as error:
        raise PalisadeError(f"the gateway's address: {error.cause}\n{error.mend}") from None
