"""Time filters in the kernel. The calendar's edges are in tests/unit."""

import calendar
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from palisade_lab import eventually
from palisade_lab.rows import ACCEPT, Not, all_of, match, rule, time_filter

from .support import enforce, open_ports, refused

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


@pytest.fixture
def noon():
    """The present, in a zone that is not UTC and where it is about midday."""
    return datetime.now(ZoneInfo(f"Etc/GMT{(datetime.now(UTC).hour - 12) or 3:+}"))


def period(start, end):
    ends = (each if isinstance(each, str) else f"{each:%Y%m%dT%H%M%S}" for each in (start, end))
    return "/".join(ends).encode()


def bits(size, numbers):
    return sum(1 << (8 * size - 1 - number) for number in numbers).to_bytes(size)


def accept_by_port(paris, tests, ipv6=False):
    ports = (match(service=f"udp/{port}", ipv6=ipv6) for port in range(1, len(tests) + 1))
    filters = map(all_of, ports, tests)
    enforce(paris, *(rule(f"timed-{n}", each, ACCEPT) for n, each in enumerate(filters)))


def test_each_column_is_judged_in_the_rows_zone(site, paris, family, noon):
    def timed(**columns):
        return time_filter(palisadeTimeFiltZone=noon.tzinfo.key, **columns)

    month, weekday, day = noon.month - 1, noon.isoweekday() % 7, noon.day - 1
    from_end = 31 + calendar.monthrange(noon.year, noon.month)[1] - noon.day
    around = period(noon - HOUR, noon + HOUR)
    true = [
        timed(),
        timed(Period=around),
        timed(Period=period("THISANDPRIOR", noon + HOUR)),
        timed(MonthOfYearMask=bits(2, [month])),
        timed(DayOfWeekMask=bits(1, [weekday])),
        timed(DayOfMonthMask=bits(8, [day])),
        timed(DayOfMonthMask=bits(8, [from_end])),
        timed(TimeOfDayMask=around),
        timed(TimeOfDayMask=period(noon + 2 * HOUR, noon + HOUR + DAY)),
        Not(timed(MonthOfYearMask=bytes(2))),
    ]
    false = [
        time_filter(Period=period(noon - HOUR / 2, noon + HOUR / 2)),
        timed(Period=period(noon + HOUR, "THISANDFUTURE")),
        timed(Period=period(noon - DAY, noon - HOUR), DayOfWeekMask=bits(1, [weekday])),
        timed(MonthOfYearMask=bits(2, set(range(12)) - {month})),
        timed(DayOfWeekMask=bits(1, set(range(7)) - {weekday})),
        timed(DayOfMonthMask=bits(8, set(range(62)) - {day, from_end})),
        timed(TimeOfDayMask=period(noon + HOUR, noon - HOUR + DAY)),
        Not(timed(TimeOfDayMask=around)),
    ]
    accept_by_port(paris, true + false, family.ipv6)
    ports = list(range(1, len(true + false) + 1))
    assert open_ports(site, ports, source=family.lan, destination=family.far) == ports[: len(true)]


def test_the_kernel_switches_while_the_agent_is_dead(site, paris, noon):
    closing, opening = (time_filter(palisadeTimeFiltZone=noon.tzinfo.key) for _ in range(2))
    accept_by_port(paris, [closing, opening])
    switch = datetime.now(noon.tzinfo).replace(microsecond=0) + timedelta(seconds=3)
    paris.snmp.set(
        {
            closing["TimeOfDayMask"]: period(noon - HOUR, switch - timedelta(seconds=1)),
            opening["TimeOfDayMask"]: period(switch, noon + HOUR),
        }
    )
    paris.agent.kill()

    def switched():
        before, ports, after = datetime.now(UTC), open_ports(site, [1, 2]), datetime.now(UTC)
        assert ports == [1] or after >= switch
        assert ports == [2] or before < switch + timedelta(seconds=1)
        return ports == [2]

    eventually(switched, "one rule to give way to the other")


def test_values_that_name_no_time_are_wrong(snmp):
    snmp.create(row := time_filter())
    for column, value in [
        ("Period", b"20270102T000000/20270101T000000"),
        ("Period", b"THISANDFUTURE/20270101T000000"),
        ("Period", b"20270101T000000/THISANDPRIOR"),
        ("Period", b"20270230T000000/THISANDFUTURE"),
        ("TimeOfDayMask", b"00000000T220000/00000000T060000"),
        ("DayOfMonthMask", bits(8, [0, 63])),
        ("palisadeTimeFiltZone", "Europe/Atlantis"),
        ("palisadeTimeFiltZone", "Europe"),
    ]:
        with refused("wrongValue", at=row[column]):
            snmp.set({row[column]: value})
    snmp.set({row["DayOfMonthMask"]: snmp.get(row["DayOfMonthMask"])})
    assert snmp.get(row["palisadeTimeFiltZone"]) == "UTC"
