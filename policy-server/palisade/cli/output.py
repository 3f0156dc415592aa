"""How the CLI words its results."""

from __future__ import annotations

import dataclasses
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from palisade.errors import PalisadeError, PolicyError, Problem, count, listing, quote

if TYPE_CHECKING:
    from palisade.services.reports import (
        AgentStatus,
        DeploymentReport,
        GatewayChange,
        GatewayInfo,
        GatewayStatus,
        TunnelStatus,
    )

_SHOWN = 20  # lines of one list in a report; --json has them all
_SIGNS = {"added": "+", "removed": "-", "changed": "~", "moved": ">"}
_NO_GATEWAYS = "No gateways yet. Add one with `palisade gateway add NAME HOST --user USER`."


def note(text: str) -> None:
    click.echo(text, err=True)


def progress(gateway: str, words: str) -> None:
    note(f"{gateway}: {words}")


def print_json(result: object) -> None:
    click.echo(json.dumps(result, default=_plain, indent=2))


def failure(error: PalisadeError, *, as_json: bool) -> None:
    if isinstance(error, PolicyError):
        note(str(error))
        errors: Sequence[object] = error.problems
    else:
        note(f"error: {error}")
        cause, _, mend = str(error).rpartition("\n")
        errors = [{"cause": cause, "mend": mend}]
    if as_json:
        print_json({"ok": False, "errors": errors})


def warnings(problems: Iterable[Problem]) -> None:
    for problem in problems:
        note(str(dataclasses.replace(problem, cause=f"warning: {problem.cause}")))


def gateways(infos: Sequence[GatewayInfo]) -> None:
    rows = [(info.name, info.address, info.user, info.revision or "-") for info in infos]
    _print(_table(("GATEWAY", "ADDRESS", "USER", "REVISION"), rows) if rows else [_NO_GATEWAYS])


def proposal(report: DeploymentReport) -> None:
    """A plan that awaits an answer. It is not the command's result."""
    for line in _changes(report):
        note(line)
    _troubles(report)


def deployment(report: DeploymentReport, *, as_json: bool, warn: bool = True) -> None:
    if as_json:
        print_json({"ok": report.ok, **_plain(report)})
    else:
        _print(_changes(report))
    _troubles(report, warn=warn)


def statuses(found: Sequence[GatewayStatus], *, in_full: bool) -> None:
    if not found:
        click.echo(_NO_GATEWAYS)
    for status in found:
        info = status.gateway
        revision = f", revision {info.revision}" if info.revision else ""
        click.echo(f"{info.name} ({info.address}): {status.state}{revision}")
        lines = status.detail.splitlines()
        if status.agent:
            lines += _agent(status.agent)
            lines += _agent_in_full(status.agent) if in_full else ()
        _print(f"  {line}" for line in lines)


def _changes(report: DeploymentReport) -> Iterator[str]:
    applied = report.revision is not None
    for change in report.gateways:
        if change.error:
            yield f"{change.name}: failed"
            continue
        work = f"{count(change.rows, 'row')} in {count(change.pdus, 'PDU')}"
        work = f"{'sent' if applied else 'would send'} {work}" if change.rows else "no change"
        tally = Counter(rule.change for rule in change.rules)
        rules = ", ".join(f"{count(number, 'rule')} {kind}" for kind, number in tally.items())
        yield f"{change.name}: {rules}; {work}" if rules else f"{change.name}: {work}"
        yield from (f"  {line}" for line in _details(change, applied=applied))
    if applied:
        good = sum(change.error is None for change in report.gateways)
        total = count(len(report.gateways), "gateway")
        yield f"Revision {report.revision} is enforced on {good:,} of {total}."


def _details(change: GatewayChange, *, applied: bool) -> Iterator[str]:
    if not applied:
        yield from _shortened(
            [f"{_SIGNS[r.change]} {r.policy}/{r.name}: {r.summary}" for r in change.rules]
        )
        if change.rows and not change.rules:
            yield "The rules stay; tunnels, keys or rows that were changed by hand differ."
    if change.unbound:
        verb = "Unbound" if applied else "Would unbind"
        yield f"{verb} what a script had bound: {listing(map(quote, change.unbound))}."
    if change.script_rows:
        yield f"{count(len(change.script_rows), 'row')} that a script made, left in place, unbound:"
        yield from (f"  {line}" for line in _shortened(change.script_rows))


def _troubles(report: DeploymentReport, *, warn: bool = True) -> None:
    warnings(report.warnings if warn else ())
    for change in report.gateways:
        if change.warning and warn:
            note(f"warning: gateway {quote(change.name)}: {change.warning}")
        if change.error:
            note(f"error: gateway {quote(change.name)}: {change.error}")


def _agent(agent: AgentStatus) -> Iterator[str]:
    if not agent.managed:
        yield "No group is bound, so all traffic passes."
    if not agent.managers_restricted:
        yield "SNMP from any address is exempt from the policy, since the agent has no --manager."
    if agent.tunnels and not agent.ike_daemon:
        yield "The IKE daemon is absent."
    for tunnel in agent.tunnels:
        yield from _tunnel(tunnel)


def _tunnel(tunnel: TunnelStatus) -> Iterator[str]:
    title = f"to {tunnel.peer} with {tunnel.protection}" if tunnel.peer else quote(tunnel.name)
    detail = f": {tunnel.detail}" if tunnel.detail else ""
    yield f"tunnel {title} ({tunnel.peer_address or 'any address'}): {tunnel.state}{detail}"
    for sa in tunnel.sas:
        yield (
            f"  {sa.direction:8} {sa.protocol} {sa.spi:08x} {sa.algorithms}, "
            f"{count(sa.packets, 'packet')}, {count(sa.octets, 'byte')}"
        )


def _agent_in_full(agent: AgentStatus) -> Iterator[str]:
    yield f"agent {agent.version} on {agent.backend}"
    if agent.rules:
        rows = [
            (f"{r.policy}/{r.name}", r.source, r.destination, r.service, r.action, f"{r.packets:,}")
            for r in agent.rules
        ]
        rows.append(("(no rule)", "", "", "", "drop", f"{agent.default_drops:,}"))
        yield from _table(("RULE", "FROM", "TO", "SERVICE", "ACTION", "PACKETS"), rows)
    yield from (f"exempt: {exemption}" for exemption in agent.exemptions)


def _shortened(lines: Sequence[str]) -> Iterator[str]:
    yield from lines[:_SHOWN]
    if len(lines) > _SHOWN:
        yield f"... and {len(lines) - _SHOWN:,} more; --json lists them all"


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [min(max(map(len, column)), 40) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(line)


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
