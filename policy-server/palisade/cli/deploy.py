"""Commands that deploy policy, and report on it."""

import sys
from pathlib import Path

import click

from palisade.cli import deployment_output, output, status_output
from palisade.cli.common import file_argument, json_option, open_services
from palisade.cli.prompts import confirm


@click.command()
@file_argument
@json_option
def plan(file: Path, as_json: bool) -> None:
    """Show what applying a policy file would change."""
    from palisade.policy import reader

    policy = reader.load(file)
    with open_services() as services:
        report = services.plan(policy, output.progress)
    deployment_output.deployment(report, as_json=as_json)
    sys.exit(0 if report.ok else 1)


@click.command()
@file_argument
@click.option("--yes", "-y", is_flag=True, help="Do not show the plan and ask first.")
@json_option
def apply(file: Path, yes: bool, as_json: bool) -> None:
    """Store a revision and deploy it. Exits 0 only when every gateway enforces it."""
    from palisade.policy import reader

    policy = reader.load(file)
    asked = False
    with open_services() as services:
        if not yes:
            planned = services.plan(policy, output.progress)
            asked = any(change.rows or change.error for change in planned.gateways)
            if asked:
                deployment_output.proposal(planned)
                confirm("Apply this?")
        report = services.apply(policy, output.progress)
    deployment_output.deployment(report, as_json=as_json, warn=not asked)
    sys.exit(0 if report.ok else 1)


@click.command()
@click.argument("names", nargs=-1, metavar="[GATEWAY]...")
@json_option
def status(names: tuple[str, ...], as_json: bool) -> None:
    """Ask the gateways how they are. Name some to see their rules and exemptions too."""
    with open_services() as services:
        statuses = services.statuses(names or None, rules=as_json or bool(names))
    if as_json:
        output.print_json({"gateways": statuses})
    else:
        status_output.statuses(statuses, in_full=bool(names))


@click.command()
def export() -> None:
    """Print the policy file of the latest revision."""
    with open_services() as services:
        source = services.export()
    if source is None:
        output.note("No policy has been applied yet, so this one is empty.")
    click.echo((source or "version: 1\n").encode(), nl=False)


COMMANDS = (
    plan,
    apply,
    status,
    export,
)
