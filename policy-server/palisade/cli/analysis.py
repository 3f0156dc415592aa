"""Commands that tell what a policy does, and change nothing."""

from pathlib import Path

import click

from palisade.cli import output
from palisade.cli.common import file_argument, json_option, open_services
from palisade.errors import PolicyError, count

_SHOWN = 20  # warnings of one kind; --json has them all


@click.command()
@file_argument
@click.option("--manager", metavar="ADDRESS", help="The server's address, for finding lock-outs.")
@json_option
def check(file: Path, manager: str | None, as_json: bool) -> None:
    """Validate a policy file, run its tests and look for faults. Needs no gateway and no store."""
    from itertools import groupby

    from palisade import analysis
    from palisade.policy import reader

    policy = reader.load(file)
    if failures := analysis.blockers(policy):
        raise PolicyError(failures)
    findings = analysis.findings(policy, manager=manager)
    totals = {
        "gateways": len(policy.covered),
        "rules": sum(len(each.rules) for each in policy.policies),
        "tests": len(policy.tests),
    }
    if as_json:
        output.print_json({"ok": True, **totals, "errors": [], "warnings": findings})
        return
    for kind, group in groupby(findings, key=lambda finding: finding.kind):
        problems = [finding.problem for finding in group]
        output.warnings(problems[:_SHOWN])
        if len(problems) > _SHOWN:
            output.note(f"... and {len(problems) - _SHOWN:,} more ({kind}); --json lists them all")
    click.echo(
        f"{policy.name}: {count(totals['rules'], 'rule')} for "
        f"{count(totals['gateways'], 'gateway')}; {count(totals['tests'], 'test')} passed."
    )


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path, readable=False))
@click.option("--from", "source", required=True, metavar="ADDRESS", help="The packet's source.")
@click.option("--to", "destination", required=True, metavar="ADDRESS", help="Its destination.")
@click.option("--service", required=True, help="One port or protocol: tcp/443, icmp, or a name.")
@click.option("--source-port", metavar="PORT", help="By default, an ephemeral one.")
@click.option("--dscp", metavar="CODE", help="A code point: ef, af41, or a number.")
@click.option("--in-interface", metavar="NAME", help="Where it arrives.")
@click.option("--out-interface", metavar="NAME", help="Where it leaves.")
@click.option("--at", metavar="TIME", help='"2030-01-31 08:00", in UTC. By default, now.')
@click.option("--gateway", metavar="NAME", help="Start at this gateway, whatever the source.")
@json_option
def trace(
    file: Path | None,
    source: str,
    destination: str,
    service: str,
    gateway: str | None,
    as_json: bool,
    **details: str | None,
) -> None:
    """Follow a packet across the gateways, with the rule, the action and the SA at each.

    Without FILE, it follows the latest revision, and asks the gateways for their live SAs.
    """
    from palisade import analysis
    from palisade.cli import trace_output
    from palisade.policy import reader

    if file:
        policy = reader.load(file)
        packet = analysis.packet(policy, source, destination, service, **details)
        result = analysis.trace(policy, packet, gateway)
    else:
        with open_services() as services:
            result = services.trace(source, destination, service, gateway, live=True, **details)
    if as_json:
        output.print_json(result)
    else:
        output.print_lines(trace_output.lines(result))


COMMANDS = (check, trace)
