"""Conditions to filter rows. A new kind of condition needs one function here."""

from collections.abc import Iterable
from datetime import datetime
from functools import singledispatch

from palisade.compiler.filters import Term, any_packet, compile_filters, compound
from palisade.compiler.pool import Pool
from palisade.policy import conditions
from palisade.policy.conditions import DAY, Condition
from palisade.rows import Key, Row

# The MIB puts the row's value on the left, and the policy file puts the packet there.
_COMPARISONS = {
    "is": "equal",
    "is_not": "notEqual",
    "below": "arithmeticGreater",
    "above": "arithmeticLess",
    "at_most": "arithmeticGreaterOrEqual",
    "at_least": "arithmeticLessOrEqual",
}
_LABELS = {"top-secret": "topSecret", "siop-esi": "siopesi"}
_CERTIFICATE_FIELDS = {
    "subject": b"subjectName",
    "issuer": b"issuerName",
    "alt_name": b"subjectAltName",
    "serial": b"serialNumber",
    "signature": b"signatureAlgorithm",
}
_LONGEST_MONTH = 31


@singledispatch
def lower(condition: Condition, pool: Pool) -> Term:
    raise TypeError(f"no filter stands for {type(condition).__name__}")


@lower.register
def _all_of(condition: conditions.AllOf, pool: Pool) -> Term:
    return Term(compound(pool, "and", (lower(part, pool) for part in condition.parts)))


@lower.register
def _any_of(condition: conditions.AnyOf, pool: Pool) -> Term:
    return Term(compound(pool, "or", (lower(part, pool) for part in condition.parts)))


@lower.register
def _not(condition: conditions.Not, pool: Pool) -> Term:
    key, negated = lower(condition.part, pool)
    return Term(key, not negated)


@lower.register
def _traffic(condition: conditions.Traffic, pool: Pool) -> Term:
    filters = compile_filters(pool, condition)
    return Term(compound(pool, "or", map(Term, filters)), negated=not filters)


@lower.register
def _source_ports(condition: conditions.SourcePorts, pool: Pool) -> Term:
    return Term(any_packet(pool, (4, 6), source_port_columns(condition)))


@lower.register
def _dscp(condition: conditions.Dscp, pool: Pool) -> Term:
    return Term(any_packet(pool, (4, 6), {"diffServMultiFieldClfrDscp": condition.value}))


@lower.register
def _flow_label(condition: conditions.FlowLabel, pool: Pool) -> Term:
    return Term(any_packet(pool, (6,), {"diffServMultiFieldClfrFlowId": condition.value}))


@lower.register
def _octets(condition: conditions.Octets, pool: Pool) -> Term:
    row: Row = {
        "spdIpOffFiltOffset": condition.offset,
        "spdIpOffFiltType": _COMPARISONS[condition.comparison],
        "spdIpOffFiltValue": condition.value,
    }
    return _shared(pool, "spdIpOffsetFilterTable", row)


@lower.register
def _ipso(condition: conditions.Ipso, pool: Pool) -> Term:
    asked = {
        "spdIpsoHeadFiltClassification": condition.classification,
        "spdIpsoHeadFiltProtectionAuth": condition.authority,
    }
    row: Row = {column: _LABELS.get(word, word) for column, word in asked.items() if word}
    row["spdIpsoHeadFiltType"] = _bits((at for at, word in enumerate(asked.values()) if word), 1)
    return _shared(pool, "spdIpsoHeaderFilterTable", row)


@lower.register
def _flood(condition: conditions.Flood, pool: Pool) -> Term:
    return Term(Key(f"palisadeRateMonitor{condition.role.capitalize()}Filter"))


@lower.register
def _schedule(schedule: conditions.Schedule, pool: Pool) -> Term:
    period = f"{_stamp(schedule.start, 'THISANDPRIOR')}/{_stamp(schedule.end, 'THISANDFUTURE')}"
    common: Row = {
        "palisadeTimeFiltZone": schedule.zone,
        "spdTimeFiltPeriod": period.encode(),
        "spdTimeFiltMonthOfYearMask": _bits((month - 1 for month in schedule.months), 2),
    }
    if schedule.dates:
        places = (date - 1 if date > 0 else _LONGEST_MONTH - date - 1 for date in schedule.dates)
        common["spdTimeFiltDayOfMonthMask"] = _bits(places, 8)
    terms = []
    for weekdays, first, last in schedule.windows:
        row = common | {"spdTimeFiltDayOfWeekMask": _bits(((day + 1) % 7 for day in weekdays), 1)}
        if (first, last) != (0, DAY - 1):
            row["spdTimeFiltTimeOfDayMask"] = f"{_clock(first)}/{_clock(last)}".encode()
        terms.append(_shared(pool, "spdTimeFilterTable", row))
    return Term(compound(pool, "or", terms))


@lower.register
def _phase(condition: conditions.Phase, pool: Pool) -> Term:
    return Term(Key(f"ipiaIkePhase{condition.number}Filter"))


@lower.register
def _peer_identity(condition: conditions.PeerIdentity, pool: Pool) -> Term:
    row: Row = {
        "ipiaPeerIdFiltIdentityType": int(condition.pattern.type),
        "ipiaPeerIdFiltIdentityValue": condition.pattern.value.encode(),
    }
    return _shared(pool, "ipiaPeerIdentityFilterTable", row)


@lower.register
def _certificate_field(condition: conditions.CertificateField, pool: Pool) -> Term:
    row: Row = {
        "ipiaCredFiltMatchFieldName": _CERTIFICATE_FIELDS[condition.field],
        "ipiaCredFiltMatchFieldValue": condition.pattern.encode(),
    }
    return _shared(pool, "ipiaCredentialFilterTable", row)


def source_port_columns(ports: conditions.SourcePorts) -> Row:
    return {
        "diffServMultiFieldClfrSrcL4PortMin": ports.first,
        "diffServMultiFieldClfrSrcL4PortMax": ports.last,
    }


def _shared(pool: Pool, table: str, row: Row) -> Term:
    return Term(Key(table, (pool.share(table, row),)))


def _bits(places: Iterable[int], size: int) -> bytes:
    """SNMP's BITS, which count from the left."""
    return sum(1 << 8 * size - 1 - place for place in places).to_bytes(size)


def _stamp(moment: datetime | None, otherwise: str) -> str:
    return moment.strftime("%Y%m%dT%H%M%S") if moment else otherwise


def _clock(second: int) -> str:
    return f"00000000T{second // 3600:02}{second // 60 % 60:02}{second % 60:02}"
