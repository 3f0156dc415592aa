"""Reading protections, and what an end is stated to support."""

from collections.abc import Callable, Collection
from functools import partial

from palisade.errors import InvalidError, listing
from palisade.policy import fields, vocabulary
from palisade.policy.document import MisplacedError, Node
from palisade.policy.fields import Subject
from palisade.policy.model import Auth, Protection, Supports
from palisade.policy.proposals import CHACHA, Proposal, parse_ah, parse_esp, parse_ike

MAX_PROPOSALS = 32

_DEFAULT_IKE = {2: "aes256gcm16-prfsha384-ecp384", 1: "aes256-sha384-ecp384"}
_DEFAULT_ESP = (parse_esp("aes256gcm16"),)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_KILOBYTES = {"KB": 1, "MB": 1 << 10, "GB": 1 << 20, "TB": 1 << 30}
_LARGEST = (1 << 32) - 1
_LONGEST_DPD = 86_400
_IKE_KEYS = ("ike", "ike_version", "ike_lifetime", "always_up", "idle_timeout", "dpd")

_duration = partial(fields.quantity, units=_SECONDS, most=_LARGEST)


def read_protection(entry: Subject, name: str, node: Node) -> Protection:
    entry.open(node, vocabulary.PROTECTION)
    auth = entry.get("auth", _auth, Auth.PSK)
    version = entry.get("ike_version", _version, 2)
    usual_ike = () if auth is Auth.STATIC else (parse_ike(_DEFAULT_IKE[version]),)
    protection = Protection(
        name,
        node.line,
        auth=auth,
        ike_version=version,
        ike=entry.get("ike", partial(_proposals, parse=parse_ike), usual_ike),
        esp=entry.get(
            "esp",
            partial(_proposals, parse=parse_esp),
            () if "ah" in entry.fields else _DEFAULT_ESP,
        ),
        ah=entry.get("ah", partial(_proposals, parse=parse_ah), ()),
        secret=entry.get("secret", fields.text, None),
        always_up=entry.get("always_up", fields.flag, False),
        compress=entry.get("compress", fields.flag, False),
        transport=entry.get("mode", partial(_is, "transport", "tunnel"), False),
        clear_df=entry.get("df", partial(_is, "clear", "copy"), False),
        ike_lifetime=entry.get("ike_lifetime", _duration, 0),
        lifetime=entry.get("lifetime", _duration, 0),
        lifetime_kb=entry.get(
            "lifetime_bytes", partial(fields.quantity, units=_KILOBYTES, most=_LARGEST), 0
        ),
        idle_timeout=entry.get("idle_timeout", _duration, 0),
        dpd=entry.get("dpd", _dpd, 10),
        replay_window=entry.get("replay_window", _replay_window, None),
        log_sas=entry.get("log_sas", fields.flag, False),
        log_packets=entry.get("log_packets", partial(fields.number, least=0, most=1024), None),
    )
    allow_weak = entry.get("allow_weak", fields.flag, False)
    entry.finish()
    with fields.at(node.line):
        if protection.weaknesses and not allow_weak:
            raise InvalidError(
                f"{protection.weaknesses[0]} is too weak.",
                "Use AES or ChaCha20, SHA-2, and a group no weaker than modp2048. If a peer has "
                'nothing better, add "allow_weak: true".',
            )
        if auth is Auth.STATIC:
            _check_static(protection, entry.fields)
        else:
            _check_negotiated(protection)
    return protection


def read_supports(node: Node) -> Supports:
    given = fields.record(node, vocabulary.SUPPORTS)
    ike, esp, ah = (
        _proposals(given[key], parse) if key in given else ()
        for key, parse in (("ike", parse_ike), ("esp", parse_esp), ("ah", parse_ah))
    )
    auth = _auth(given["auth"]) if "auth" in given else None
    version = _version(given["ike_version"]) if "ike_version" in given else None
    return Supports(auth, version, ike, esp, ah)


def _check_static(protection: Protection, keys: Collection[str]) -> None:
    if idle := [key for key in _IKE_KEYS if key in keys]:
        raise InvalidError(
            f"with static keys there is no IKE, so {listing(idle)} would do nothing.", "Remove it."
        )
    for proposals in protection.esp, protection.ah:
        if len(proposals) > 1 or any(proposal.group for proposal in proposals):
            raise InvalidError(
                "with static keys nothing is negotiated.", "Give one proposal, with no group."
            )


def _check_negotiated(protection: Protection) -> None:
    if protection.esp and protection.ah:
        raise InvalidError(
            "IKE negotiates either ESP or AH.", 'Keep one, or use both with "auth: static".'
        )
    if len({proposal.group for proposal in (*protection.esp, *protection.ah)}) > 1:
        raise InvalidError("its proposals differ in their PFS groups.", "Give all the same one.")
    if protection.always_up and protection.idle_timeout:
        raise InvalidError("always_up contradicts idle_timeout.", "Keep one.")
    if protection.secret and protection.auth is Auth.CERTIFICATE:
        raise InvalidError("certificates need no secret.", "Remove it.")
    if protection.ike_version == 1:
        lacking = [each for each in protection.ike if each.cipher and not each.cipher.in_ikev1]
        lacking += [each for each in protection.esp if each.cipher == CHACHA]
        if lacking:
            raise InvalidError(f"IKEv1 cannot use {lacking[0]}.", "Use aes256, or IKEv2.")


def _proposals(node: Node, parse: Callable[[str], Proposal]) -> tuple[Proposal, ...]:
    proposals = fields.each(node, parse)
    if len(proposals) > MAX_PROPOSALS:
        cause = f"there are more than {MAX_PROPOSALS} proposals."
        raise MisplacedError(node.line, cause, "Keep those that a peer needs.")
    return proposals


def _is(word: str, other: str, node: Node) -> bool:
    return fields.choice(node, (other, word)) == word


def _auth(node: Node) -> Auth:
    return Auth(fields.choice(node, tuple(Auth)))


def _version(node: Node) -> int:
    return int(fields.choice(node, ("1", "2")))


def _dpd(node: Node) -> int:
    return 0 if fields.is_off(node) else fields.quantity(node, _SECONDS, _LONGEST_DPD)


def _replay_window(node: Node) -> int:
    return 0 if fields.is_off(node) else fields.number(node, 1, 4096)
