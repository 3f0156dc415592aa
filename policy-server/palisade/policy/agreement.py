"""Whether two ends can make a tunnel with a protection, found before anything is pushed."""

from dataclasses import replace

from palisade.errors import InvalidError, listing, quote
from palisade.policy.addresses import family_of
from palisade.policy.model import Auth, Gateway, Protection
from palisade.policy.proposals import Proposal


def describe(end: Gateway) -> str:
    return f"{'peer' if end.external else 'gateway'} {quote(end.name)}"


def check_end(end: Gateway, protection: Protection) -> None:
    """Refuse what this end could do with no peer at all."""
    if end.address is None and not end.dynamic:
        raise InvalidError(
            f"{describe(end)} has no address for the tunnel to end at.",
            f"Give it one, on line {end.line}.",
        )
    needs_plain_address = {
        "static keys need": protection.auth is Auth.STATIC,
        "transport mode needs": protection.transport,
        "AH needs": bool(protection.ah),
    }
    for need, applies in needs_plain_address.items():
        if applies and (end.dynamic or end.public_address is not None):
            raise InvalidError(
                f"{need} a fixed address and no NAT, which {describe(end)} lacks.",
                "Use a protection with IKE, ESP and tunnel mode.",
            )
    if end.dynamic and protection.ike_version == 1 and protection.auth is Auth.PSK:
        raise InvalidError(
            f"IKEv1 finds a pre-shared key by address, and that of {describe(end)} changes.",
            "Use IKEv2, or certificates.",
        )
    if (
        end.external
        and end.identity is None
        and (end.dynamic or protection.auth is Auth.CERTIFICATE)
    ):
        raise InvalidError(
            f"{describe(end)} cannot be known by its address.",
            f"Give it the identity that it sends, on line {end.line}.",
        )
    _narrow(protection, end)


def check_pair(one: Gateway, other: Gateway, protection: Protection) -> None:
    def names() -> str:
        return f"{quote(one.name)} and {quote(other.name)}"

    if one.dynamic and other.dynamic:
        raise InvalidError(
            f"the addresses of both {names()} change, so neither can call the other.",
            "Join them through a hub that has a fixed address.",
        )
    if len({family_of(end.address) for end in (one, other) if end.address is not None}) > 1:
        raise InvalidError(
            f"one of {names()} has an IPv4 address, and the other an IPv6 one.",
            "Give both ends of a tunnel addresses of one family.",
        )
    if one.endpoint == other.endpoint:
        raise InvalidError(f"{names()} have the same address.", "Give each its own.")
    agree(protection, one, other)


def agree(protection: Protection, one: Gateway, other: Gateway) -> Protection:
    """The protection with only the proposals that both ends support."""
    narrowed = _narrow(protection, one)
    try:
        return _narrow(narrowed, other)
    except InvalidError:
        raise InvalidError(
            f"{describe(one)} and {describe(other)} support no proposal of protection "
            f"{quote(protection.name)} in common.",
            f"Add one that both support, on line {protection.line}.",
        ) from None


def _narrow(protection: Protection, end: Gateway) -> Protection:
    stated = end.supports
    if stated is None:
        return protection

    def refusal(theirs: str, ours: str) -> InvalidError:
        return InvalidError(
            f"{describe(end)} (line {end.line}) takes {theirs}, but protection "
            f"{quote(protection.name)} offers {ours}, so they cannot agree.",
            "Change one of them, or give this end a protection of its own.",
        )

    def common(
        kind: str, offered: tuple[Proposal, ...], taken: tuple[Proposal, ...]
    ) -> tuple[Proposal, ...]:
        shared = tuple(each for each in offered if each in taken or not taken)
        if offered and not shared:
            for ours, theirs in ((a, b) for a in offered for b in taken if kind != "IKE"):
                if replace(ours, group=theirs.group) == theirs:
                    raise refusal(_pfs(theirs), _pfs(ours))
            raise refusal(f"{kind} with {_either(taken)}", _either(offered))
        return shared

    if stated.auth not in (None, protection.auth):
        raise refusal(f"auth {stated.auth}", protection.auth)
    if stated.ike_version not in (None, protection.ike_version):
        raise refusal(f"IKEv{stated.ike_version}", f"IKEv{protection.ike_version}")
    if protection.esp and stated.ah and not stated.esp:
        raise refusal("only AH", "ESP")
    if protection.ah and stated.esp and not stated.ah:
        raise refusal("only ESP", "AH")
    return replace(
        protection,
        ike=common("IKE", protection.ike, stated.ike),
        esp=common("ESP", protection.esp, stated.esp),
        ah=common("AH", protection.ah, stated.ah),
    )


def _either(proposals: tuple[Proposal, ...]) -> str:
    return listing(map(str, proposals), "or")


def _pfs(proposal: Proposal) -> str:
    return f"the PFS group {proposal.group.keyword}" if proposal.group else "no PFS"
