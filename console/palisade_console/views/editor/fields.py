"""The fields of each kind of item. They follow the vocabulary, so a new key gets a control."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

from palisade.editing.outline import MEMBERS, Section
from palisade.policy import vocabulary


class Control(StrEnum):
    WORD = "word"
    LIST = "list"
    LINES = "lines"  # a long list
    TEXT = "text"
    CHOICE = "choice"
    FLAG = "flag"


class When(NamedTuple):
    key: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class Field:
    key: str  # "supports.ike" lies within "supports"
    label: str
    control: Control
    hint: str
    options: tuple[tuple[str, str], ...] = ()  # of a choice; for other controls, suggestions
    default: str = ""  # what holds when it is empty
    when: When | None = None
    listed: bool = False  # it has a column in the list
    extra: bool = True  # few need it


class About(NamedTuple):
    title: str
    purpose: str
    example: str
    is_object: bool = True


PAGES = {
    Section.NETWORKS: About(
        "Networks",
        "Addresses under one name.",
        "Name the database servers once, and every rule that uses the name follows when they move.",
    ),
    Section.SERVICES: About(
        "Services",
        "Protocols and ports under one name.",
        "A service named web could hold tcp/80 and tcp/443.",
    ),
    Section.SCHEDULES: About(
        "Schedules",
        "Times at which a rule applies.",
        "A schedule could hold mon-fri, 08:00-18:00. Outside it, the rule does not match.",
    ),
    Section.FILTERS: About(
        "Filters",
        "Conditions that several rules share.",
        "A filter matches if all that it gives does.",
    ),
    Section.PROTECTIONS: About(
        "Protections",
        "How protected traffic is encrypted.",
        "A name is enough. The defaults are IKEv2, AES-256-GCM and a new key for each tunnel.",
    ),
    Section.TOPOLOGIES: About(
        "Topologies",
        "Which gateways have tunnels between them.",
        "One protect rule by way of a hub-and-spoke topology connects every site to its hub.",
    ),
    Section.GATEWAYS: About(
        "Gateways",
        "Each gateway's address, the networks behind it, and its tags.",
        "Use the name under which the gateway was enrolled. In a rule, it stands for the networks.",
    ),
    Section.PEERS: About(
        "External peers",
        "Ends of tunnels that Palisade does not manage.",
        "A partner's firewall or a cloud's VPN gateway, with the networks behind it.",
    ),
    Section.POLICIES: About(
        "Policies",
        "A gateway runs the policies that cover it, in this order.",
        "A policy is an ordered list of rules for some gateways. A gateway in none is left alone.",
        is_object=False,
    ),
    Section.TESTS: About(
        "Tests",
        "Flows whose verdict must hold. A test that fails blocks the deployment.",
        "State that a database's traffic is protected, and no later edit can send it in clear.",
        is_object=False,
    ),
}

_LABELS = {
    "ah": "AH",
    "at": "Time",
    "auth": "Authentication",
    "bytes": "Their value",
    "bytes.at": "Octets at offset",
    "ca": "CA certificate",
    "df": "Don't-fragment bit",
    "dpd": "Dead-peer detection",
    "dscp": "DSCP",
    "esp": "ESP",
    "ike": "IKE",
    "ike_lifetime": "IKE lifetime",
    "ike_version": "IKE version",
    "in_interface": "Arrives on",
    "ipso": "IPSO",
    "log_sas": "Log SAs",
    "not": "Except",
    "out_interface": "Leaves by",
    "via": "Topology",
    "with": "Protection",
}
_RARE = ("flow_label", "bytes", "ipso", "flood", "any_of", "all_of")  # they come last
_OPTION_LABELS = {"psk": "Pre-shared key", "static": "Static keys"}
_CONTROLS = {"word": Control.WORD, "flag": Control.FLAG}  # all else is a list

_SERVICES = (
    *(("tcp/22", "SSH"), ("tcp/443", "HTTPS"), ("tcp/80", "HTTP"), ("udp/53", "DNS")),
    *(("udp/123", "NTP"), ("tcp/25", "SMTP"), ("tcp/3389", "RDP"), ("icmp", "ping over IPv4")),
    ("icmpv6", "ping over IPv6"),
)
_SIDE = {"default": "any", "options": (("self", "the gateway's own addresses"),)}
_TRAFFIC = {"from": _SIDE, "to": _SIDE, "service": {"default": "any", "options": _SERVICES}}
_PROTECT = {"when": When("action", ("protect",))}
_HUB = {"when": When("type", ("hub-and-spoke",))}
_SITE: dict[str, dict[str, Any]] = {
    "address": {},
    "networks": {"control": Control.LINES},
    "tags": {},
}


def _field(key: str, schema: vocabulary.Schema, required: bool = False) -> Field:
    label = _LABELS.get(key, key.replace("_", " ").capitalize())
    hint = schema["description"]
    if "enum" not in schema:
        return Field(key, label, _CONTROLS.get(schema["$ref"].split("/")[-1], Control.LIST), hint)
    words = list(map(str, schema["enum"]))
    options = [(word, _OPTION_LABELS.get(word, word.capitalize())) for word in words]
    return Field(
        key, label, Control.CHOICE, hint, (*([] if required else [("", "Not set")]), *options)
    )


def _of_key(key: str, schema: vocabulary.Schema) -> Iterator[Field]:
    whole = _LABELS.get(key, key.capitalize())
    for part, inner in (
        vocabulary.TRAFFIC if key == "not" else schema.get("properties", {})
    ).items():
        if "properties" in inner:  # too deep for a form, so it is edited in the source
            continue
        field = _field(part, inner)
        label = field.label if field.label[:2].isupper() else field.label.lower()
        path = f"{key}.{part}"
        yield replace(field, key=path, label=_LABELS.get(path, f"{whole} {label}"))
    if key != "not" and ("$ref" in schema or "enum" in schema):
        yield _field(key, schema, required=key in ("action", "expect", "type"))


def _fields(
    keys: vocabulary.Keys, listed: Mapping[str, Any], **shown: Mapping[str, Any]
) -> tuple[Field, ...]:
    """`listed` and `shown` name the fields that are not extra, and what is special about each."""
    found = {each.key: each for key in keys if key != "name" for each in _of_key(key, keys[key])}
    for key, special in {**listed, **shown}.items():
        found[key] = replace(found[key], **{"listed": key in listed, "extra": False, **special})
    return tuple(sorted(found.values(), key=lambda each: each.key.partition(".")[0] in _RARE))


def _members(hint: str, options: tuple[tuple[str, str], ...] = ()) -> tuple[Field, ...]:
    return (Field(MEMBERS, "Members", Control.LINES, hint, options, listed=True, extra=False),)


FIELDS: Mapping[Section, tuple[Field, ...]] = {
    Section.NETWORKS: _members(
        "One to a line: 10.2.0.10, 10.2.0.0/24, 10.2.0.32-10.2.0.40, or another name."
    ),
    Section.SERVICES: _members(
        "One to a line: tcp/443, udp/5000-5010, icmp, or another name.", _SERVICES
    ),
    Section.SCHEDULES: _fields(
        vocabulary.SCHEDULE,
        {
            "days": {"default": "every day"},
            "hours": {"default": "all day"},
            "zone": {"default": "UTC"},
        },
        start={},
        end={},
    ),
    Section.FILTERS: _fields(vocabulary.FILTER, _TRAFFIC, source_port={}, during={}),
    Section.PROTECTIONS: _fields(
        vocabulary.PROTECTION,
        {
            "auth": {"default": "psk"},
            "ike": {"default": "aes256gcm16-prfsha384-ecp384"},
            "esp": {"default": "aes256gcm16"},
        },
        secret={
            "hint": "The name of a stored secret, never the key itself.",
            "default": "generated",
        },
        always_up={},
    ),
    Section.TOPOLOGIES: _fields(
        vocabulary.TOPOLOGY,
        {
            "type": {},
            "members": {"when": When("type", ("full-mesh", "point-to-point"))},
            "hub": _HUB,
            "spokes": _HUB,
            "with": {},
        },
        spoke_to_spoke=_HUB,
        summary=_HUB,
    ),
    Section.GATEWAYS: _fields(vocabulary.GATEWAY, _SITE, public_address={}),
    Section.PEERS: _fields(
        vocabulary.PEER, _SITE, identity={}, ca={"control": Control.TEXT, "extra": True}
    ),
    Section.POLICIES: _fields(vocabulary.POLICY, {"gateways": {}}),
    Section.RULES: _fields(
        vocabulary.RULE, _TRAFFIC | {"action": {}, "with": _PROTECT, "via": _PROTECT}, log={}
    ),
    Section.TESTS: _fields(
        vocabulary.TEST,
        {"from": {}, "to": {}, "service": {"options": _SERVICES}, "expect": {}},
        peer={"when": When("expect", ("protect",))},
    ),
}
