"""The connections of a swanctl.conf, to one plain description of each child."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

from palisade.errors import InvalidError, quote, suggest
from palisade.importers.notation import parse_network
from palisade.importers.source import Place, Report
from palisade.importers.swanctl import algorithms, selectors
from palisade.importers.swanctl.selectors import Traffic
from palisade.importers.swanctl.settings import MAX_ENTRIES, Section, Setting
from palisade.importers.writer import Value, one_or_list
from palisade.policy.addresses import EVERYWHERE, Addresses, format_address, parse_address

DYNAMIC = "dynamic"
MAX_CHILDREN = 2_000

_OFF = ("no", "false", "disabled", "0", "none")
_ANYONE = ("%any", "%any4", "%any6", "0.0.0.0", "::", "0.0.0.0/0", "::/0")
# With any other value, these make a tunnel of a kind that a policy does not have.
_HARMLESS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("vips", "pools", "aggressive", "ppk_required", "mediation"), _OFF),
    **dict.fromkeys(("mediated_by", "groups", "cert_policy", "ca_id", "sha256_96"), _OFF),
    **dict.fromkeys(("if_id_in", "if_id_out", "mark_in", "mark_out", "interface", "label"), _OFF),
    **dict.fromkeys(("local_port", "remote_port"), ("500",)),
    "policies": ("yes", "true", "enabled", "1"),
}
# These change how a tunnel is kept, and not what it protects.
_TUNING = re.compile(
    "pull|dscp|encap|mobike|dpd_timeout|fragmentation|childless|send_cert(req)?|ocsp|ppk_id|round|"
    "keyingtries|unique|reauth_time|rand_(time|bytes|packets)|(rekey|life)_packets|mediation_peer|"
    "(ca)?certs?|pubkeys|revocation|(eap|aaa|xauth)_id|updown|hostaccess|policies_fwd_out|reqid|"
    "(dpd|close)_action|mark_in_sa|set_mark_(in|out)|label_mode|tfc_padding|hw_offload|"
    "copy_(ecn|dscp)|icmp|per_cpu_sas"
)
# A shunt may inherit these, and has no use for them.
_OF_SAS = (
    *("esp_proposals", "ah_proposals", "rekey_time", "life_time", "rekey_bytes", "life_bytes"),
    *("inactivity", "ipcomp", "copy_df", "replay_window"),
)
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_BYTES = {"g": 1 << 30, "m": 1 << 20, "k": 1 << 10}
_AMOUNT = re.compile(r"([0-9]{1,15}) *([a-z]?)")
_SIGNATURE = re.compile(r"pubkey|rsa|ecdsa|ed25519|ed448|ike:")
_IDENTITY_TYPE = re.compile(r"^(@@|(fqdn|dns|email|rfc822|userfqdn|ipv[46]|asn1dn):)", re.I)
_HEXADECIMAL = re.compile(r"@#|@@#|[\w{}]+:#")
_SUBSECTIONS = ("local", "remote", "children")
_SHUNTS = {"pass": "accept", "drop": "drop"}


@dataclass(eq=False)
class Child:
    connection: str
    name: str
    place: Place
    traffic: Traffic = selectors.UNKNOWN
    action: str = "protect"
    prioritised: bool = False  # by hand, in place of charon's own order
    local: dict[str, Value] = field(default_factory=dict)  # the gateway's address and identity
    remote: dict[str, Value] = field(default_factory=dict)  # the peer's
    protection: dict[str, Value] = field(default_factory=dict)
    obstacle: tuple[Place, InvalidError] | None = None  # why it cannot be translated


class _Options:
    """Settings that are ticked off as they are read, so that the rest can be reported."""

    def __init__(self, section: Section, trail: list[Place]) -> None:
        self.section = section
        self._trail = trail
        self._settings = section.settings()
        self._read: set[str] = set()

    def setting(self, key: str, default: str) -> Setting:
        self._read.add(key)
        found = self._settings.get(key, Setting(self.section.place, default))
        self._trail.append(found.place)
        return found

    def word(self, key: str, default: str = "") -> str:
        return self.setting(key, default).value.lower()

    def amount(self, key: str, default: int, units: Mapping[str, int] = _SECONDS) -> int:
        word = self.word(key, str(default))
        found = _AMOUNT.fullmatch(word)
        if not found or found[2] not in ("", *units):
            raise InvalidError(f"{key} is not an amount.", "Write a whole number, and its unit.")
        return int(found[1]) * units.get(found[2], 1)

    def finish(self, report: Report, idle: Iterable[str] = ()) -> None:
        for key in sorted(self._settings.keys() - self._read - set(idle)):
            place, value = self._settings[key]
            self._trail.append(place)
            if value.lower() not in _HARMLESS.get(key, [value.lower()]):
                raise InvalidError(f"{key} has no equal in a policy.", "Do without it.")
            if _TUNING.fullmatch(key):
                cause = f"{quote(key)} is left out."
                report.warning(place, cause, "Check that the tunnel can do without it.")
            elif key not in _HARMLESS:
                _report_unknown(key, place, self._read, report)


def children(root: Section, address: str | None, report: Report) -> Iterator[Child]:
    """`address` is the gateway's, for connections that do not give it."""
    pools = {pool.name: pool.settings().get("addrs") for pool in root.within("pools")}
    connections = list(islice(root.within("connections"), MAX_CHILDREN + 1))
    if len(connections) > MAX_CHILDREN:
        raise root.place.refusal(f"there are over {MAX_CHILDREN:,} connections.", "Import fewer.")
    for connection in connections:
        for section in islice(connection.sections(), MAX_ENTRIES):
            if not section.name.lower().startswith(_SUBSECTIONS):
                _report_unknown(section.name, section.place, _SUBSECTIONS, report)
        childless = True
        for section in connection.within("children"):
            child, childless = Child(connection.name, section.name, section.place), False
            reader = _Reader(connection, section, pools, report)
            try:
                if not reader.read(child, address):
                    continue
            except InvalidError as error:
                child.obstacle = reader.trail[-1], error
            yield child
        if childless:
            cause = f"connection {quote(connection.name)} has no children, so it is left out."
            report.warning(connection.place, cause, "Give it one, if it should carry traffic.")


