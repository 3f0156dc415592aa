"""How changes of verdict are put into words."""

from palisade import analysis
from palisade.analysis import verdicts
from palisade.cli import verdict_output

from ..server.support import numbered_rules, policy, rule

DB = rule("db", "protect", "paris", "10.2.0.10", "tcp/5432-5440")
REST = rule("rest")


def printed(old, new):
    return list(verdict_output.lines(analysis.verdict_diff(old, new)))


def test_what_stops_being_encrypted_comes_first_with_just_its_traffic():
    narrower = [rule("no-telnet", "drop", service="tcp/23"), DB | {"service": "tcp/5432"}, REST]
    assert printed(policy([DB, REST]), policy(narrower)) == [
        "NO LONGER ENCRYPTED:",
        "  10.1.0.0/24 -> 10.2.0.10 tcp/5433-5440",
        "    on    oslo and paris",
        '    was   protect from "paris" with "strong" (ESP aes256gcm16), by rule "db" (line 1)',
        '    now   accept, by rule "rest" (line 1)',
        "    e.g.  10.1.0.1 -> 10.2.0.10 tcp/5433",
        "Newly dropped:",
        "  any -> any tcp/23",
        "    on    oslo and paris",
        '    was   accept, by rule "rest" (line 1)',
        '    now   drop, by rule "no-telnet" (line 1)',
        "    e.g.  10.2.0.1 -> 203.0.113.1 tcp/23",
    ]


def test_a_null_cipher_stops_encryption_though_no_rule_changes():
    null = {"strong": {"esp": "null-sha256", "allow_weak": True}}
    assert printed(policy([DB]), policy([DB], protections=null))[0] == "NO LONGER ENCRYPTED:"


def test_names_logging_and_the_shape_of_rules_are_no_verdicts():
    split = [DB | {"name": "a", "service": "tcp/5432", "log": True}, DB | {"name": "b"}, REST]
    assert printed(policy([DB, REST]), policy(split)) == ["No traffic changes verdict."]


def test_an_example_says_when_it_holds():
    def until(end):
        return policy([rule("guest", during="visit")], schedules={"visit": {"end": end}})

    (change,) = analysis.verdict_diff(until("2030-01-31"), until("2030-02-28")).changes
    assert change.kind == "newly accepted"
    assert change.example.given == ("date from 2030-02-01 00:00:00 until 2030-02-28 23:59:59 UTC",)


def test_each_gateway_is_compared_with_what_it_enforces():
    new = policy([rule("web", service="tcp/443")])
    (change,) = analysis.verdict_diff({"paris": new, "oslo": None}, new).changes
    assert (change.gateways, str(change.traffic[0])) == (("oslo",), "any -> any any but tcp/443")
    assert analysis.verdict_diff(None, new, ["paris"]).changes[0].gateways == ("paris",)


def test_a_flood_of_other_changes_does_not_crowd_out_lost_encryption(monkeypatch):
    monkeypatch.setattr(verdicts, "MAX_CHANGES", 12)
    lines = printed(policy([DB, REST]), policy([*numbered_rules(20), REST]))
    assert lines[0] == "NO LONGER ENCRYPTED:"
    assert lines[-2:] == [
        "  ... and 2 more; --json lists them",
        "The change is too large to list whole: other traffic may change verdict too.",
    ]


def test_a_small_edit_compares_only_the_rules_that_it_overlaps(monkeypatch):
    monkeypatch.setattr(verdicts, "MAX_PAIRS", 3)
    rules = numbered_rules(1000)
    diff = analysis.verdict_diff(policy([*rules, REST]), policy([*rules[:500], *rules[501:], REST]))
    assert ([change.before.rule.name for change in diff.changes], diff.complete) == (["r500"], True)
