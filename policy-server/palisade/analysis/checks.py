"""All that `check` can say of a valid policy file."""

from collections.abc import Iterator, Mapping

from palisade.analysis.ends import one_sided
from palisade.analysis.lockouts import lockouts
from palisade.analysis.replies import clear_replies
from palisade.analysis.results import Finding, FindingKind
from palisade.analysis.shadows import needless_rules, shadowed_protect_rules
from palisade.analysis.tracing import outcomes
from palisade.errors import Problem, listing, printable, quote
from palisade.policy.model import PolicyFile


def findings(
    file: PolicyFile,
    managed_at: Mapping[str, str] | None = None,
    *,
    manager: str | None = None,
    quick: bool = False,
) -> tuple[Finding, ...]:
    """The gravest kinds come first, and each kind in the file's order.

    `managed_at` gives the HOST[:PORT] of each gateway's snmpd, and `manager` the address from which
    the server asks. Of shadowed and redundant rules, `quick` seeks only shadowed protect rules.
    """
    found = [
        *_failed_tests(file),
        *lockouts(file, managed_at or {}, manager),
        *one_sided(file),
        *clear_replies(file),
        *_weak(file),
        *(shadowed_protect_rules(file) if quick else needless_rules(file)),
        *_unused(file),
    ]
    gravity = {kind: rank for rank, kind in enumerate(FindingKind)}
    return tuple(sorted(found, key=lambda finding: (gravity[finding.kind], finding.line)))


def blockers(file: PolicyFile) -> list[Problem]:
    """Just the findings that block a deployment."""
    return [finding.problem for finding in _failed_tests(file)]


def _failed_tests(file: PolicyFile) -> Iterator[Finding]:
    for test, outcome in zip(file.tests, outcomes(file), strict=True):
        if not outcome.passed:
            wrong_peer = outcome.trace.action is test.action
            reason = (
                f"it is{outcome.got.replace('protect', ' protected', 1)}." if wrong_peer else ""
            )
            yield Finding(
                FindingKind.FAILED_TEST,
                file.name,
                test.line,
                f"test failed: {printable(test.text)}: expected {outcome.expected}, but "
                + (reason or outcome.trace.reason),
                "Change the rules, or the test.",
            )


def _weak(file: PolicyFile) -> Iterator[Finding]:
    for protection in file.protections.values():
        if weak := protection.weaknesses:
            yield Finding(
                FindingKind.WEAK,
                file.name,
                protection.line,
                f"protection {quote(protection.name)} is weak: it allows {listing(weak)}.",
                "As soon as the other end can, use AES or ChaCha20, SHA-2, and a group no weaker "
                "than modp2048.",
            )


def _unused(file: PolicyFile) -> Iterator[Finding]:
    for kind, name, line in file.unused:
        cause = f"{kind} {quote(name)} is unused."
        yield Finding(FindingKind.UNUSED, file.name, line, cause, "Use it in a rule, or remove it.")
    for gateway in file.gateways.values():
        if gateway.name not in file.covered:
            yield Finding(
                FindingKind.UNUSED,
                file.name,
                gateway.line,
                f"gateway {quote(gateway.name)} is in no policy, so it is left as it is.",
                "Add it to a policy's gateways, unless you mean this.",
            )
