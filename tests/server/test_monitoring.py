"""Events and traffic: how they are told from readings, and for how long they are kept."""

from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import pytest
from sqlalchemy import func, select

from palisade.services import Services, reports
from palisade.services.access import Role
from palisade.services.monitoring import Event, Reading, Severity, Span, events, history, hits
from palisade.services.monitoring.meter import Amount, Meter, Series
from palisade.services.reports import State
from palisade_db.models.base import now
from palisade_db.models.history import Traffic

NOON = now().replace(hour=12, minute=0, second=30)
MINUTE = int(NOON.timestamp()) // 60 * 60
TUNNEL = reports.TunnelStatus("t", "oslo", "strong", "", "negotiated", "up", "", ())


def agent(*tunnels, **fields):
    plain = reports.AgentStatus("1", "nftables", True, True, True, "", 0, (), tunnels, ())
    return replace(plain, **fields)


def status(state=State.IN_SYNC, revision=1, tunnel=None, **fields):
    info = reports.GatewayInfo("paris", "", "", "", revision, None)
    said = agent(replace(TUNNEL, **tunnel or {}), **fields)
    return reports.GatewayStatus(info, state, "", None if state is State.UNREACHABLE else said)


def told(old, new):
    reading = Reading(old.gateway, old, NOON, last_agent=old.agent)
    return [event.summary for event in events.between(reading, new, NOON)]


@pytest.mark.parametrize(
    ("old", "new", "summaries"),
    [
        ({}, {}, []),
        ({}, {"state": State.UNREACHABLE}, ["Stopped answering"]),
        ({"state": State.UNREACHABLE}, {}, ["Answers again"]),
        ({"state": State.DRIFT}, {}, ["Is in order again"]),
        ({}, {"state": State.BEHIND}, []),
        ({"state": State.BEHIND}, {"revision": 2}, ["Took revision 2"]),
        ({}, {"repairs": 1}, ["Restored its policy in the kernel"]),
        ({}, {"ike_daemon": False}, ["Lost its IKE daemon"]),
        ({}, {"tunnel": {"state": "down"}}, ["Tunnel to oslo is down"]),
        ({"tunnel": {"last_failure_age": 60}}, {"tunnel": {"last_failure_age": 63}}, []),
        (
            {"tunnel": {"last_failure_age": 60}},
            {"tunnel": {"last_failure_age": 1}},
            ["Tunnel to oslo had a failure"],
        ),
    ],
)
def test_change_is_told_once(old, new, summaries):
    assert told(status(**old), status(**new)) == summaries


def test_hub_that_loses_every_tunnel_does_not_flood_the_list():
    def hub(state):
        tunnels = (replace(TUNNEL, name=f"t{n}", state=state) for n in range(500))
        return replace(status(), agent=agent(*tunnels))

    assert told(hub("up"), hub("down"))[20:] == ["480 more tunnels changed state"]


def test_logged_packets_are_told_in_sums(monkeypatch):
    counts = hits.Hits()

    def take(packets):
        rules = [
            reports.RuleStatus("p", name, "", "", "", "drop", None, name == "loud", packets, 0)
            for name in ("loud", "quiet")
        ]
        return [event.summary for event in counts.take("paris", rules, NOON)]

    assert [take(5), take(7), take(9)] == [[], ["Rule loud dropped 2 packets"], []]
    monkeypatch.setattr(hits, "TELL_SECONDS", 0)
    assert take(10) == ["Rule loud dropped 3 packets"]


def test_restart_of_the_agent_is_no_traffic():
    meter = Meter()
    totals = [(100, 50), (300, 53), (900, 1), (950, 4)]
    readings = [agent(replace(TUNNEL, in_octets=n, counting_time=age)) for n, age in totals]
    for old, new in pairwise(readings):
        meter.add("paris", old, new, NOON - timedelta(seconds=3), NOON)
    assert meter.drain() == {
        Series("paris", "", MINUTE): Amount(250, 0, 9),
        Series("paris", "t", MINUTE): Amount(250, 0, 0),
    }


def test_each_database_keeps_history_within_bounds_and_knows_who_is_who(environ, monkeypatch):
    monkeypatch.setattr(history, "now", lambda: NOON)
    monkeypatch.setattr(history, "EVENTS_PER_GATEWAY", 3)
    with closing(Services.open(environ)) as services:
        kept = services.history
        for days in 0, 0, 2, 40:
            amounts = {"": Amount(2**40, 1, 30), "t": Amount(2**40, 1)}
            minute = MINUTE - days * 86400
            kept.add_traffic({Series("paris", t, minute): each for t, each in amounts.items()})
        kept.add_events([Event(NOON - timedelta(days=31), "oslo", Severity.INFO, "old")])
        kept.add_events([Event(NOON, "oslo", Severity.ERROR, "100%", tunnel="t")])
        kept.add_events(Event(NOON, "paris", Severity.INFO, f"10{n}") for n in range(5))
        kept.prune()

        *gaps, last = kept.traffic("paris", Span.HOUR, "t")
        assert (last.seconds, last.in_octets, last.out_octets) == (60, 2**41, 2)
        assert [sample.seconds for sample in gaps] == [0] * 59
        assert sum(sample.out_octets for sample in kept.traffic("paris", Span.MONTH)) == 3
        with services.database.transaction() as session:
            assert session.scalar(select(func.count()).select_from(Traffic)) == 2 * (3 + 1)
        assert [event.summary for event in kept.events()[0]] == ["104", "103", "102", "100%"]
        for wanted in {"text": "0%"}, {"ends": [("oslo", "t")]}, {"severities": [Severity.ERROR]}:
            assert kept.events(**wanted)[1] == 1

        access = services.access
        access.users.admit("https://id.invalid", "u1", "ada", Role.EDITOR)
        key, token = access.sessions.open("ada"), access.tokens.create("ada", "ci", ["read"])
        assert access.sessions.identify(key).role == access.tokens.identify(token.secret).role
        assert access.sessions.close_all("ada") == 1
        access.users.remove("ada")
        assert access.tokens.all() == []
