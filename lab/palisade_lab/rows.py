"""Builds the rows of a policy by hand, as a script would. `Snmp.create` sends them."""

from __future__ import annotations

import hashlib
import ipaddress
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from palisade_lab.base import LabError
from palisade_lab.traffic import parse_service

TRUE = "spdTrueFilter.0"
FROM_SELF = "palisadeLocalSourceFilter.0"
TO_SELF = "palisadeLocalDestinationFilter.0"
FLOOD_SOURCE = "palisadeRateMonitorSourceFilter.0"
FLOOD_VICTIM = "palisadeRateMonitorVictimFilter.0"
ACCEPT, ACCEPT_LOG = "spdAcceptAction.0", "spdAcceptActionLog.0"
DROP, DROP_LOG = "spdDropAction.0", "spdDropActionLog.0"

INBOUND, OUTBOUND = 1, 2
LOCAL, REMOTE = 1, 2
PROTOCOL_ESP, ESP_AES_GCM_16 = 3, 20
IKE_AES_CBC, IKE_SHA_256, CURVE_25519, PRESHARED_KEY = 7, 4, 31, 1
ID_IPV4, ID_IPV6 = 1, 5

CLASSIFIER = "diffServMultiFieldClfr"
NORMALIZER_CHECKS = (
    *("minimumTtl", "clearDscp", "clearDf", "clearReserved", "removeOptions", "refuseOptions"),
    *("lengths", "checksums", "fragments", "tcpFlags", "tcpWindow", "retransmissions"),
)
PSK = b"a key that only the lab uses"

_numbers = itertools.count(1)


def index(*parts: int | str) -> str:
    """The sub-identifiers of an index."""
    numbers: list[int] = []
    for part in parts:
        numbers += [part] if isinstance(part, int) else [len(part.encode()), *part.encode()]
    return ".".join(map(str, numbers))


@dataclass(eq=False)
class Row:
    """One row. A column is named by what follows `prefix`, or in full if it has another."""

    prefix: str
    key: tuple[int | str, ...]
    columns: dict[str, Value] = field(default_factory=dict)
    parts: tuple[Row, ...] = ()
    """Rows that are created and destroyed in one PDU with this one."""
    after: tuple[Row, ...] = ()
    """Rows that must exist first, beside those that the columns point at."""

    def __getitem__(self, column: str) -> str:
        name = self.prefix + column if column[0].isupper() else column
        return f"{name}.{index(*self.key)}"

    @property
    def name(self) -> str:
        return str(self.key[0])

    @property
    def status(self) -> str:
        return self["Status" if self.prefix == CLASSIFIER else "RowStatus"]

    @property
    def pointer(self) -> str:
        return self.status

    @property
    def needs(self) -> tuple[Row, ...]:
        pointed_at = (value for value in self.columns.values() if isinstance(value, Row))
        return *self.after, *pointed_at, *(row for part in self.parts for row in part.needs)

    def values(self) -> dict[str, Value]:
        return {self[column]: value for column, value in self.columns.items()}

    def varbinds(self) -> dict[str, Value]:
        own = self.values() | {self.status: "createAndGo"}
        return {name: v for part in self.parts for name, v in part.varbinds().items()} | own

    def destroy(self) -> dict[str, Value]:
        return {row.status: "destroy" for row in (self, *self.parts)}


Value = int | str | bytes | Row
Pointer = str | Row


class Group(Row):
    """Not a row itself: it stands for its members, which are `after`."""

    def varbinds(self) -> dict[str, Value]:
        return {}

    def destroy(self) -> dict[str, Value]:
        return {member.status: "destroy" for member in self.after}


class Scalars(Row):
    def varbinds(self) -> dict[str, Value]:
        return self.values()


def _address(column: str, text: str, type_column: str = "") -> dict[str, Value]:
    address = ipaddress.ip_address(text)
    return {type_column or f"{column}Type": f"ipv{address.version}", column: address.packed}


