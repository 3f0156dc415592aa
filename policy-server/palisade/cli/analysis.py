"""Commands that examine a policy file, with no gateway."""

from pathlib import Path

import click

from palisade.cli import output
from palisade.cli.common import file_argument, json_option
from palisade.errors import PolicyError, count


@click.command()
@file_argument
@json_option
def check(file: Path, as_json: bool) -> None:
    """Validate a policy file and run its tests. Needs no gateway and no store."""
    from palisade.policy import checks, reader

    policy = reader.load(file)
    if failures := checks.failed_tests(policy):
        raise PolicyError(failures)
    warnings = checks.warnings(policy)
    totals = {
        "gateways": len(policy.covered),
        "rules": sum(len(each.rules) for each in policy.policies),
        "tests": len(policy.tests),
    }
    if as_json:
        output.print_json({"ok": True, **totals, "errors": [], "warnings": warnings})
    else:
        output.warnings(warnings)
        click.echo(
            f"{policy.name}: {count(totals['rules'], 'rule')} for "
            f"{count(totals['gateways'], 'gateway')}; {count(totals['tests'], 'test')} passed."
        )


COMMANDS = (check,)
