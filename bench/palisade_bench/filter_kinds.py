"""Each kind of filter, as a row and as the rule that one would write by hand.

Filter N looks at the lower half of the Nth block of 64 addresses, or at something that no packet of
the benchmark has. Traffic goes to the blocks' upper halves, so it passes between the filters.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address
from socket import IPPROTO_UDP

from palisade_bench.workload import DESTINATIONS, SEED, Packet
from palisade_lab import rows
from palisade_lab.certificates import ID_FQDN
from palisade_lab.rows import Row

_BLOCK = 64
_LAST_PRIORITY = 65_535
_FAR_FUTURE = datetime(2037, 1, 1, tzinfo=UTC)  # the kernel's time match ends in 2038
_DESTINATION_OFFSET = 16


@dataclass(frozen=True)
class Kind:
    name: str
    row: Callable[[int], Row]
    iptables: Callable[[int], str] | None = None
    nftables: Callable[[int], str] | None = None
    by_address: bool = False  # UDP to `first(N)` and `port(N)` does match filter N


def first(number: int) -> IPv4Address:
    return DESTINATIONS[_BLOCK * (number + 1) + 1]


def port(number: int) -> int:
    return 1024 + number


def packets(filters: int, site: int, count: int) -> list[Packet]:
    chance = random.Random(SEED)
    return [
        Packet(
            IPv4Address(f"10.{site}.{chance.randrange(1, 255)}.{chance.randrange(1, 255)}"),
            first(number) + chance.randrange(_BLOCK // 2, _BLOCK - 2),
            IPPROTO_UDP,
            chance.randrange(32768, 61000),
            port(number),
        )
        for number in chance.choices(range(filters), k=count)
    ]


def _prefix(number: int) -> str:
    return f"{first(number) - 1}/27"


def _span(number: int) -> str:
    return f"{first(number)}-{first(number) + 29}"


def _hour(number: int, form: str) -> list[str]:
    start = _FAR_FUTURE + timedelta(minutes=number)
    return [f"{moment:{form}}" for moment in (start, start + timedelta(hours=1))]


def classifier(number: int) -> Row:
    return rows.match("10.0.0.0/8", _prefix(number), f"udp/{port(number)}")


def _range(number: int) -> Row:
    return rows.address_range("destination", *_span(number).split("-"))


def credential(number: int) -> Row:
    value = f"n{number}.invalid".encode()
    columns: dict[str, rows.Value] = {"MatchFieldName": b"subjectAltName", "MatchFieldValue": value}
    return Row("ipiaCredFilt", (f"credential{number}",), columns)


def _identity(number: int) -> Row:
    value = f"n{number}.invalid".encode()
    columns: dict[str, rows.Value] = {"IdentityType": ID_FQDN, "IdentityValue": value}
    return Row("ipiaPeerIdFilt", (f"identity{number}",), columns)


KINDS = (
    Kind(
        "classifier",
        classifier,
        lambda n: f"-s 10.0.0.0/8 -d {_prefix(n)} -p udp --dport {port(n)}",
        lambda n: f"ip saddr 10.0.0.0/8 ip daddr {_prefix(n)} udp dport {port(n)}",
        by_address=True,
    ),
    Kind(
        "range",
        _range,
        lambda n: f"-m iprange --dst-range {_span(n)}",
        lambda n: f"ip daddr {_span(n)}",
        by_address=True,
    ),
    Kind(
        "compound",
        lambda n: rows.all_of(_range(n), rows.match(service=f"udp/{port(n)}")),
        lambda n: f"-p udp -m iprange --dst-range {_span(n)} --dport {port(n)}",
        lambda n: f"ip daddr {_span(n)} udp dport {port(n)}",
        by_address=True,
    ),
    Kind(
        "offset",
        lambda n: rows.offset_filter(_DESTINATION_OFFSET, "equal", first(n).packed),
        lambda n: f"-m u32 --u32 {_DESTINATION_OFFSET}={int(first(n))}",
        lambda n: f"@nh,{8 * _DESTINATION_OFFSET},32 {int(first(n))}",
        by_address=True,
    ),
    Kind(
        "time",
        lambda n: rows.time_filter(Period="/".join(_hour(n, "%Y%m%dT%H%M%S")).encode()),
        lambda n: "-m time --datestart {} --datestop {}".format(*_hour(n, "%Y-%m-%dT%H:%M:%S")),
        lambda n: 'meta time "{}"-"{}"'.format(*_hour(n, "%Y-%m-%d %H:%M:%S")),
    ),
    Kind(  # by hand, the option is looked for only in the first place
        "IPSO",
        lambda _: rows.ipso_filter(Classification="topSecret"),
        lambda _: "-m u32 --u32 0>>24&0xF=6:15&&20&0xFF00FF00=0x82003D00",
        lambda _: "ip hdrlength > 5 @nh,160,8 0x82 @nh,176,8 0x3d",
    ),
    Kind("identity", _identity),
    Kind("credential", credential),
)


def policy(kind: Kind, count: int, action: str, *last: Row) -> Row:
    """A stateless binding of that many filters, of `last`, and of a rule that accepts the rest."""
    rules = [rows.rule(f"bench{number}", kind.row(number), action) for number in range(count)]
    return rows.bind(accepting("bench", [*rules, *last]))


def accepting(name: str, rules: Sequence[Row]) -> rows.Group:
    """The rules at priorities from 1 up, and at the last priority one that accepts the rest."""
    rest = rows.rule(f"{name}-rest", rows.TRUE, rows.ACCEPT)
    places = *enumerate(rules, 1), (_LAST_PRIORITY, rest)
    return rows.Group("spdGroupCont", (name,), after=tuple(rows.member(name, *at) for at in places))