def match(
    source: str | None = None,
    destination: str | None = None,
    service: str | None = None,
    source_ports: tuple[int, int] | None = None,
    ipv6: bool = False,
    **columns: Value,
) -> Row:
    """A classifier. It is for IPv4, unless an address or `ipv6` says otherwise."""
    ipv6 = ipv6 or ":" in f"{source}{destination}"
    values: dict[str, Value] = {"AddrType": "ipv6" if ipv6 else "ipv4"}
    for side, text in (("Src", source), ("Dst", destination)):
        if text:
            prefix = ipaddress.ip_network(text)
            values[f"{side}Addr"] = prefix.network_address.packed
            values[f"{side}PrefixLength"] = prefix.prefixlen
    if service:
        values["Protocol"], *ports = parse_service(service, ipv6)
        if ports != [0, 65535]:
            values["DstL4PortMin"], values["DstL4PortMax"] = ports
    if source_ports:
        values["SrcL4PortMin"], values["SrcL4PortMax"] = source_ports
    return Row(CLASSIFIER, (next(_numbers),), values | columns)


def address_range(side: Literal["source", "destination"], first: str, last: str) -> Row:
    columns = _address("First", first, "AddressType") | _address("Last", last, "AddressType")
    return Row("palisadeRangeFilt", (f"range{next(_numbers)}",), {"Field": side} | columns)


@dataclass(frozen=True)
class Not:
    """Negates the filter of a rule, or a part of a compound filter."""

    filter: Pointer


def _filter(test: Pointer | Not, column: str, negated: str) -> dict[str, Value]:
    return {column: test.filter, negated: True} if isinstance(test, Not) else {column: test}


def subfilter(compound: str, priority: int, test: Pointer | Not) -> Row:
    return Row("spdSubFilt", (compound, priority), _filter(test, "Subfilter", "SubfilterIsNegated"))


def _compound(logic: str, tests: Sequence[Pointer | Not]) -> Row:
    name = f"{logic}{next(_numbers)}"
    parts = tuple(subfilter(name, priority, test) for priority, test in enumerate(tests, 1))
    return Row("spdCompFilt", (name,), {"LogicType": logic}, parts)


def all_of(*tests: Pointer | Not) -> Row:
    return _compound("and", tests)


def any_of(*tests: Pointer | Not) -> Row:
    return _compound("or", tests)


def offset_filter(offset: int, comparison: str, value: bytes) -> Row:
    columns: dict[str, Value] = {"Offset": offset, "Type": comparison, "Value": value}
    return Row("spdIpOffFilt", (f"offset{next(_numbers)}",), columns)


def time_filter(**columns: Value) -> Row:
    return Row("spdTimeFilt", (f"time{next(_numbers)}",), columns)


def ipso_filter(**columns: Value) -> Row:
    """Its type follows from the columns that are given."""
    fields = 0x80 * ("Classification" in columns) | 0x40 * ("ProtectionAuth" in columns)
    return Row("spdIpsoHeadFilt", (f"ipso{next(_numbers)}",), {"Type": bytes([fields])} | columns)


def compound_action(strategy: str, *steps: Pointer) -> Row:
    name = f"{strategy}{next(_numbers)}"
    parts = tuple(
        Row("spdSubAct", (name, priority), {"SubActionName": step})
        for priority, step in enumerate(steps, 1)
    )
    return Row("spdCompAct", (name,), {"ExecutionStrategy": strategy}, parts)


def rule(name: str, test: Pointer | Not, action: Pointer, **columns: Value) -> Row:
    values = _filter(test, "Filter", "FilterNegated") | {"Action": action}
    return Row("spdRuleDef", (name,), values | columns)


def member(name: str, priority: int, component: Row, only_if: Pointer | None = None) -> Row:
    """Put a rule or a group into the group `name`."""
    columns: dict[str, Value] = {"ComponentName": component.name}
    if isinstance(component, Group):
        columns["ComponentType"] = "group"
    if only_if:
        columns["Filter"] = only_if
    return Row("spdGroupCont", (name, priority), columns, after=(component,))


