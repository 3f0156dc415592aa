"""A shell completes the names of gateways wherever a command takes them."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from click.shell_completion import ShellComplete

from palisade.cli import common, main


@pytest.mark.parametrize(
    "words",
    [
        "status oslo",
        "apply policy.yaml --canary",
        "key rotate",
        "key rotate-snmp",
        "certificate renew",
        "certificate request",
        "certificate import",
    ],
)
def test_gateways_are_completed(monkeypatch, words):
    gateways = [SimpleNamespace(name=name) for name in ("oslo", "paris")]
    services = SimpleNamespace(gateways=lambda: gateways)
    monkeypatch.setattr(common, "open_services", lambda context: nullcontext(services))
    shell = ShellComplete(main, {}, "palisade", "_PALISADE_COMPLETE")
    assert [each.value for each in shell.get_completions(words.split(), "p")] == ["paris"]
