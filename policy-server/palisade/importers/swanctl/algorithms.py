"""strongSwan's proposals, which may offer several algorithms of a kind, to a policy's."""

import re
from collections.abc import Callable, Iterator
from itertools import islice, product

from palisade.errors import InvalidError, quote
from palisade.importers.source import Report
from palisade.importers.swanctl.settings import Setting
from palisade.policy.proposals import Proposal, parse_ah, parse_esp, parse_ike
from palisade.policy.sections.protections import MAX_PROPOSALS

_PARSERS: dict[str, Callable[[str], Proposal]] = {
    "ike": parse_ike,
    "esp": parse_esp,
    "ah": parse_ah,
}
# The strong part of what strongSwan offers by default.
_DEFAULTS = {
    "ike": ["aes256-aes128-sha256-ecp256-x25519-modp3072-modp2048"],
    "esp": ["aes256gcm16-aes128gcm16", "aes256-aes128-sha256"],
    "ah": ["sha256-sha384-sha512"],
}
_SYNONYMS = (
    (re.compile(r"^aes$"), "aes128"),
    (re.compile(r"^(prf)?sha$"), r"\1sha1"),
    (re.compile(r"^sha2_"), "sha"),
    (re.compile(r"gcm(128)?$"), "gcm16"),
    (re.compile(r"gcm96$"), "gcm12"),
    (re.compile(r"gcm64$"), "gcm8"),
)
_KINDS = (
    re.compile(r"prf"),
    re.compile(r"sha|md5|aes[xc]|camelliaxcbc"),
    re.compile(r"modp|ecp|curve|x\d|mlkem|ntru|newhope|none"),
    re.compile(r"esn"),
    re.compile(""),  # ciphers
)
_MOST_TRIED = 256


def proposals(kind: str, setting: Setting, report: Report) -> list[Proposal]:
    """Those that a protection can hold, in order. Raises InvalidError if there is none."""
    offers = [offer.strip() for offer in setting.value.lower().split(",")]
    if "default" in offers:
        report.warning(
            setting.place,
            f"strongSwan's default {kind.upper()} proposals become a few strong ones.",
            "Write those that the peer uses.",
        )
    found: dict[Proposal, None] = {}
    refusals = []
    spelt_out = (
        each for offer in offers for each in (_DEFAULTS[kind] if offer == "default" else [offer])
    )
    texts = (text for offer in spelt_out for text in _combinations(kind, offer))
    for text in islice(texts, _MOST_TRIED):
        try:
            found[_PARSERS[kind](text)] = None
        except InvalidError as error:
            refusals.append(InvalidError(f"{quote(text)}: {error.cause}", error.mend))
    if not found:
        raise refusals[0]
    group = next(iter(found)).group
    kept = [each for each in found if kind == "ike" or each.group == group][:MAX_PROPOSALS]
    if refusals or len(kept) < len(found):
        reason = (
            refusals[0].cause
            if refusals
            else f"a protection has one PFS group, and at most {MAX_PROPOSALS} proposals."
        )
        report.warning(
            setting.place,
            f"some {kind.upper()} proposals are left out: {reason}",
            "Check that the peer takes one of the others.",
        )
    return kept


def _combinations(kind: str, offer: str) -> Iterator[str]:
    words: list[list[str]] = [[] for _ in _KINDS]
    for word in offer.split("-"):
        for pattern, replacement in _SYNONYMS:
            word = pattern.sub(replacement, word)
        words[next(at for at, each in enumerate(_KINDS) if each.match(word))].append(word)
    prfs, hashes, groups, sequence_numbers, ciphers = words
    if "noesn" in ciphers:
        ciphers, sequence_numbers = [each for each in ciphers if each != "noesn"], []
    if kind == "ike" and any("gcm" in each or "chacha" in each for each in ciphers):
        prfs, hashes = prfs or [f"prf{each}" for each in hashes], []
    groups = ["" if group.endswith("none") else group for group in groups]
    for parts in product(*(each or [""] for each in (ciphers, hashes, prfs, groups))):
        yield "-".join(filter(None, (*parts, *sequence_numbers)))
