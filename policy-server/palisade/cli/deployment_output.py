"""How the CLI words a plan or a deployment."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from palisade.cli import verdict_output
from palisade.cli.output import note, plain, print_json, print_lines, shortened, warnings
from palisade.cli.status_output import differences
from palisade.errors import count, listing, quote

if TYPE_CHECKING:
    from palisade.services.reports import (
        DeploymentReport,
        GatewayChange,
    )

_SIGNS = {"added": "+", "removed": "-", "changed": "~", "moved": ">"}


def proposal(report: DeploymentReport) -> None:
    """A plan that awaits an answer. It is not the command's result."""
    for line in _changes(report):
        note(line)
    _troubles(report)


def deployment(report: DeploymentReport, *, as_json: bool, warn: bool = True) -> None:
    if as_json:
        print_json({"ok": report.ok, **plain(report)})
    else:
        print_lines(_changes(report))
    _troubles(report, warn=warn)


def _changes(report: DeploymentReport) -> Iterator[str]:
    applied = report.revision is not None or any(change.phase for change in report.gateways)
    for change in report.gateways:
        if change.error:
            yield f"{change.name}: {change.phase or 'failed'}"
            continue
        work = f"{count(change.rows, 'row')} in {count(change.pdus, 'PDU')}"
        work = f"{'sent' if applied else 'would send'} {work}" if change.rows else "no change"
        tally = Counter(rule.change for rule in change.rules)
        rules = ", ".join(f"{count(number, 'rule')} {kind}" for kind, number in tally.items())
        yield f"{change.name}: {rules}; {work}" if rules else f"{change.name}: {work}"
        yield from (f"  {line}" for line in _details(change, applied=applied))
    if report.verdicts and (report.verdicts.changes or any(c.rows for c in report.gateways)):
        yield ""
        yield from verdict_output.lines(report.verdicts)
    if applied and report.revision is None:
        yield "The latest deployment was halted, so each gateway keeps the revision that it has."
    elif applied:
        good = sum(change.error is None for change in report.gateways)
        total = count(len(report.gateways), "gateway")
        yield f"Revision {report.revision} is enforced on {good:,} of {total}."
        if trials := sum(change.trial and not change.error for change in report.gateways):
            yield (
                f"It is on trial on {trials:,} of those: `palisade status GATEWAY` shows what it "
                "would drop. Apply again without --trial to drop that."
            )
        if any(change.phase == "offline" for change in report.gateways):
            yield "Gateways that are offline catch up when they return, if `palisade serve` runs."


def _details(change: GatewayChange, *, applied: bool) -> Iterator[str]:
    if not applied:
        yield from shortened(
            [f"{_SIGNS[r.change]} {r.policy}/{r.name}: {r.summary}" for r in change.rules]
        )
        for each in change.defences:
            yield f"{_SIGNS[each.change]} {each.policy}: defence {each.name}: {each.summary}"
        if change.rows and not change.rules and not change.defences:
            yield "The rules stay; tunnels, keys or rows that were changed by hand differ."
        if change.differences:
            yield "Would mend this drift, but for rows that a script added:"
            yield from (f"  {line}" for line in differences(change.differences))
        if change.trial:
            yield "On trial: it would log and pass what the policy drops."
        if change.ends_trial:
            yield "Would end its trial, and drop what it has only logged so far."
    verb = "Interrupted" if applied else "Would interrupt"
    yield from shortened([f"{verb} the tunnel {title}." for title in change.interrupted])
    if change.unbound:
        verb = "Unbound" if applied else "Would unbind"
        yield f"{verb} what a script had bound: {listing(map(quote, change.unbound))}."
    if change.script_rows:
        yield f"{count(len(change.script_rows), 'row')} that a script made, left in place, unbound:"
        yield from (f"  {line}" for line in shortened(change.script_rows))


def _troubles(report: DeploymentReport, *, warn: bool = True) -> None:
    warnings(report.warnings if warn else ())
    for change in report.gateways:
        if change.warning and warn:
            note(f"warning: gateway {quote(change.name)}: {change.warning}")
        if change.error:
            note(f"error: gateway {quote(change.name)}: {change.error}")
