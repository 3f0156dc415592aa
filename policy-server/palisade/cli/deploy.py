"""Commands that deploy policy, and report on it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from palisade.cli import deployment_output, output, status_output
from palisade.cli.common import (
    AnyServices,
    file_argument,
    gateway_names,
    gateways_argument,
    json_option,
    open_services,
)
from palisade.cli.prompts import confirm

if TYPE_CHECKING:
    from palisade.policy.model import PolicyFile

_trial_option = click.option(
    "--trial", is_flag=True, help="Gateways with no policy yet log what they would drop."
)
_DEPLOYMENT_OPTIONS = (
    click.option("--yes", "-y", is_flag=True, help="Do not show the plan and ask first."),
    click.option("--message", "-m", default="", help="Why, for `palisade history`."),
    _trial_option,
    click.option(
        "--canary",
        "canaries",
        multiple=True,
        metavar="GATEWAY",
        shell_complete=gateway_names,
        help="Goes first; repeatable.",
    ),
    click.option("--wave-size", type=int, metavar="N", help="Gateways in a wave; 100 by default."),
    click.option(
        "--confirm-timeout",
        type=int,
        metavar="SECONDS",
        help="When a gateway that is cut off goes back; 120 by default.",
    ),
    click.option("--soak", type=int, metavar="SECONDS", help="Wait before each wave's check."),
    click.option(
        "--force", is_flag=True, help="Neither wait for tunnels' far ends, nor check the tunnels."
    ),
    json_option,
)


def _deployment_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_DEPLOYMENT_OPTIONS):
        command = option(command)
    return command


@click.command()
@file_argument
@_trial_option
@json_option
def plan(file: Path, trial: bool, as_json: bool) -> None:
    """Show what applying a policy file would change."""
    from palisade.policy import reader
    from palisade.services import Options

    policy = reader.load(file)
    with open_services() as services:
        report = services.plan(policy, output.progress, options=Options(trial=trial))
    deployment_output.deployment(report, as_json=as_json)
    sys.exit(0 if report.ok else 1)


@click.command()
@file_argument
@_deployment_options
def apply(file: Path, **choices: Any) -> None:
    """Store a revision and deploy it. Exits 0 only when every gateway enforces it."""
    from palisade.policy import reader

    policy = reader.load(file)
    with open_services() as services:
        _deploy(services, policy, "Apply this?", **choices)


@click.command()
@click.argument("revision", type=int, required=False)
@_deployment_options
def rollback(revision: int | None, message: str, **choices: Any) -> None:
    """Deploy an earlier revision, by default the one before the latest. A trial goes on."""
    from palisade.services.deployments.service import rollback_message

    with open_services() as services:
        revision, policy = services.rollback_target(revision)
        choices["trial"] |= any(gateway.trial for gateway in services.gateways())
        question = f"Roll back to revision {revision}?"
        _deploy(services, policy, question, message or rollback_message(revision), **choices)


def _deploy(
    services: AnyServices,
    policy: PolicyFile,
    question: str,
    message: str,
    yes: bool,
    as_json: bool,
    **choices: Any,
) -> None:
    from palisade.services import Options

    options = Options(**{name: value for name, value in choices.items() if value is not None})
    asked, based_on = False, None
    if not yes:
        planned = services.plan(policy, output.progress, options=options)
        asked = any(change.rows or change.error for change in planned.gateways)
        if asked:
            deployment_output.proposal(planned)
            confirm(question)
        based_on = planned.based_on
    report = services.apply(
        policy, output.progress, message=message, options=options, based_on=based_on
    )
    deployment_output.deployment(report, as_json=as_json, warn=not asked)
    sys.exit(0 if report.ok else 1)


@click.command()
@gateways_argument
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
@click.argument("revision", type=int, required=False)
def export(revision: int | None) -> None:
    """Print the policy file of a revision, by default the latest."""
    with open_services() as services:
        source = services.export() if revision is None else services.revision(revision).source
    if source is None:
        output.note("No policy has been applied yet, so this one is empty.")
    click.echo((source or "version: 1\n").encode(), nl=False)


@click.command("auto-mend")
@click.argument("setting", type=click.Choice(["on", "off"]), required=False)
def auto_mend(setting: str | None) -> None:
    """Show or set whether `serve` and `worker` undo changes that were made by hand."""
    with open_services() as services:
        if setting:
            services.set_mending(setting == "on")
        click.echo(setting or ("on" if services.mends_drift() else "off"))


COMMANDS = (plan, apply, rollback, status, export, auto_mend)