class _Reader:
    def __init__(
        self,
        connection: Section,
        child: Section,
        pools: Mapping[str, Setting | None],
        report: Report,
    ) -> None:
        self.trail = [child.place]  # of the settings read; an error is about the last
        self._ike = _Options(connection, self.trail)
        self._sa = _Options(child, self.trail)
        self._pools = pools
        self._report = report

    def read(self, child: Child, address: str | None) -> bool:
        """Returns whether the child has any effect."""
        mode = self._sa.word("mode", "tunnel")
        start = self._sa.word("start_action", "none")
        place, priority = self._sa.setting("priority", "0")
        if priority != "0":
            child.prioritised = True
            cause = '"priority" is left out. Tunnels and drops come before all that passes.'
            self._report.difference(place, cause, "Put the rules in the order that you want.")
        if mode in _SHUNTS:
            return self._shunt(child, mode, start)
        own = self._address("local_addrs") or address
        peer = self._address("remote_addrs")
        child.traffic = self._traffic(*self._dynamic(own, peer))
        if mode not in ("tunnel", "transport"):
            self._sa.word("mode")
            raise InvalidError(f"the mode {quote(mode)} has no equal in a policy.", "Use tunnel.")
        child.local, child.remote = {"address": own or DYNAMIC}, {"address": peer or DYNAMIC}
        auth = {self._round("local", child.local), self._round("remote", child.remote)}
        if len(auth) > 1:
            raise InvalidError("the two ends authenticate differently.", "Use one way for both.")
        child.protection = {"auth": auth.pop(), **self._algorithms(), **self._times()}
        flags: dict[str, Value] = {
            "mode": mode == "transport" and mode,
            "compress": self._sa.word("ipcomp", "no") not in _OFF,
            "df": self._sa.word("copy_df", "yes") in _OFF and "clear",
            "replay_window": self._sa.word("replay_window"),
            "always_up": "start" in start,
        }
        child.protection |= {key: value for key, value in flags.items() if value}
        self._ike.finish(self._report)
        self._sa.finish(self._report)
        return True

    def _shunt(self, child: Child, mode: str, start: str) -> bool:
        """It has no ends, so charon reads a dynamic selector as every address."""
        child.traffic = self._traffic(EVERYWHERE, EVERYWHERE)
        child.action = _SHUNTS[mode]
        self._sa.finish(self._report, idle=_OF_SAS)
        if start == "none":
            cause = "nothing installs this shunt, so it is left out."
            self._report.warning(child.place, cause, "Give it start_action = trap.")
        return start != "none"

    def _address(self, key: str) -> str | None:
        place, text = self._ike.setting(key, "%any")
        first, *others = (each.strip() for each in text.split(","))
        if first.lower() in _ANYONE:
            return None
        try:
            address = format_address(parse_address(first))
        except InvalidError:
            cause = f"{key}: {quote(first)} is not one address, so this end is taken as dynamic."
            self._report.difference(place, cause, "Write its address. A dynamic end must call.")
            return None
        if others:
            cause = f"{key}: an end has one address, so only the first is kept."
            self._report.difference(place, cause, 'Make the second a peer, and its "backup".')
        return address

    def _dynamic(self, own: str | None, peer: str | None) -> tuple[Addresses, Addresses]:
        """What that selector stands for on each side. An unknown address could be anywhere."""
        pools = self._ike.section.settings().get("pools")
        leases = [self._pools.get(name.strip()) for name in pools.value.split(",")] if pools else []
        if leases and all(leases):
            remote = Addresses.of(parse_network(lease.value) for lease in leases if lease)
        else:
            remote = _single(None if leases else peer)
        return _single(None if "vips" in self._ike.section.settings() else own), remote

    def _traffic(self, local: Addresses, remote: Addresses) -> Traffic:
        return Traffic(
            selectors.parse(self._sa.word("local_ts", DYNAMIC), local),
            selectors.parse(self._sa.word("remote_ts", DYNAMIC), remote),
        )

    def _round(self, side: str, end: dict[str, Value]) -> str:
        """Returns how that end authenticates, and notes its identity."""
        sections = list(self._ike.section.sections(side))
        self.trail.append(sections[-1].place if sections else self._ike.section.place)
        if len(sections) > 1:
            raise InvalidError("a policy has one round of authentication.", "Keep one.")
        if not sections:
            return "certificate"
        options = _Options(sections[0], self.trail)
        identity = options.setting("id", "%any").value
        if identity.lower() not in _ANYONE and identity != end["address"]:
            if _HEXADECIMAL.match(identity):
                raise InvalidError("an identity must be text.", "Write it without a hex form.")
            end["identity"] = _IDENTITY_TYPE.sub("", identity)
        auth = options.word("auth", "pubkey")
        if auth != "psk" and not _SIGNATURE.match(auth):
            raise InvalidError("a policy has pre-shared keys and certificates only.", "Use either.")
        options.finish(self._report)
        return "psk" if auth == "psk" else "certificate"

    def _algorithms(self) -> dict[str, Value]:
        ike, sa = self._ike, self._sa
        found: dict[str, Value] = {"ike_version": "1"} if ike.word("version") == "1" else {}
        place, ah = sa.setting("ah_proposals", "")
        only_ah = ah and not sa.word("esp_proposals")
        if ah and not only_ah:
            cause = "a protection negotiates either ESP or AH, so AH is left out."
            self._report.warning(place, cause, "Check that the peer takes ESP.")
        for kind, options in ("ike", ike), ("ah" if only_ah else "esp", sa):
            setting = options.setting(
                "proposals" if kind == "ike" else f"{kind}_proposals", "default"
            )
            proposals = algorithms.proposals(kind, setting, self._report)
            found[kind] = one_or_list(list(map(str, proposals)))
            if weak := [word for each in proposals for word in each.weaknesses]:
                found["allow_weak"] = True
                cause = f"{weak[0]} is weak, so the protection has allow_weak."
                self._report.warning(setting.place, cause, "Agree on a stronger one with the peer.")
        return found

    def _times(self) -> dict[str, Value]:
        """A protection states when an SA ends. strongSwan's ends a tenth after it is rekeyed."""
        ike, sa = self._ike, self._sa
        renewal = ike.amount("rekey_time", 4 * _SECONDS["h"]) or ike.amount("reauth_time", 0)
        seconds = {
            "ike_lifetime": renewal + ike.amount("over_time", renewal // 10),
            "lifetime": sa.amount("life_time", sa.amount("rekey_time", _SECONDS["h"]) * 11 // 10),
            "idle_timeout": sa.amount("inactivity", 0),
            "dpd": ike.amount("dpd_delay", 0),
        }
        times: dict[str, Value] = {key: _duration(each) for key, each in seconds.items() if each}
        if size := sa.amount("life_bytes", sa.amount("rekey_bytes", 0, _BYTES) * 11 // 10, _BYTES):
            times["lifetime_bytes"] = f"{max(size >> 10, 1)}KB"
        return times if "dpd" in times else times | {"dpd": "off"}


def _report_unknown(name: str, place: Place, known: Iterable[str], report: Report) -> None:
    """If it is a selector's key, misspelt, the policy would pass that traffic in clear."""
    mend = suggest(name, known, "Remove it; strongSwan refuses what it does not know.")
    report.error(place, f"{quote(name)} is not known here.", mend)


def _single(address: str | None) -> Addresses:
    return Addresses.single(parse_address(address)) if address else EVERYWHERE


def _duration(seconds: int) -> str:
    return next(f"{seconds // size}{unit}" for unit, size in _SECONDS.items() if not seconds % size)
