"""Commands that tell what was deployed and done, and by whom."""

from datetime import datetime

import click

from palisade.cli import output
from palisade.cli.common import json_option, open_services
from palisade.errors import PalisadeError

_limit_option = click.option(
    "--limit", "-n", type=click.IntRange(1, 100_000), default=50, show_default=True
)


@click.command()
@_limit_option
@json_option
def history(limit: int, as_json: bool) -> None:
    """List the revisions, the newest first, and how each was last deployed."""
    with open_services() as services:
        revisions = services.revisions()[:limit]
        deployments = services.deployments.recent(limit)
    if as_json:
        output.print_json({"revisions": revisions, "deployments": deployments})
        return
    last = {each.revision: f"{each.id}: {each.state}" for each in reversed(deployments)}
    rows = [
        (
            each.number,
            _moment(each.created_at),
            each.author,
            last.get(each.number, ""),
            each.message,
        )
        for each in revisions
    ]
    header = "REVISION", "STORED (UTC)", "AUTHOR", "DEPLOYMENT", "MESSAGE"
    output.print_lines(output.table(header, rows) if rows else ["No policy has been applied yet."])


@click.command()
@click.argument("number", type=int, required=False)
@json_option
def deployment(number: int | None, as_json: bool) -> None:
    """Show how far a deployment has come on each gateway, by default the latest."""
    with open_services() as services:
        deployments = services.deployments
        found = deployments.recent(1) if number is None else [deployments.get(number)]
    if not found:
        raise PalisadeError("nothing has been deployed yet.\nRun `palisade apply FILE`.")
    (status,) = found
    if as_json:
        output.print_json(status)
        return
    click.echo(
        f"Deployment {status.id} of revision {status.revision}, begun by {status.author} at "
        f"{_moment(status.started_at)} UTC: {status.state}"
    )
    rows = [
        (each.name, each.phase, each.wave or "-", f"{each.rows:,}", " ".join(each.detail.split()))
        for each in status.gateways
    ]
    output.print_lines(output.table(("GATEWAY", "PHASE", "WAVE", "ROWS", "DETAIL"), rows))


@click.command()
@click.argument("words", nargs=-1, metavar="[WORD]...")
@_limit_option
@json_option
def audit(words: tuple[str, ...], limit: int, as_json: bool) -> None:
    """List who did what, the newest first. With words, only the entries that hold them all."""
    with open_services() as services:
        entries, total = services.audit.search(" ".join(words), limit=limit)
    if as_json:
        output.print_json({"entries": entries, "total": total})
        return
    rows = [(_moment(e.at), e.actor, e.action, e.subject, e.detail) for e in entries]
    header = "TIME (UTC)", "ACTOR", "ACTION", "SUBJECT", "DETAIL"
    output.print_lines(output.table(header, rows) if rows else ["No entries."])
    if total > len(entries):
        output.note(f"{total - len(entries):,} older entries are left out; raise --limit.")


def _moment(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S}"


COMMANDS = (history, deployment, audit)