def group(name: str, *components: Row | tuple[Row, Pointer]) -> Group:
    """Rules and groups, at priorities 10, 20 and so on. A pair gives one its group filter."""
    members = (
        member(name, 10 * place, *(each if isinstance(each, tuple) else (each, None)))
        for place, each in enumerate(components, 1)
    )
    return Group("spdGroupCont", (name,), after=tuple(members))


def bind(
    both: Group | None = None,
    *,
    ingress: Group | None = None,
    egress: Group | None = None,
    stateful: bool = False,
) -> Row:
    """The global bindings. A direction that is given no group is left as it is."""
    columns: dict[str, Value] = {}
    groups = {"Ingress": ingress or both, "Egress": egress or both}
    for direction, bound in groups.items():
        if bound:
            columns[f"spd{direction}PolicyGroupName"] = bound.name
            columns[f"palisade{direction}Stateful"] = stateful
    return Scalars("", (0,), columns, after=tuple(bound for bound in groups.values() if bound))


def bind_interface(direction: int, ifindex: int, bound: Group, stateful: bool = False) -> Row:
    columns: dict[str, Value] = {"Name": bound.name, "palisadeEndpointStateful": stateful}
    return Row("spdEndGroup", (direction, ifindex), columns, after=(bound,))


def credential(name: str, secret: bytes) -> Row:
    columns: dict[str, Value] = {"Type": "sharedSecret", "AdminStatus": "enabled"}
    return Row("ipsaCred", (name,), columns | {"Credential": secret})


def _peer(name: str, address: str, **columns: Value) -> Row:
    identity: dict[str, Value] = {"Type": _identity_type(address), "Value": address.encode()}
    return Row("ipsaPeerId", (name, 1), identity | _address("Address", address) | columns)


def _identity_type(address: str) -> int:
    return ID_IPV6 if ":" in address else ID_IPV4


def _esp_transform(name: str) -> Row:
    cipher: dict[str, Value] = {"CipherTransformId": ESP_AES_GCM_16, "CipherKeyLength": 128}
    return Row("ipsaEspTran", (name,), cipher | {"ReplayPrevention": True})


def _selectors(name: str, local: Sequence[str], remote: Sequence[str]) -> list[Row]:
    rows = []
    for side, prefixes in ((LOCAL, local), (REMOTE, remote)):
        for number, prefix in enumerate(map(ipaddress.ip_network, prefixes), 1):
            columns = _address("Address", str(prefix[0])) | {"PrefixLength": prefix.prefixlen}
            rows.append(Row("palisadeSelector", (name, side, number), columns))
    return rows


AUGMENTED = {"palisadePeer": "ipsaPeerId", "palisadeIpsecAct": "ipiaIpsecAct"}


def _assemble(action: Row, parts: Sequence[Row], overrides: dict[str, Value]) -> Row:
    """Join a tunnel's rows, and give each overriding column to the rows of its table."""
    action.parts = tuple(parts)
    for column, value in overrides.items():
        tables = {row.prefix: row.prefix for row in (action, *parts)} | AUGMENTED
        prefix = max((each for each in tables if column.startswith(each)), key=len, default=None)
        if prefix is None:
            raise LabError(f"this tunnel has no row with the column {column}")
        for row in (action, *parts):
            if row.prefix == tables[prefix]:
                row.columns[column if prefix in AUGMENTED else column.removeprefix(prefix)] = value
    return action


def static_key(spi: int) -> bytes:
    """The AES-128-GCM key and salt that `static_tunnel` gives an SA unless told another."""
    return hashlib.sha256(b"palisade lab %d" % spi).digest()[:20]


