"""How the CLI words the state of gateways."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

import click

from palisade.cli.output import print_lines, shortened, table
from palisade.errors import count, listing, quote

if TYPE_CHECKING:
    from palisade.services.reports import (
        AgentStatus,
        GatewayInfo,
        GatewayStatus,
        RowDifference,
        RuleStatus,
        TunnelStatus,
    )

_NO_GATEWAYS = "No gateways yet. Add one with `palisade gateway add NAME HOST --user USER`."


def gateways(infos: Sequence[GatewayInfo]) -> None:
    rows = [(info.name, info.address, info.user, info.revision or "-") for info in infos]
    print_lines(table(("GATEWAY", "ADDRESS", "USER", "REVISION"), rows) if rows else [_NO_GATEWAYS])


def statuses(found: Sequence[GatewayStatus], *, in_full: bool) -> None:
    if not found:
        click.echo(_NO_GATEWAYS)
    for status in found:
        info = status.gateway
        revision = f", revision {info.revision}" if info.revision else ""
        click.echo(f"{info.name} ({info.address}): {status.state}{revision}")
        lines = status.detail.splitlines()
        lines += differences(status.differences)
        if status.warning:
            lines += f"warning: {status.warning}".splitlines()
        if status.agent:
            lines += _agent(status.agent)
            lines += _trial(status.agent) if in_full and info.trial else ()
            lines += _agent_in_full(status.agent) if in_full else ()
        print_lines(f"  {line}" for line in lines)


def differences(found: Sequence[RowDifference]) -> Iterator[str]:
    def line(each: RowDifference) -> str:
        rule = f" (rule {each.rule})" if each.rule else ""
        return f"{each.change} {each.row}{rule}{': ' if each.detail else ''}{each.detail}"

    return shortened([line(each) for each in found])


def _agent(agent: AgentStatus) -> Iterator[str]:
    if not agent.managed:
        yield "No group is bound, so all traffic passes."
    if not agent.managers_restricted:
        yield "SNMP from any address is exempt from the policy, since the agent has no --manager."
    if not agent.ike_daemon and any(tunnel.kind == "negotiated" for tunnel in agent.tunnels):
        yield "The IKE daemon is absent."
    for tunnel in agent.tunnels:
        yield from _tunnel(tunnel)


def _trial(agent: AgentStatus) -> Iterator[str]:
    spared = [rule for rule in agent.rules if rule.action == "drop" and rule.packets]
    if not spared:
        yield "On trial, it has met nothing yet that it would drop."
    for rule in spared:
        cause = f"by rule {_title(rule)}" if rule.policy else f"since {rule.name}"
        yield f"Would have dropped {count(rule.packets, 'packet')} {cause}."
        yield f"  The agent's log has them under {listing(rule.rows, 'or')}."


def _title(rule: RuleStatus) -> str:
    return f"{rule.policy}/{rule.name}" if rule.policy else f"({rule.name})"


def _tunnel(tunnel: TunnelStatus) -> Iterator[str]:
    title = f"to {tunnel.peer} with {tunnel.protection}" if tunnel.peer else quote(tunnel.name)
    detail = f": {tunnel.detail}" if tunnel.detail else ""
    yield f"tunnel {title} ({tunnel.peer_address or 'any address'}): {tunnel.state}{detail}"
    if tunnel.in_packets or tunnel.out_packets:
        sent, received = count(tunnel.out_octets, "byte"), count(tunnel.in_octets, "byte")
        yield f"  in all: {sent} sent, {received} received, {count(tunnel.rekeys, 'rekey')}"
    if tunnel.last_failure and tunnel.last_failure != tunnel.detail:
        yield f"  last failure, {tunnel.last_failure_age:,} s ago: {tunnel.last_failure}"
    for sa in tunnel.sas:
        yield (
            f"  {sa.direction:8} {sa.protocol} {sa.spi:08x} {sa.algorithms}, "
            f"{count(sa.packets, 'packet')}, {count(sa.octets, 'byte')}"
        )


def _agent_in_full(agent: AgentStatus) -> Iterator[str]:
    yield f"agent {agent.version} on {agent.backend}"
    if agent.rules:
        rows = [
            (_title(r), r.source, r.destination, r.service, r.action, f"{r.packets:,}")
            for r in agent.rules
        ]
        rows.append(("(no rule)", "", "", "", "drop", f"{agent.default_drops:,}"))
        if agent.untracked_drops:
            rows.append(("(no flow)", "", "", "", "drop", f"{agent.untracked_drops:,}"))
        yield from table(("RULE", "FROM", "TO", "SERVICE", "ACTION", "PACKETS"), rows)
    if agent.unprotected_drops:
        yield f"dropped for being outside their tunnel: {count(agent.unprotected_drops, 'packet')}"
    for defence in agent.defences:
        yield f"{defence.title}, of policy {quote(defence.policy)}:"
        yield from (f"  {each.value:>13,}  {each.name}" for each in defence.counters)
        if defence.lines:
            lines = [(each.name, *(f"{n:,}" for n in each.values)) for each in defence.lines]
            yield from (f"  {line}" for line in table([*map(str.upper, defence.headings)], lines))
    for exemption, packets in zip_longest(agent.exemptions, agent.exempt_packets):
        yield f"exempt: {exemption}" + (f": {count(packets, 'packet')}" if packets else "")