def static_tunnel(
    name: str,
    peer: str,
    spi_in: int,
    spi_out: int,
    local: Sequence[str] = (),
    remote: Sequence[str] = (),
    keys: tuple[bytes, bytes] | None = None,
    auth_keys: tuple[bytes, bytes] | None = None,
    **overrides: Value,
) -> Row:
    """A pair of static SAs. Keys are (inbound, outbound); an empty one is left out."""
    keys = keys or (static_key(spi_in), static_key(spi_out))
    parts = [_peer(name, peer), _esp_transform(name), *_selectors(name, local, remote)]
    actions = []
    for place, (direction, spi) in enumerate(((INBOUND, spi_in), (OUTBOUND, spi_out))):
        columns: dict[str, Value] = {"ESPTransformName": name, "PeerGatewayIdName": name}
        for use, pair in (("Enc", keys), ("Auth", auth_keys)):
            if pair and pair[place]:
                parts.append(credential(f"{name}-{use}{direction}", pair[place]))
                columns[f"ESP{use}SecretName"] = parts[-1].name
        actions.append(Row("ipsaSaPreAct", (name, direction), columns | {"ESPSPI": spi}))
    return _assemble(actions[1], [*parts, actions[0]], overrides)


def keys_of(tunnel: Row) -> str:
    """A pointer to the IKE action of an `ike_tunnel`."""
    return next(part for part in tunnel.parts if part.prefix == "ipiaIkeAct").pointer


def ike_tunnel(
    name: str,
    peer: str,
    local: Sequence[str] = (),
    remote: Sequence[str] = (),
    psk: bytes = PSK,
    **overrides: Value,
) -> Row:
    """IKEv2 with aes128-sha256-x25519 and ESP with aes128gcm16, identified by address."""
    proposal: dict[str, Value] = {
        "CipherAlgorithm": IKE_AES_CBC,
        "CipherKeyLength": 128,
        "HashAlgorithm": IKE_SHA_256,
        "DhGroup": CURVE_25519,
        "AuthenticationMethod": PRESHARED_KEY,
    }
    ike: dict[str, Value] = {
        "ParametersName": name,
        "IdentityType": _identity_type(peer),
        "IdentityContext": name,
        "PeerName": name,
    }
    parts = [
        credential(name, psk),
        _peer(name, peer, CredentialName=name),
        Row("ipiaSaNegParam", (name,)),
        Row("ipiaIkeProp", (name,), proposal),
        Row("ipiaIkeActProp", (name, 1), {"Name": name}),
        Row("ipiaIkeAct", (name,), ike),
        _esp_transform(name),
        Row("ipiaIpsecTran", (PROTOCOL_ESP, name, 1), {"TransformName": name}),
        Row("ipiaIpsecProp", (name, 1, PROTOCOL_ESP), {"TransformsName": name}),
        *_selectors(name, local, remote),
    ]
    columns: dict[str, Value] = {"ParametersName": name, "ProposalsName": name}
    action = Row("ipiaIpsecAct", (name,), columns | {"PeerGatewayIdName": name.encode()})
    return _assemble(action, parts, overrides)


def normalize(check: str, value: int = 0) -> Row:
    """`check` is a label of palisadeNormalizeCheck."""
    return Row("palisadeNormalize", (NORMALIZER_CHECKS.index(check) + 1,), {"Value": value})


def syn_budget(places: int, *, trusted: bool = False, **columns: Value) -> Row:
    return Row("palisadeSynGuard", (1 if trusted else 2,), {"Budget": places, **columns})


def syn_trust(number: int, prefix: str) -> Row:
    network = ipaddress.ip_network(prefix)
    columns = _address("Address", str(network[0])) | {"PrefixLength": network.prefixlen}
    return Row("palisadeSynGuardTrust", (number,), columns)


def rate_monitor(**columns: Value) -> Row:
    return Row("palisadeRateMonitor", (1,), columns)


def traffic_class(**columns: Value) -> Row:
    """An action. Its rates are in kbit/s."""
    return Row("palisadeBandwidth", (next(_numbers) % 1000 + 1,), columns)


def link(interface: str, kilobits: int) -> Row:
    return Row("palisadeBandwidthLink", (interface,), {"Rate": kilobits})
